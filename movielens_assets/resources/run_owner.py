"""Which process executes a run, so that a run whose process was killed doesn't hold up the queue."""

import socket

import dagster as dg
import psutil

from movielens_assets.store import digest

_TAG = ".dagster/movielens_owner"  # the UI hides tags with this prefix


def _identity(pid: int) -> str:
    return f"{digest(socket.gethostname())}/{pid}/{psutil.Process(pid).create_time():.0f}"


def owner_tags() -> dict[str, str]:
    return {_TAG: _identity(psutil.Process().pid)}


def fail_abandoned_runs(instance: dg.DagsterInstance) -> int:
    unfinished = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    abandoned = [
        run for run in instance.get_runs(dg.RunsFilter(statuses=unfinished)) if _has_ended(run.tags.get(_TAG))
    ]
    for run in abandoned:
        latest = instance.get_run_by_id(run.run_id)
        if latest and not latest.is_finished:
            instance.report_run_failed(latest, "Its process was killed. What was published before is whole.")
    return len(abandoned)


def _has_ended(owner: str | None) -> bool:
    if owner is None:
        return False
    host, pid, started = owner.split("/")
    if host != digest(socket.gethostname()):
        return False
    try:
        process = psutil.Process(int(pid))
        return bool(
            abs(process.create_time() - int(started)) > 60 or process.status() == psutil.STATUS_ZOMBIE
        )
    except psutil.NoSuchProcess:
        return True
