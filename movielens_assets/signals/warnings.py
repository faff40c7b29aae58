"""This module lists what the results on an x axis leave out, and which runs diverged."""

from collections.abc import Sequence

from movielens_assets.signals.axes import choose_axis, x_column
from movielens_assets.signals.divergence import find_divergence
from movielens_assets.signals.model import Group, Worker
from movielens_assets.signals.series import Timeline, timelines

_NAMES_LISTED = 3


def first_few(names: Sequence[str]) -> str:
    """Join the first three names, and add an ellipsis if there are more."""
    listed = ", ".join(names[:_NAMES_LISTED])
    return f"{listed}, ..." if len(names) > _NAMES_LISTED else listed


def _worker_timelines(worker: Worker, x: str) -> list[Timeline]:
    """Return the timelines of those of a worker's tables that have the axis `x`."""
    found = []
    for table in worker.tables:
        column = x_column(table, x)
        if column is not None:
            found += timelines(table, column)
    return found


def _describe_restarts(restarted: list[Timeline], x: str) -> str:
    """Say where x went back, and in which signals."""
    restarts = max((timeline.restarts for timeline in restarted), key=len)
    signals = [name for timeline in restarted for name in timeline.signals]
    how_often = f" {len(restarts):,} times, first" if len(restarts) > 1 else ""
    return (
        f"{x} goes back{how_often} to {restarts[0]:,.10g}, as after a restart. "
        f"The later rows replace the overlap in {first_few(signals)}."
    )


def _axis_warnings(group: Group, x: str) -> list[str]:
    """Name a group's workers that restarted, and those that lack the axis."""
    warnings = []
    workers = [worker for run in group.runs for worker in run.workers]
    lacking = []
    for worker in workers:
        found = _worker_timelines(worker, x)
        restarted = [timeline for timeline in found if len(timeline.restarts)]
        if not found:
            lacking.append(worker.name)
        elif restarted:
            warnings.append(f"{group.name}: {worker.name}: {_describe_restarts(restarted, x)}")
    if lacking:
        which = "all logs" if len(lacking) == len(workers) else ", ".join(lacking)
        warnings.append(f"{group.name}: {which}: left out, for lack of the x axis {x!r}.")
    return warnings


def _divergence_warnings(group: Group, x: str) -> list[str]:
    """Name a group's runs that diverged."""
    runs, losses = [], []
    for run in group.runs:
        divergence = find_divergence(run, x)
        if divergence.losses:
            runs.append(run.name)
            losses += divergence.losses
    if not runs:
        return []
    return [
        f"{group.name}: {len(runs)} of {len(group.runs)} runs diverged ({first_few(runs)}): "
        f"{losses[0]!r} ends in NaN or infinity."
    ]


def warnings_on_axis(groups: Sequence[Group], x: str) -> list[str]:
    """List the warnings for the axis `x`, which the logs need not have."""
    warnings = []
    for group in groups:
        warnings += group.warnings
        warnings += _axis_warnings(group, x)
        warnings += _divergence_warnings(group, x)
    return warnings


def list_warnings(groups: Sequence[Group], x: str | None = None) -> list[str]:
    """List the skipped files and rows, the restarts, the logs without the axis, and the runs that diverged.

    Args:
        groups: The groups that `load_groups` returned.
        x: An axis or a column. The default is the axis that most runs have.

    Example:
        >>> list_warnings(groups)
        ['ppo: seed-3/log.csv: skipped, because it is empty.']
    """
    return warnings_on_axis(groups, choose_axis(groups, x))
