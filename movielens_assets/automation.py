"""The daily schedule and the sensors."""

import json
import time
from typing import Any

import dagster as dg

from movielens_assets.assets.graph import BUILD_SNAPSHOT, READ_SOURCE
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.staleness import RAW_ASSETS, outdated_snapshots
from movielens_assets.errors import MovieLensError
from movielens_assets.months import current_month, month_end, month_of
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.resources.deployment import Deployment
from movielens_assets.resources.io_managers import RawPointer
from movielens_assets.resources.run_owner import fail_abandoned_runs
from movielens_assets.sources import open_source
from movielens_assets.store import Store

_ATTEMPTS = 3
_KEEP_RECIPE = {"ops": {"recipe": {"config": {"prefer_recorded": True}}}}


def daily_refresh(deployment: Deployment, cron: str) -> dg.ScheduleDefinition:
    @dg.schedule(job=BUILD_SNAPSHOT, cron_schedule=cron, execution_timezone="UTC", name="daily_refresh")
    def refresh() -> list[dg.RunRequest] | dg.SkipReason:
        """Builds the current month's snapshot, unless the newest one already holds all of the source."""
        store = deployment.store
        if _was_read(store, _signature(deployment)) and (month := _complete_snapshot(store)):
            return dg.SkipReason(f"Nothing changed: the snapshot {month} holds all of the source.")
        # The first tick of a month also gives the month before its last hours.
        closing = [
            month
            for month in store.partitions("episodes")[-1:]
            if month_of(month_end(month)) == current_month()
        ]
        return [
            dg.RunRequest(month, _KEEP_RECIPE, partition_key=month) for month in [*closing, current_month()]
        ]

    return refresh


def source_changes(deployment: Deployment, quiet_seconds: int) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=[READ_SOURCE, BUILD_SNAPSHOT], minimum_interval_seconds=quiet_seconds, name="source_changes"
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Reads files that have stopped changing, then rebuilds the snapshots that they outdate."""
        store, signature = deployment.store, _signature(deployment)
        seen: dict[str, Any] = json.loads(context.cursor or "{}")
        if seen.get("signature") != signature:
            seen = {"signature": signature, "since": time.time()}
            context.update_cursor(json.dumps(seen))
        if time.time() - seen["since"] < quiet_seconds:
            return dg.SkipReason("Waiting to see that the source's files have stopped changing.")
        # Run keys make each request once for each state of the source. Reading is a run of its own,
        # because it can take longer than a sensor may.
        state = f"{signature}-{seen['since']:.0f}"
        if not _was_read(store, signature):
            return dg.SensorResult(
                [dg.RunRequest(_run_key(context, f"read-{state}"), job_name=READ_SOURCE.name)]
            )
        requests = [
            dg.RunRequest(
                _run_key(context, f"{month}-{state}"),
                _KEEP_RECIPE,
                job_name=BUILD_SNAPSHOT.name,
                partition_key=month,
            )
            for month in outdated_snapshots(store)
            if month >= store.info().first_month
        ]
        return dg.SensorResult(requests) if requests else dg.SkipReason("Every snapshot is up to date.")

    return watch


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def abandoned_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Marks runs whose process was killed as failed, so that the queue moves on."""
    return dg.SkipReason(f"Marked {fail_abandoned_runs(context.instance)} abandoned run(s) as failed.")


def _run_key(context: dg.SensorEvaluationContext, request: str) -> str:
    """A new key after each failure, up to a point, so that a killed run is tried again."""
    for attempt in range(_ATTEMPTS):
        key = f"{request}-{attempt}"
        if not context.instance.get_runs_count(
            dg.RunsFilter(tags={"dagster/run_key": key}, statuses=[dg.DagsterRunStatus.FAILURE])
        ):
            break
    return key


def _signature(deployment: Deployment) -> str:
    return open_source(deployment.scope().source).signature()


def _was_read(store: Store, signature: str) -> bool:
    """Whether all three raw assets come from the files as they are now."""
    try:
        pointers = [store.require(asset, None, RawPointer) for asset in RAW_ASSETS]
    except MovieLensError:
        return False
    return all(pointer.signature == signature for pointer in pointers)


def _complete_snapshot(store: Store) -> str | None:
    """The newest snapshot, if it is up to date, has the store's recipe, and no rating comes after it."""
    raw = RawRatings.open(store, "raw_ratings", store.current_version("raw_ratings"))
    newest = max(store.partitions("episodes"), default="")
    if newest < raw.last_month or newest in outdated_snapshots(store):
        return None
    return (
        newest if store.require("episodes", newest, EpisodesPointer).recipe == store.info().recipe else None
    )
