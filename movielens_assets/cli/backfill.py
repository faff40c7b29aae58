"""`movielens-assets backfill`"""

from pathlib import Path

import click

from movielens_assets import progress
from movielens_assets.cli import options
from movielens_assets.cli.startup import build_scope, read_while_loading
from movielens_assets.cli.summary import store_option, warnings_of, was_reused
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.errors import MovieLensError, NothingLeftError
from movielens_assets.months import current_month, month_range


@click.command("backfill")
@click.argument("source")
@click.option(
    "--from",
    "first",
    metavar="YYYY-MM",
    callback=options.begun_month,
    help="[default: the first rating's month]",
)
@click.option(
    "--to", "last", metavar="YYYY-MM", callback=options.begun_month, help="[default: the last rating's month]"
)
@options.store
@options.recipe
@options.assignments
@options.source_moved
def command(
    source: str,
    first: str | None,
    last: str | None,
    store: str | None,
    recipe_file: Path | None,
    assignments: tuple[str, ...],
    source_moved: bool,
) -> None:
    """Build a range of monthly snapshots, with one Ray.

    Run it again after an interruption: finished months are reused.
    """
    if first and last and first > last:
        raise MovieLensError(f"--from {first} is after --to {last}.")
    with progress_bars(), build_scope(source, store, recipe_file, assignments, source_moved) as scope:
        raw = read_while_loading(scope)
        first = first or raw.first_month
        months = month_range(
            max(first, raw.first_month), last or max(first, min(raw.last_month, current_month()))
        )
        click.echo(f"Snapshots of {printable(scope.reading.source.label)}")
        if first < raw.first_month or not months:
            click.echo(f"Skipped the months before {raw.first_month}, which has the first rating.")
        from movielens_assets.cli.runs import PER_SNAPSHOT, dagster_runner

        with dagster_runner(scope) as runner:
            for done, month in enumerate(months):
                progress.report("Backfilling", done, len(months))
                try:
                    result = runner.materialize(month, only=PER_SNAPSHOT if done else None)
                except NothingLeftError as reason:
                    if month == months[-1]:  # snapshots only grow, so every month was empty
                        raise
                    click.echo(f"{month}  skipped: {reason}")
                    continue
                episodes = scope.pinned["episodes", month]
                click.echo(
                    f"{month}  {'reused' if was_reused(result) else 'built '}  {episodes.version}  "
                    f"{len(episodes):>9,} episodes  {episodes.steps:>12,} steps"
                )
                for warning in warnings_of(result):
                    click.echo(warning, err=True)
                scope.pinned = {slot: value for slot, value in scope.pinned.items() if slot[1] is None}
    if months:
        click.echo(f"Next: movielens-assets list{store_option(scope.store)}")
