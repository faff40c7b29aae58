"""Which process executes a run, so that a run whose process was killed doesn't hold up the queue."""

import socket
from datetime import UTC, datetime

import dagster as dg
import psutil

from movielens_assets.store import digest

_HOST_TAG = ".dagster/movielens_host"  # the UI hides tags with this prefix
_CLOCK_SLACK_SECONDS = 60


def claim_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Tag a run with the machine that executes it."""
    if _HOST_TAG not in run.tags:
        instance.add_run_tags(run.run_id, {_HOST_TAG: digest(socket.gethostname())})


def fail_abandoned_runs(instance: dg.DagsterInstance) -> int:
    """Mark as failed the runs of our assets whose process on this machine has ended, and count them."""
    unfinished = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING],
        tags={_HOST_TAG: digest(socket.gethostname())},
    )
    abandoned = [run for run in instance.get_runs(unfinished) if _has_ended(instance, run)]
    for run in abandoned:
        latest = instance.get_run_by_id(run.run_id)
        if latest and not latest.is_finished:
            instance.report_run_failed(latest, "Its process was killed. What was published before is whole.")
    return len(abandoned)


def _has_ended(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Tell whether the process that started a run is gone. Under any executor it outlives the steps' own."""
    starts = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START)
    if not starts:
        return False
    try:
        process = psutil.Process(starts[-1].get_dagster_event().pid)
        is_another = process.create_time() > starts[-1].timestamp + _CLOCK_SLACK_SECONDS
        return bool(is_another or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def run_start_time(context: dg.AssetExecutionContext) -> str | None:
    """Return when a step's run began, in the form in which records hold times."""
    record = context.instance.get_run_record_by_id(context.run.run_id)
    if record is None or record.start_time is None:
        return None
    return datetime.fromtimestamp(record.start_time, UTC).isoformat()
