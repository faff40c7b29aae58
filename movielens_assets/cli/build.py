"""`movielens-assets build`"""

from pathlib import Path

import click

from movielens_assets.cli import options
from movielens_assets.cli.startup import build_scope, read_while_loading
from movielens_assets.cli.summary import print_summary, warnings_of, was_reused
from movielens_assets.cli.terminal import progress_bars
from movielens_assets.errors import MovieLensError
from movielens_assets.months import current_month


@click.command("build")
@click.argument("source")
@click.option(
    "--as-of",
    metavar="YYYY-MM",
    callback=options.begun_month,
    help="The snapshot. [default: the last rating's month]",
)
@options.store
@options.recipe
@options.assignments
@options.source_moved
def command(
    source: str,
    as_of: str | None,
    store: str | None,
    recipe_file: Path | None,
    assignments: tuple[str, ...],
    source_moved: bool,
) -> None:
    """Build a snapshot's episodes.

    SOURCE is a folder, a zip, a ratings file, an edition's name such as ml-1m, or demo.
    """
    with progress_bars(), build_scope(source, store, recipe_file, assignments, source_moved) as scope:
        raw = read_while_loading(scope)
        month = as_of or min(raw.last_month, current_month())
        if month < raw.first_month:
            raise MovieLensError(
                f"No rating is as early as {month}. The first month with any is {raw.first_month}."
            )
        from movielens_assets.cli.runs import PER_SNAPSHOT, dagster_runner

        with dagster_runner(scope) as runner:
            result = runner.materialize(month)
            # A later snapshot holds the same ratings, and other commands take the newest: keep it in step.
            if not as_of and (newest := scope.store.partitions("episodes")[-1]) > month:
                runner.materialize(newest, only=PER_SNAPSHOT)
    for warning in warnings_of(result):
        click.echo(warning, err=True)
    print_summary(scope.pinned["episodes", month], reused=was_reused(result))
