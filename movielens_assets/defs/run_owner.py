"""Tells which process executes a run, so that a run whose process was killed doesn't hold up the queue.

A process id means something only on one boot of one machine, and within one container. A run is therefore
judged only where all of those are the same as where it was claimed.
"""

import os
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import psutil

from movielens_assets.store import digest

_OWNER_TAG = ".dagster/movielens_owner"  # the UI hides tags with this prefix
_CLOCK_SLACK_SECONDS = 60
_CONDITION_TAG = "dagster/auto_materialize"
_AUTOMATION_TAGS = ("dagster/schedule_name", "dagster/sensor_name", _CONDITION_TAG)


def is_scheduled(run: dg.DagsterRun) -> bool:
    """Tell whether a schedule, a sensor or an automation condition asked for a run, and not a person."""
    return any(tag in run.tags for tag in _AUTOMATION_TAGS)


def is_from_condition(run: dg.DagsterRun) -> bool:
    """Tell whether an automation condition asked for a run. Such a run can't be given any config."""
    return _CONDITION_TAG in run.tags


def run_start_time(context: dg.AssetExecutionContext) -> str | None:
    """Return when a step's run began, in the form in which records hold times."""
    record = context.instance.get_run_record_by_id(context.run.run_id)
    if record is None or record.start_time is None:
        return None
    return datetime.fromtimestamp(record.start_time, UTC).isoformat()


def claim_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Tag a run with the place where it executes, if this process or an ancestor of it started the run.

    Under some executors a step runs in another container than its run, and can't vouch for it.
    """
    start = _start_of(instance, run)
    lineage = [os.getpid(), *(parent.pid for parent in psutil.Process().parents())]
    if start and start.get_dagster_event().pid in lineage and run.tags.get(_OWNER_TAG) != _claim(run):
        own = psutil.Process(start.get_dagster_event().pid)
        if own.create_time() <= start.timestamp + 1:  # a step's container may have a process with that id
            instance.add_run_tags(run.run_id, {_OWNER_TAG: _claim(run)})


def fail_abandoned_runs(instance: dg.DagsterInstance, *, is_local: bool = False) -> int:
    """Mark as failed the runs of our assets whose process is sure to have ended, and count them.

    Args:
        instance: The instance whose runs are looked at.
        is_local: Whether all its runs execute on this machine. A run from before the last boot is then dead.
    """
    unfinished = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])
    abandoned = [run for run in instance.get_runs(unfinished) if _has_ended(instance, run, is_local)]
    for run in abandoned:
        latest = instance.get_run_by_id(run.run_id)
        if latest and not latest.is_finished:
            instance.report_run_failed(latest, "Its process was killed. What was published before is whole.")
    return len(abandoned)


def _claim(run: dg.DagsterRun) -> str:
    """Make the owner tag's value from the run's id, this host and its namespace of process ids.

    The run's id is included because a retry inherits the tags of the run that it repeats.
    """
    space = [str(psutil.boot_time() // _CLOCK_SLACK_SECONDS)]
    with suppress(OSError):  # only Linux has these, and only Linux has containers
        space = [
            Path("/proc/sys/kernel/random/boot_id").read_text(),
            str(Path("/proc/self/ns/pid").readlink()),
        ]
    return f"{digest([run.run_id, socket.gethostname()])}-{digest(space)}"


def _start_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dg.EventLogEntry | None:
    starts = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START)
    return starts[-1] if starts else None


def _has_ended(instance: dg.DagsterInstance, run: dg.DagsterRun, is_local: bool) -> bool:
    """Tell whether the process that started a run is gone.

    Under any executor, that process outlives the processes of the run's steps.
    """
    host, _, space = run.tags.get(_OWNER_TAG, "").partition("-")
    own_host, _, own_space = _claim(run).partition("-")
    start = _start_of(instance, run) if host == own_host else None
    if start is None:
        return False
    if space != own_space:
        return is_local and start.timestamp < psutil.boot_time()
    try:
        process = psutil.Process(start.get_dagster_event().pid)
        is_another = process.create_time() > start.timestamp + _CLOCK_SLACK_SECONDS
        return bool(is_another or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
