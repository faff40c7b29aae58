"""The daily schedule and the sensors."""

import json
import time
from collections.abc import Sequence
from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError
from movielens_assets.common.periods import current_period, describe_periods, period_range, unit_of
from movielens_assets.config.settings import Settings
from movielens_assets.defs.namespace import Namespace
from movielens_assets.defs.run_owner import fail_abandoned_runs
from movielens_assets.episodes.accepted import RAW_ASSETS, Reading, accepted_recipe
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.ratings.reading import last_read
from movielens_assets.sources import open_source
from movielens_assets.store import Store

_ATTEMPTS = 3
_MOST_MISSED = 7  # more snapshots than this are a job for a backfill


def daily_refresh(names: Namespace, store: Store, source: str | None, cron: str) -> dg.ScheduleDefinition:
    job = names.name("build_snapshot")

    def refresh(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Builds the current snapshot, unless the newest one already holds all of the source."""
        if _was_read(store, _signature(store, source)) and (month := _complete_snapshot(store)):
            return dg.SkipReason(f"Nothing changed: the snapshot {month} holds all of the source.")
        current = current_period(unit_of(names.snapshots.get_first_partition_key() or ""))
        # The newest snapshot was built before its last hours, and a few may have been missed since.
        since = period_range(max(store.partitions("episodes"), default=current), current)[:-1]
        closing = since if len(since) <= _MOST_MISSED else []
        months = [month for month in [*closing, current] if not _is_waiting(context, job, month)]
        return [_request(names, month, month) for month in months] or dg.SkipReason(
            f"A run for {current} is waiting already."
        )

    try:
        return dg.schedule(cron, name=names.name("daily_refresh"), job_name=job, execution_timezone="UTC")(
            refresh
        )
    except dg.DagsterInvalidDefinitionError:
        raise MovieLensError(
            f"MOVIELENS_SCHEDULE is {cron!r}, which is not cron. Write it as in '0 3 * * *'."
        ) from None


def _is_waiting(context: dg.ScheduleEvaluationContext, job: str, month: str) -> bool:
    """A run that hasn't started will read the source as it is then."""
    statuses = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING]
    waiting = dg.RunsFilter(job_name=job, statuses=statuses, tags={"dagster/partition": month})
    return context.instance_ref is not None and context.instance.get_runs_count(waiting) > 0


def source_changes(
    names: Namespace, store: Store, source: str | None, quiet_seconds: int, jobs: list[Any]
) -> dg.SensorDefinition:
    @dg.sensor(name=names.name("source_changes"), jobs=jobs, minimum_interval_seconds=quiet_seconds)
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Reads files that have stopped changing, then rebuilds the snapshots that they outdate."""
        signature = _signature(store, source)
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
            return _attempts(context, names, [None], state, "The source has changed.")
        reading = Reading.latest(store)
        if outdated := list(outdated_snapshots(reading)):
            return _attempts(context, names, outdated, state, f"Outdated: {describe_periods(outdated)}.")
        newest = max(store.partitions("episodes"), default="")
        if later := [month for month in reading.ratings.periods if month > newest]:
            return dg.SkipReason(
                f"No snapshot holds the ratings of {describe_periods(later)}. Build {later[-1]}, or turn on "
                f"{names.name('daily_refresh')}."
            )
        return dg.SkipReason("Every snapshot is up to date.")

    return watch


def abandoned_runs(names: Namespace) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.name("abandoned_runs"),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sweep(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Marks runs whose process was killed as failed, so that the queue moves on."""
        return dg.SkipReason(f"Marked {fail_abandoned_runs(context.instance)} abandoned run(s) as failed.")

    return sweep


def _request(names: Namespace, month: str | None, key: str) -> dg.RunRequest:
    """To build a month with the store's recipe or, without a month, to read the source."""
    return dg.RunRequest(
        key,
        {
            "ops": {names.op("recipe"): {"config": {"base": "store", "keep": False}}},
            "resources": {
                names.resource("store"): {"config": {"keep_versions": Settings.read().keep_versions}}
            },
        },
        job_name=names.name("build_snapshot" if month else "read_source"),
        partition_key=month,
    )


def _attempts(
    context: dg.SensorEvaluationContext, names: Namespace, months: Sequence[str | None], state: str, news: str
) -> dg.SensorResult | dg.SkipReason:
    """A run for each that has none under way. One that failed or was cancelled is tried again."""
    requests, is_under_way = [], False
    for month in months:
        keys = [f"{month or 'read'}-{state}-{attempt}" for attempt in range(_ATTEMPTS)]
        runs = context.instance.get_runs(dg.RunsFilter(tags={"dagster/run_key": keys}))
        if not all(run.is_finished for run in runs):
            is_under_way = True
        elif len(runs) < _ATTEMPTS:
            requests.append(_request(names, month, keys[len(runs)]))
    if requests:
        context.log.info(news)
        return dg.SensorResult(requests)
    outlook = (
        "Runs are under way." if is_under_way else f"{_ATTEMPTS} runs have not mended that: see their errors."
    )
    return dg.SkipReason(f"{news} {outlook}")


def _signature(store: Store, source: str | None) -> str:
    return open_source(source or store.info().source).signature()


def _was_read(store: Store, signature: str) -> bool:
    """Whether all three raw assets come from the files as they are now."""
    return all((read := last_read(store, asset)) and read.signature == signature for asset in RAW_ASSETS)


def _complete_snapshot(store: Store) -> str | None:
    """The newest snapshot, if it is up to date, has the store's recipe, and no rating comes after it."""
    reading, newest = Reading.latest(store), max(store.partitions("episodes"), default="")
    if newest < reading.ratings.last_period or newest in outdated_snapshots(reading):
        return None
    return (
        newest
        if store.require("episodes", newest, EpisodesPointer).built_with() == accepted_recipe(store)
        else None
    )
