"""The daily schedule and the sensors."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from movielens_assets.common.periods import describe_periods, period_at, period_range, unit_of
from movielens_assets.config.recipe import Recipe
from movielens_assets.config.settings import Settings
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.run_history import is_stores_own
from movielens_assets.defs.run_owner import fail_abandoned_runs
from movielens_assets.defs.schedules import schedule_of
from movielens_assets.defs.upstream import DeclaredSource
from movielens_assets.episodes.records import find_episodes
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.ratings.raw_tables import last_read_tables, last_reading, reading_keys, store_recipe
from movielens_assets.sources import open_source
from movielens_assets.sources.locations import how_to_hand_in, is_handed_in
from movielens_assets.store import BuildLog, Store

_ATTEMPTS = 3
_MOST_MISSED = 7  # more snapshots than this are a job for a backfill


@dataclass(frozen=True)
class Refresher:
    """A refresher tells whether a store is behind its source, and asks for the runs that catch up.

    Attributes:
        declared_recipe: The recipe that the project gives. Without one, runs keep the store's.
    """

    graph: Graph
    store: Store
    source: DeclaredSource
    declared_recipe: Recipe | None

    @property
    def location(self) -> str:
        """Return where the source is."""
        return self.source.location or self.store.info().source

    @property
    def recipe(self) -> Recipe:
        """Return the recipe that the runs will build with."""
        return self.declared_recipe or store_recipe(self.store) or Recipe()

    def signature(self) -> str:
        """Return a text that changes whenever one of the source's files does."""
        return open_source(self.location).signature()

    def was_read(self, signature: str) -> bool:
        """Tell whether the source's files were last read as they are now, with the recipe."""
        reading = last_reading(self.store)
        keys = reading_keys(self.recipe)
        return reading is not None and (reading.signature, reading.reading_keys) == (signature, keys)

    def complete_snapshot(self) -> str | None:
        """Return the newest snapshot if it is sure to hold all of the source as it is, with the recipe."""
        if self.source.assets or not self.was_read(self.signature()):  # only a run can load an asset
            return None
        tables = last_read_tables(self.store)
        newest = max(BuildLog(self.store).periods, default="")
        if newest < tables.ratings.last_period or newest in outdated_snapshots(tables):
            return None
        return newest if Recipe(**find_episodes(self.store, newest).recipe) == self.recipe else None

    def out_of_reach(self) -> dg.SkipReason | None:
        """Return the reason why no run of these definitions could read the source, if there is one."""
        if is_handed_in(self.location) and not self.source.assets:
            return dg.SkipReason(how_to_hand_in(self.location))
        return None

    def request(self, period: str | None, run_key: str) -> dg.RunRequest:
        """Ask to build a snapshot or, without a period, to read the source."""
        graph = self.graph
        recipe_config = {} if self.declared_recipe else {"base": "store", "keep": False}
        store_config = Settings.read().model_dump(include={"keep_versions", "keep_periods", "keep_policies"})
        return dg.RunRequest(
            run_key,
            {
                "ops": {graph.op("recipe"): {"config": recipe_config}},
                "resources": {graph.resource_key("store"): {"config": store_config}},
            },
            job_name=graph.name("build_snapshot" if period else "read_source"),
            partition_key=period,
        )


