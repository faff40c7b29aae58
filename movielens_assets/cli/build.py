"""`movielens-assets build` makes one snapshot's episodes."""

from typing import Any

import click

from movielens_assets.builds import BuildRequest, build_snapshot
from movielens_assets.cli import options
from movielens_assets.cli.summary import print_findings, print_outdated, print_summary
from movielens_assets.cli.terminal import progress_bars
from movielens_assets.common.periods import PeriodUnit


@click.command("build")
@click.option(
    "--as-of",
    metavar="PERIOD",
    callback=options.check_begun_period,
    help="The snapshot, such as 2000-12. [default: the period of the last rating]",
)
@options.build_flags
def command(as_of: str | None, **flags: Any) -> None:
    """Build a snapshot's episodes.

    SOURCE is a folder, a zip or a ratings file, on disk or at s3://BUCKET/PATH; an edition's name such as
    ml-1m; or demo.
    """
    with progress_bars():
        request = request_from_flags(**flags)
        built = build_snapshot(request, as_of)
    print_findings(built.warnings)
    print_outdated(request.store)
    print_summary(built.episodes)


def request_from_flags(
    source: str,
    store: str | None,
    recipe_file: str | None,
    assignments: tuple[str, ...],
    period: PeriodUnit | None,
    source_moved: bool,
    source_shrank: bool,
) -> BuildRequest:
    """Make the request that the values of `options.build_flags` describe."""
    recipe = options.given_recipe(recipe_file, assignments)
    return BuildRequest.of(
        source, store, recipe, period_unit=period, source_moved=source_moved, source_shrank=source_shrank
    )
