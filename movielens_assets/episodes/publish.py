"""Runs a plan's joins, and records the build that makes its episodes the current ones."""

from contextlib import suppress
from dataclasses import dataclass

from movielens_assets.common.arrays import to_numpy
from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.threads import TaskRunner
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.part import write_part
from movielens_assets.episodes.plan import EpisodePlan, rows_of
from movielens_assets.episodes.records import ASSET
from movielens_assets.ratings.raw_tables import LastReading, last_reading
from movielens_assets.ratings.reading import claim_store
from movielens_assets.sources import open_source
from movielens_assets.store import BuildLog, BuildRecord, Store
from movielens_assets.store.builds import SourceCounts


@dataclass(frozen=True)
class Build:
    """A build is a plan, with what publishing it must know of the run that made it.

    Attributes:
        source: The source that the run was told to read, if it wasn't simply the store's.
        source_has_moved: Whether that source is meant to replace the store's.
        started: When the run began, so that publishing can tell what rival runs have done meanwhile.
    """

    plan: EpisodePlan
    period: str
    source: str | None = None
    source_has_moved: bool = False
    run_id: str | None = None
    started: str | None = None


def publish_episodes(store: Store, build: Build, run_tasks: TaskRunner) -> BuildRecord:
    """Join the episodes unless they are stored already, and then write the build's record.

    `run_tasks` runs a task for each bucket. It is not called if there is nothing to join.
    """
    plan = build.plan
    plan.check()
    is_stored = store.has(ASSET, plan.version)
    if not is_stored:
        shared, buckets = plan.tasks()
        store.commit(plan.manifest(list(run_tasks("Joining episodes", write_part, shared, buckets))))

    snapshot = plan.ratings.snapshot
    held = store.info().source
    if build.source is not None and build.source != held:
        if not build.source_has_moved:
            raise StoreError(f"Another build has since given {store.url} to the source {held}.")
        claim_store(open_source(build.source), snapshot.raw)

    raw = raw_versions(plan)
    reading = last_reading(store)
    if reading and reading.versions != raw:  # a rival has read the source since
        reading = None
    log = BuildLog(store)
    earlier_recipe = _readable_recipe(log)
    is_overtaken = earlier_recipe not in (None, plan.recipe) and _was_the_stores(
        plan.recipe, log, build.started
    )
    record = BuildRecord(
        period=build.period,
        episodes=plan.version,
        recipe=plan.recipe.to_dict(),
        rival_recipe=earlier_recipe.to_dict() if earlier_recipe and is_overtaken else None,
        raw=raw,
        ratings_as_of=snapshot.version,
        counts=_source_counts(plan, reading),
        reused=is_stored,
        recipe_changes=earlier_recipe.changes_to(plan.recipe) if earlier_recipe and not is_overtaken else "",
        reading=reading.description if reading else {},
        run_id=build.run_id,
    )
    log.append(record)
    return record


def publish_recipe(store: Store, recipe: Recipe, run_started: str | None = None) -> None:
    """Make a recipe the store's own, without building anything."""
    log = BuildLog(store)
    if _readable_recipe(log) != recipe and not _was_the_stores(recipe, log, run_started):
        raw = next((record.raw for record in log.newest_first()), {})
        log.append(BuildRecord(recipe=recipe.to_dict(), raw=raw))


def raw_versions(plan: EpisodePlan) -> dict[str, str]:
    """Return the versions of the raw assets that a plan was made from."""
    return {
        "raw_users": plan.users.uses["raw_users"],
        "raw_movies": plan.movies.uses["raw_movies"],
        "raw_ratings": plan.ratings.snapshot.raw.version,
    }


def _readable_recipe(log: BuildLog) -> Recipe | None:
    """Return the store's recipe, or None if its record is damaged, which this build will mend."""
    with suppress(DamagedFileError):
        if latest := log.latest():
            return Recipe(**latest.store_recipe)
    return None


def _was_the_stores(recipe: Recipe, log: BuildLog, run_started: str | None) -> bool:
    """Tell whether a run merely went on with the recipe that the store had when it began.

    Such a run, as the schedule makes, must not undo a recipe that someone chose in the meantime.
    """
    if run_started is not None:
        for record in log.newest_first():
            if record.published <= run_started:
                return Recipe(**record.store_recipe) == recipe
    return False


def _source_counts(plan: EpisodePlan, reading: LastReading | None) -> SourceCounts:
    snapshot = plan.ratings.snapshot
    unknown_users = unknown_movies = 0
    if len(plan.users.table):
        unknown_users = len(snapshot.users.ids) - len(rows_of(plan.users.table, snapshot.users.ids))
    if to_numpy(plan.movies.table["listed"]).any():
        unknown_movies = int((~to_numpy(rows_of(plan.movies.table, snapshot.movies.ids)["listed"])).sum())
    return SourceCounts(
        ratings_read=snapshot.count + snapshot.duplicates,
        duplicates=snapshot.duplicates,
        ratings_lost=reading.loss.lost if reading and reading.loss else 0,
        unknown_users=unknown_users,
        unknown_movies=unknown_movies,
        ratings_per_period={period: totals.ratings for period, totals in snapshot.periods.items()},
    )
