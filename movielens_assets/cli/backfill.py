"""`movielens-assets backfill` builds a range of snapshots."""

from typing import TYPE_CHECKING, Any

import click

from movielens_assets.builds import BuildRequest, last_begun_period, prepared
from movielens_assets.cli import options
from movielens_assets.cli.build import request_from_flags
from movielens_assets.cli.summary import (
    print_findings,
    print_lines,
    print_outdated,
    reading_lines,
    store_option,
)
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common.errors import MovieLensError, NothingLeftError
from movielens_assets.common.periods import parse_period, period_range
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.sources import open_source
from movielens_assets.store import BuildLog, Store

if TYPE_CHECKING:
    from movielens_assets.defs.launch import Launcher


@click.command("backfill")
@click.option(
    "--from",
    "first",
    metavar="PERIOD",
    callback=options.check_begun_period,
    help="The first snapshot. [default: the period of the first rating]",
)
@click.option(
    "--to",
    "last",
    metavar="PERIOD",
    callback=options.check_begun_period,
    help="The last snapshot. [default: the period of the last rating]",
)
@options.build_flags
def command(first: str | None, last: str | None, **flags: Any) -> None:
    """Build a range of snapshots. Where it can, it joins only the last, whose files the others share.

    Run it again after an interruption: finished snapshots are reused.
    """
    if first and last and first > last:
        raise MovieLensError(f"--from {first} is after --to {last}.")
    with progress_bars():
        request = request_from_flags(**flags)
        with prepared(request, needs_ray=True) as (launcher, ratings):
            periods = _periods_to_build(ratings, first, last)
            click.echo(f"Snapshots of {printable(open_source(request.source).label)}")
            if not periods or (first and first < ratings.first_period):
                unit = ratings.period_unit
                click.echo(f"Skipped the {unit}s before {ratings.first_period}, which has the first rating.")
            if not periods:
                return
            too_thin = _build_each(launcher, request, periods)
            # Only now is anything withdrawn, so that a backfill that is refused changes nothing.
            stored = BuildLog(request.store).periods
            too_early = [period for period in stored if (first or "") <= period < ratings.first_period]
            _withdraw(request.store, too_early + too_thin)
    print_outdated(request.store)
    click.echo(f"Next: movielens-assets list{store_option(request.store)}")


def _periods_to_build(ratings: RawRatings, first: str | None, last: str | None) -> list[str]:
    first = parse_period(first or ratings.first_period, ratings.period_unit)
    last = parse_period(last or max(first, last_begun_period(ratings)), ratings.period_unit)
    return period_range(max(first, ratings.first_period), last)


def _build_each(launcher: "Launcher", request: BuildRequest, periods: list[str]) -> list[str]:
    """Build the snapshots in order, and return those that the minimum counts leave empty."""
    outcomes = launcher.backfill(periods, request.recipe, source_shrank=request.source_shrank)
    built = [outcome.record for outcome, _ in outcomes if outcome.record]
    if not built:
        raise NothingLeftError(outcomes[-1][0].why_empty)
    print_lines(reading_lines(min(built, key=lambda record: record.published)))
    for outcome, warnings in outcomes:
        if outcome.record is None:
            click.echo(f"{outcome.period}  skipped: {outcome.why_empty}")
            continue
        episodes = EpisodeReader(request.store, outcome.record)
        click.echo(
            f"{outcome.period}  {'reused' if outcome.record.reused else 'built '}  {episodes.version}  "
            f"{len(episodes):>9,} episodes  {episodes.steps:>12,} steps"
        )
        print_findings(warnings)
    return [outcome.period for outcome, _ in outcomes if outcome.record is None]


def _withdraw(store: Store, periods: list[str]) -> None:
    for period in periods:
        if BuildLog(store).withdraw(period):
            click.echo(
                f"{period}  withdrawn, since it has no episodes now. `list` shows its earlier versions."
            )
