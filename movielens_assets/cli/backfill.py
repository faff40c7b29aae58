"""`movielens-assets backfill`"""

from contextlib import ExitStack
from pathlib import Path

import click

from movielens_assets.builds import BuildRequest, prepared
from movielens_assets.cli import options
from movielens_assets.cli.summary import print_lines, print_outdated, print_warnings, store_option
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common import progress
from movielens_assets.common.errors import MovieLensError, NothingLeftError
from movielens_assets.common.periods import PeriodUnit, current_period, parse_period, period_range
from movielens_assets.config.recipe import Recipe
from movielens_assets.sources import open_source


@click.command("backfill")
@click.argument("source")
@click.option(
    "--from",
    "first",
    metavar="YYYY-MM",
    callback=options.check_begun_period,
    help="[default: the first rating's month]",
)
@click.option(
    "--to",
    "last",
    metavar="YYYY-MM",
    callback=options.check_begun_period,
    help="[default: the last rating's month]",
)
@options.store
@options.recipe
@options.assignments
@options.period
@options.source_moved
@options.source_shrank
def command(
    source: str,
    first: str | None,
    last: str | None,
    store: str | None,
    recipe_file: Path | None,
    assignments: tuple[str, ...],
    period: PeriodUnit | None,
    source_moved: bool,
    source_shrank: bool,
) -> None:
    """Build a range of snapshots, with one Ray.

    Run it again after an interruption: finished months are reused.
    """
    if first and last and first > last:
        raise MovieLensError(f"--from {first} is after --to {last}.")
    with progress_bars(), ExitStack() as stack:
        request = BuildRequest.of(
            source,
            store,
            Recipe.given(recipe_file, assignments),
            period=period,
            moved=source_moved,
            shrank=source_shrank,
        )
        launcher, raw = stack.enter_context(prepared(request, with_ray=True))
        earliest = first or ""
        first, last = (
            parse_period(first or raw.first_period, raw.period_unit),
            last and parse_period(last, raw.period_unit),
        )
        months = period_range(
            max(first, raw.first_period),
            last or max(first, min(raw.last_period, current_period(raw.period_unit))),
        )
        click.echo(f"Snapshots of {printable(open_source(request.source).label)}")
        if first < raw.first_period or not months:
            click.echo(
                f"Skipped the {raw.period_unit}s before {raw.first_period}, which has the first rating."
            )
        empty = [
            month for month in request.store.partitions("episodes") if earliest <= month < raw.first_period
        ]
        for done, month in enumerate(months):
            progress.report("Backfilling", done, len(months))
            try:
                built = launcher.build(month, request.recipe, shrank=source_shrank)
            except NothingLeftError as reason:
                if month == months[-1]:  # snapshots only grow, so every month was empty
                    raise
                click.echo(f"{month}  skipped: {reason}")
                empty.append(month)
                continue
            episodes = built.episodes
            print_lines(built.reading)
            click.echo(
                f"{month}  {'reused' if built.reused else 'built '}  {episodes.version}  "
                f"{len(episodes):>9,} episodes  {episodes.steps:>12,} steps"
            )
            print_warnings(built.warnings)
        # Only now, so that a backfill that is refused changes nothing.
        for month in empty if months else ():
            if request.store.withdraw("episodes", month):
                click.echo(
                    f"{month}  withdrawn, since it has no episodes now. `list` shows its earlier versions."
                )
    print_outdated(request.store)
    if months:
        click.echo(f"Next: movielens-assets list{store_option(request.store)}")
