"""`movielens-assets forget` erases users from a store."""

import click
from rich.filesize import decimal

from movielens_assets.cli import options
from movielens_assets.cli.summary import print_lines, short_path
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common.periods import describe_periods
from movielens_assets.common.text import some
from movielens_assets.defs.instance import open_instance
from movielens_assets.defs.run_history import forget_users
from movielens_assets.maintenance.forgetting import Erasure
from movielens_assets.sources.locations import IN_MEMORY, is_handed_in
from movielens_assets.store.choice import existing_store
from movielens_assets.store.leases import lease


@click.command("forget")
@click.argument("user_ids", metavar="USER_ID...", nargs=-1, required=True)
@options.store
@click.option("--yes", is_flag=True, help="Don't ask first.")
def command(user_ids: tuple[str, ...], store: str | None, yes: bool) -> None:
    """Remove every trace of these users from a store.

    Remove them from the source first. If this is interrupted, run it again.
    """
    opened = existing_store(store)
    erasure = Erasure(opened, user_ids)
    with progress_bars(), lease(opened):
        source_was_read = erasure.check_source()
        found = erasure.found_users()
    if absent := [user for user in user_ids if user not in found]:
        # The rest still runs, because an export or an old run can outlive the rows that it was made from.
        click.echo(printable(f"{short_path(opened.url)} has no ratings or episodes of {some(absent)}."))
    if not yes:
        click.echo(
            printable(
                f"This builds every snapshot of {short_path(opened.url)} again without {some(user_ids)}."
            )
        )
        click.echo(
            "It then removes the old versions that have them, the runs that mention them, and all holdouts,\n"
            "exports, evaluations, lists and simulators. Policies stay."
        )
        click.confirm("Go on?", abort=True)

    with progress_bars(), lease(opened, exclusive=True):
        trained = erasure.trained_policies()
        outcomes = erasure.rebuild()
        with open_instance(opened) as instance:
            forget_users(instance, opened, user_ids)
        freed = erasure.remove_files()

    source = opened.info().source
    unreachable = [
        "exports and lists written outside the store",
        "backups",
        "your own Dagster instance's runs",
    ]
    if not opened.folder:
        unreachable.append("old versions of objects, if the bucket keeps them")
    if is_handed_in(source):
        holder = "the table that you pass to `build`" if source == IN_MEMORY else f"the source {source}"
        unreachable.insert(0, f"{holder}, from which the next build would bring them back")
    elif not source_was_read:
        unreachable.insert(0, f"the source {source}, which can't be read")
    click.echo(printable(f"Forgot {len(user_ids):,} user(s), and removed {decimal(freed)}."))
    print_lines(
        {
            "rebuilt": describe_periods([each.period for each in outcomes if each.record]),
            "left_empty": describe_periods([each.period for each in outcomes if not each.record]),
            "trained_on": f"{some(trained)}. They still serve: train them again to unlearn."
            if trained
            else "",
            "not_reached": "; ".join(unreachable),
        }
    )
