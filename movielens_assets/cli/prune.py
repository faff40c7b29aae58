"""`movielens-assets prune` frees space in a store."""

from contextlib import nullcontext

import click
from rich.filesize import decimal

from movielens_assets.cli import options
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.maintenance.pruning import Pruner, Retention
from movielens_assets.store import Store
from movielens_assets.store.choice import existing_store
from movielens_assets.store.leases import lease


@click.command("prune")
@options.store
@click.option("--superseded", is_flag=True, help="Also remove old versions that no policy uses.")
@click.option(
    "--before",
    metavar="PERIOD",
    callback=options.check_period,
    help="Also remove the snapshots before this one, with what was derived from them.",
)
@click.option("--policy", metavar="NAME", help="Also remove the policies of this name.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("--yes", is_flag=True, help="Don't ask before removing versions, snapshots or policies.")
def command(
    store: str | None, superseded: bool, before: str | None, policy: str | None, dry_run: bool, yes: bool
) -> None:
    """Remove what interrupted runs left, and the files of snapshots that a later one holds too.

    On request it also removes old versions, snapshots or policies, but never the policy that is being served.
    It waits for running builds to finish.
    """
    opened = existing_store(store)
    retention = Retention(keep_versions=1 if superseded else None, before=before, policy=policy)
    pruner = Pruner(opened, retention)
    # A dry run writes nothing, not even a lease, so it works on a read-only store.
    with progress_bars(), nullcontext() if dry_run else lease(opened, exclusive=True):
        removals = pruner.plan()
    if not removals:
        click.echo("Nothing to remove.")
        return
    click.echo("Would remove:" if dry_run else "To remove:")
    for removal in removals:
        click.echo(printable(f"  {removal.description} ({decimal(removal.size)})"))
    if dry_run:
        return
    if retention.loses_anything and not yes:
        # The lease is not held meanwhile, so that builds needn't wait for a person.
        click.confirm("Remove them?", abort=True)

    with progress_bars(), lease(opened, exclusive=True):
        removals = pruner.carry_out(removals)
        if before:
            _tell_the_ui(opened, before)
    click.echo(f"Removed {len(removals)} item(s), {decimal(sum(removal.size for removal in removals))}.")


def _tell_the_ui(store: Store, before: str) -> None:
    from movielens_assets.defs.instance import open_instance
    from movielens_assets.defs.namespace import Namespace
    from movielens_assets.defs.run_history import show_as_removed

    with open_instance(store) as instance:
        show_as_removed(instance, Namespace(()), store, before)
