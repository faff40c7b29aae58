"""Which process executes a run, so that a run whose process was killed doesn't hold up the queue."""

import socket

import dagster as dg
import psutil

from movielens_assets.store import digest

_HOST_TAG = ".dagster/movielens_host"  # the UI hides tags with this prefix
_CLOCK_SLACK_SECONDS = 60


def claim_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    if _HOST_TAG not in run.tags:
        instance.add_run_tags(run.run_id, {_HOST_TAG: digest(socket.gethostname())})


def fail_abandoned_runs(instance: dg.DagsterInstance) -> int:
    """Only runs of our assets on this machine."""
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
    """The process that started the run outlives those of its steps, under any executor."""
    for start in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START)[-1:]:
        try:
            process = psutil.Process(start.get_dagster_event().pid)
            is_another = process.create_time() > start.timestamp + _CLOCK_SLACK_SECONDS
            return bool(is_another or process.status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True
    return False