def daily_refresh(refresher: Refresher, cron: str) -> dg.ScheduleDefinition:
    """Define the schedule that keeps the current snapshot built."""
    graph, store = refresher.graph, refresher.store
    job = graph.name("build_snapshot")

    def refresh(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Build the current snapshot, unless the newest one already holds all of the source."""
        if reason := refresher.out_of_reach():
            return reason
        if complete := refresher.complete_snapshot():
            return dg.SkipReason(f"Nothing changed: the snapshot {complete} holds all of the source.")

        # Dagster checks a tick's partitions as of its scheduled time, which may be before midnight.
        unit = unit_of(graph.snapshots.get_first_partition_key() or "")
        current = period_at(int(context.scheduled_execution_time.timestamp()), unit)
        # The newest snapshot was built before its last hours, and a few may have been missed since.
        unfinished = period_range(max(BuildLog(store).periods, default=current), current)[:-1]
        periods = [*unfinished, current] if len(unfinished) <= _MOST_MISSED else [current]
        requests = [refresher.request(each, each) for each in periods if not _is_waiting(context, job, each)]
        return requests or dg.SkipReason(f"A run for {current} is waiting already.")

    return schedule_of(refresh, graph.name("daily_refresh"), job, cron, "MOVIELENS_SCHEDULE")


def _is_waiting(context: dg.ScheduleEvaluationContext, job: str, period: str) -> bool:
    """Tell whether a run for this snapshot hasn't started yet, and so will read the source as it is then."""
    statuses = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING]
    waiting = dg.RunsFilter(job_name=job, statuses=statuses, tags={"dagster/partition": period})
    return context.instance_ref is not None and context.instance.get_runs_count(waiting) > 0


def source_changes(refresher: Refresher, quiet_seconds: int, jobs: list[Any]) -> dg.SensorDefinition:
    """Define the sensor that follows changes of the source's files."""
    graph, store = refresher.graph, refresher.store

    @dg.sensor(name=graph.name("source_changes"), jobs=jobs, minimum_interval_seconds=quiet_seconds)
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Read files that have stopped changing, and then rebuild the snapshots that they outdate."""
        if reason := refresher.out_of_reach():
            return reason
        signature = refresher.signature()
        seen: dict[str, Any] = json.loads(context.cursor or "{}")
        if seen.get("signature") != signature:
            seen = {"signature": signature, "since": time.time()}
            context.update_cursor(json.dumps(seen))
        if time.time() - seen["since"] < quiet_seconds:
            return dg.SkipReason("Waiting to see that the source's files have stopped changing.")

        # Run keys make each request once for each state of the source. Reading is a run of its own,
        # because it can take longer than a sensor may.
        state = f"{signature}-{seen['since']:.0f}"
        if not refresher.was_read(signature):
            return _attempts(context, refresher, [None], state, "The source has changed.")
        tables = last_read_tables(store)
        if outdated := list(outdated_snapshots(tables)):
            return _attempts(context, refresher, outdated, state, f"Outdated: {describe_periods(outdated)}.")

        newest = max(BuildLog(store).periods, default="")
        if later := [period for period in tables.ratings.periods if period > newest]:
            return dg.SkipReason(
                f"No snapshot holds the ratings of {describe_periods(later)}. Build {later[-1]}, or turn on "
                f"{graph.name('daily_refresh')}."
            )
        return dg.SkipReason("Every snapshot is up to date.")

    return watch


def abandoned_runs(graph: Graph, store: Store) -> dg.SensorDefinition:
    """Define the sensor that keeps a killed run from holding up the queue."""

    @dg.sensor(
        name=graph.name("abandoned_runs"),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sweep(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Mark runs whose process was killed as failed, so that the queue moves on."""
        count = fail_abandoned_runs(context.instance, is_local=is_stores_own(context.instance, store))
        return dg.SkipReason(f"Marked {count} abandoned run(s) as failed.")

    return sweep


def _attempts(
    context: dg.SensorEvaluationContext,
    refresher: Refresher,
    periods: Sequence[str | None],
    state: str,
    news: str,
) -> dg.SensorResult | dg.SkipReason:
    """Request a run for each period that has none under way. One that failed or was cancelled is retried."""
    requests = []
    is_under_way = False
    for period in periods:
        keys = [f"{period or 'read'}-{state}-{attempt}" for attempt in range(_ATTEMPTS)]
        runs = context.instance.get_runs(dg.RunsFilter(tags={"dagster/run_key": keys}))
        if not all(run.is_finished for run in runs):
            is_under_way = True
        elif len(runs) < _ATTEMPTS:
            requests.append(refresher.request(period, keys[len(runs)]))
    if requests:
        context.log.info(news)
        return dg.SensorResult(requests)
    if is_under_way:
        return dg.SkipReason(f"{news} Runs are under way.")
    return dg.SkipReason(f"{news} {_ATTEMPTS} runs have not mended that: see their errors.")
