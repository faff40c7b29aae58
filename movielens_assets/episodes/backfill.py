"""Builds many snapshots from one set of raw tables, with one join where the earlier can share the last."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from movielens_assets.common import progress
from movielens_assets.common.errors import MovieLensError, NothingLeftError
from movielens_assets.common.threads import TaskRunner
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.pipeline import Pipeline
from movielens_assets.episodes.publish import PlannedBuild, RunFacts, publish_episodes
from movielens_assets.ratings.raw_tables import RawTables
from movielens_assets.store import BuildRecord

_LABEL = "Backfilling"


@dataclass(frozen=True)
class Outcome:
    """An outcome is one snapshot's build record and its assets' versions, or why it has no episodes."""

    period: str
    record: BuildRecord | None = None
    versions: dict[str, str] | None = None
    why_empty: str = ""


def build_each(
    tables: RawTables, periods: Sequence[str], recipe: Recipe, run: RunFacts, run_tasks: TaskRunner
) -> Iterator[Outcome]:
    """Build and publish these snapshots, and yield their outcomes from the oldest on.

    The last is built first, since the others may share its files.
    """
    last = latest_pipeline(tables, periods[-1], recipe)

    def publish(pipeline: Pipeline) -> Outcome:
        pipeline.save(tables.store)
        build = PlannedBuild(pipeline.plan, pipeline.period, run, shares_with=last)
        versions = {asset: value.version for asset, value in pipeline.values.items()}
        return Outcome(pipeline.period, publish_episodes(tables.store, build, run_tasks), versions)

    last_outcome = publish(last) if last else None
    for done, period in enumerate(periods):
        progress.report(_LABEL, done, len(periods))
        if last_outcome and period == last_outcome.period:
            yield last_outcome
        elif period < tables.ratings.first_period:
            yield Outcome(period, why_empty=f"The first rating is from {tables.ratings.first_period}.")
        else:
            try:
                pipeline = Pipeline.of(tables, period, recipe)
            except NothingLeftError as reason:
                yield Outcome(period, why_empty=str(reason))
            else:
                yield publish(pipeline)
    progress.report(_LABEL, len(periods), len(periods))


def latest_pipeline(tables: RawTables, period: str, recipe: Recipe) -> Pipeline | None:
    """Plan the snapshot whose files the earlier ones may share, or return None if it can't be built.

    Its own turn will say why not. The earlier snapshots are then each joined by themselves.
    """
    if period >= tables.ratings.first_period:
        with suppress(MovieLensError):
            pipeline = Pipeline.of(tables, period, recipe)
            pipeline.plan.check()
            return pipeline
    return None
