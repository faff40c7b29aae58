"""`movielens-assets build`"""

from pathlib import Path

import click

from movielens_assets.builds import BuildRequest, build_snapshot
from movielens_assets.cli import options
from movielens_assets.cli.summary import print_outdated, print_summary, print_warnings
from movielens_assets.cli.terminal import progress_bars
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.config.recipe import Recipe


@click.command("build")
@click.argument("source")
@click.option(
    "--as-of",
    metavar="YYYY-MM",
    callback=options.check_begun_period,
    help="The snapshot. [default: the last rating's month]",
)
@options.store
@options.recipe
@options.assignments
@options.period
@options.source_moved
@options.source_shrank
def command(
    source: str,
    as_of: str | None,
    store: str | None,
    recipe_file: Path | None,
    assignments: tuple[str, ...],
    period: PeriodUnit | None,
    source_moved: bool,
    source_shrank: bool,
) -> None:
    """Build a snapshot's episodes.

    SOURCE is a folder, a zip or a ratings file, on disk or at s3://BUCKET/PATH; an edition's name such as
    ml-1m; or demo.
    """
    with progress_bars():
        request = BuildRequest.of(
            source,
            store,
            Recipe.given(recipe_file, assignments),
            period=period,
            moved=source_moved,
            shrank=source_shrank,
        )
        built = build_snapshot(request, as_of)
    print_warnings(built.warnings)
    print_outdated(request.store)
    print_summary(built.episodes, built.reading, reused=built.reused)
