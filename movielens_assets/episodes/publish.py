"""Runs a plan's joins, and records the build that makes its episodes the current ones."""

from contextlib import suppress
from dataclasses import dataclass

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.threads import TaskRunner
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.beginnings import is_beginning_of, shared_manifest
from movielens_assets.episodes.part import write_part
from movielens_assets.episodes.pipeline import Pipeline
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.records import EpisodesManifest
from movielens_assets.episodes.snapshot_parts import SnapshotParts
from movielens_assets.ratings.raw_tables import LastReading, last_reading
from movielens_assets.ratings.reading import follow_source
from movielens_assets.store import BuildLog, BuildRecord, Store
from movielens_assets.store.builds import SourceCounts, StoreState


@dataclass(frozen=True)
class RunFacts:
    """Holds what publishing must know of the run that made a plan.

    Attributes:
        started: When the run began, so that publishing can tell what concurrent runs have done meanwhile.
        scheduled: Whether a schedule or a sensor asked for it.
        source: The source that it was told to read, if that wasn't simply the store's.
        source_has_moved: Whether that source is meant to replace the store's.
        store_state: The recipe and raw tables that later builds start from, if they are not the plan's own.
        unusable: Versions whose files must not be reused, because they hold users who are being erased.
    """

    run_id: str | None = None
    started: str | None = None
    scheduled: bool = False
    source: str | None = None
    source_has_moved: bool = False
    store_state: StoreState | None = None
    unusable: frozenset[str] = frozenset()


@dataclass(frozen=True)
class PlannedBuild:
    """A planned build is one snapshot's plan, ready to be published.

    Attributes:
        shares_with: In a backfill, a later snapshot of the same tables and recipe. If cutting it short gives
            this snapshot, only the later one is joined, and this one shares its files.
        needs_own_files: Whether to write the snapshot's own files even if it shares another's.
    """

    plan: EpisodePlan
    period: str
    run: RunFacts = RunFacts()
    shares_with: Pipeline | None = None
    needs_own_files: bool = False


def publish_episodes(store: Store, build: PlannedBuild, run_tasks: TaskRunner) -> BuildRecord:
    """Store the episodes unless they are stored already, and then write the build's record.

    `run_tasks` runs a task for each bucket. It is not called if there is nothing to join.
    """
    plan, run = build.plan, build.run
    # Only `forget` gives a `store_state`. Its snapshots were accepted before, so they are not checked again.
    if run.store_state is None:
        plan.check()
    is_stored = _is_usable(store, plan.version, run)
    if not is_stored:
        store.commit(_share_later_files(store, build, run_tasks) or _run_joins(plan, run_tasks))

    snapshot = plan.ratings.snapshot
    held = store.info().source
    if run.source is not None and run.source != held:
        if not run.source_has_moved:
            raise StoreError(f"Another build has since given {store.url} to the source {held}.")
        follow_source(run.source, snapshot.raw)

    raw = raw_versions(plan)
    reading = last_reading(store)
    if reading and reading.versions != raw:  # A concurrent run has read the source since.
        reading = None
    log = BuildLog(store)
    earlier_recipe = _readable_recipe(log)
    # If someone changed the store's recipe during this run, the record must keep their recipe in force.
    is_overtaken = earlier_recipe not in (None, plan.recipe) and _was_in_force(plan.recipe, log, run.started)
    state = run.store_state
    if earlier_recipe and is_overtaken:
        state = StoreState(recipe=earlier_recipe.to_dict(), raw=raw)
    record = BuildRecord(
        period=build.period,
        episodes=plan.version,
        recipe=plan.recipe.to_dict(),
        raw=raw,
        ratings_as_of=snapshot.version,
        counts=_source_counts(plan, reading),
        reused=is_stored,
        recipe_changes=earlier_recipe.changes_to(plan.recipe) if earlier_recipe and not state else "",
        reading=reading.description if reading else {},
        run_id=run.run_id,
        scheduled=run.scheduled,
        store_state=state,
    )
    log.append(record)
    return record


def _is_usable(store: Store, version: str, run: RunFacts) -> bool:
    """Tell whether a version of episodes is stored, and every file that holds it is sound and may stay."""
    try:
        holder = SnapshotParts.open(store, version).holder
        store.verify(holder)
    except StoreError:
        return False
    return holder.version not in run.unusable


def _run_joins(plan: EpisodePlan, run_tasks: TaskRunner) -> EpisodesManifest:
    context, buckets = plan.tasks()
    return plan.manifest(list(run_tasks("Joining episodes", write_part, context, buckets)))


def _share_later_files(store: Store, build: PlannedBuild, run_tasks: TaskRunner) -> EpisodesManifest | None:
    """Return a manifest that shares a later snapshot's files, or None if this snapshot needs its own.

    The later snapshot is joined and committed first, unless it is stored already.
    """
    later = build.shares_with
    if later is None or build.needs_own_files:
        return None
    for asset in later.plan.encoder_versions:
        later.values[asset].save(store, asset)
    if not is_beginning_of(store, build.plan, later.plan):
        return None
    if not _is_usable(store, later.plan.version, build.run):
        store.commit(_run_joins(later.plan, run_tasks))
    return shared_manifest(store, build.plan, later.plan)


def publish_recipe(store: Store, recipe: Recipe, run_started: str | None = None) -> None:
    """Make a recipe the store's own, without building anything."""
    log = BuildLog(store)
    if _readable_recipe(log) != recipe and not _was_in_force(recipe, log, run_started):
        raw = next((record.store_raw for record in log.newest_first()), {})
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


def _was_in_force(recipe: Recipe, log: BuildLog, run_started: str | None) -> bool:
    """Tell whether this recipe was the store's own when the run began.

    Such a run only kept that recipe, so it must not undo one that someone chose in the meantime.
    """
    if run_started is not None:
        for record in log.newest_first():
            if record.published <= run_started:
                return Recipe(**record.store_recipe) == recipe
    return False


def _source_counts(plan: EpisodePlan, reading: LastReading | None) -> SourceCounts:
    snapshot = plan.ratings.snapshot
    unknown_users, unknown_movies = plan.count_unlisted()
    return SourceCounts(
        ratings_read=snapshot.count + snapshot.duplicates,
        duplicates=snapshot.duplicates,
        ratings_lost=reading.loss.lost if reading and reading.loss else 0,
        unknown_users=unknown_users,
        unknown_movies=unknown_movies,
        ratings_per_period={period: totals.ratings for period, totals in snapshot.periods.items()},
    )
