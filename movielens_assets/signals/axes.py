"""This module knows the x axes, and what each trainer calls them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.model import Group, SignalsError, Table, blank_non_finite
from movielens_assets.signals.resumes import continue_counter, mostly_rises

# These are column names as `_normalise` spells them. If a file has several, the one listed first is used.
_ALIASES = {
    "steps": """total_steps num_env_steps_sampled_lifetime env_runners/num_env_steps_sampled_lifetime
        timesteps_total time/total_timesteps total_timesteps global_step trainer/global_step env_steps
        totalenvinteracts steps step timesteps timestep _step frames
        learners/__all_modules__/num_env_steps_trained_lifetime""",
    "episodes": """episode_# episodes_total num_episodes_lifetime env_runners/num_episodes_lifetime
        time/episodes total_episodes episode episodes""",
    "iterations": "training_iteration training_iter time/iterations iteration iterations iter update updates",
    "epochs": "epoch epochs",
    "time": """time_total_s wall_clock_time wall_clock time/time_elapsed seconds elapsed elapsed_time
        time_elapsed _runtime relative_time_(process) relative_time_(wall) wall_time walltime time
        timestamp _timestamp""",
    "x": "x",
}
AXES = {axis: names.split() for axis, names in _ALIASES.items()}
# A log without any counter is plotted over the numbers of its rows.
ROW = "row"
# These names mean a running total in some logs, and the amount in one episode or epoch in others.
_AMBIGUOUS_COUNTS = {"step", "steps", "timesteps", "frames", "episodes", "updates"}
_AMBIGUOUS_CLOCKS = {"time", "seconds", "elapsed"}
# A time above this is a Unix time. As a duration it would be 31 years.
_UNIX_TIME = 1e9
_COLUMNS_LISTED = 12


def _normalise(name: str) -> str:
    """Spell a column's name in lower case, with `_` for each space or hyphen."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def _varies(values: Array) -> bool:
    """Tell whether a column holds more than one number."""
    return bool(np.nanmin(values) < np.nanmax(values))


def _is_amount_per_row(name: str, values: Array, counts: list[Array]) -> bool:
    """Tell whether a column such as `steps` holds each row's own amount, and not a running total.

    Such a column falls again and again while another count goes on, which no restart explains.
    """
    key = _normalise(name)
    if key not in _AMBIGUOUS_COUNTS and key not in _AMBIGUOUS_CLOCKS:
        return False
    if key in _AMBIGUOUS_CLOCKS and mostly_rises(values):  # It falls only where the run was resumed.
        return False
    falls = np.flatnonzero(np.diff(values) < 0)
    return len(falls) > 1 and any((count[falls + 1] > count[falls]).all() for count in counts)


def _find_axes(columns: dict[str, Array]) -> dict[str, str]:
    """Return the name of the column that measures each axis."""
    name_of_key = {_normalise(name): name for name in columns}
    candidates: dict[str, dict[str, Array]] = {}
    for axis, aliases in AXES.items():
        names = [name_of_key[alias] for alias in aliases if alias in name_of_key]
        candidates[axis] = {name: blank_non_finite(columns[name]) for name in names}
    counts = [values for axis, found in candidates.items() if axis != "time" for values in found.values()]
    some_count_varies = any(_varies(count) for count in counts)

    axes = {}
    for axis, found in candidates.items():
        for name, values in found.items():
            stands_still = some_count_varies and not _varies(values)
            if not stands_still and not _is_amount_per_row(name, values, counts):
                axes[axis] = name
                break
    return axes


def split_counters(columns: dict[str, Array]) -> Table:
    """Make a table, by separating the columns that measure progress from the signals."""
    axes = _find_axes(columns)
    signals = {name: values for name, values in columns.items() if name not in axes.values()}
    if not axes:
        rows = max((len(values) for values in columns.values()), default=0)
        return Table(signals, {ROW: np.arange(1.0, rows + 1)}, {ROW: ROW})

    counters = {name: blank_non_finite(columns[name]) for name in axes.values()}
    if "time" in axes:
        clock = counters[axes["time"]]
        start = np.nanmin(clock)
        if start > _UNIX_TIME:
            counters[axes["time"]] = clock - start
    main_counter, *other_counters = counters
    if main_counter != axes.get("time"):
        for name in other_counters:
            counters[name] = continue_counter(counters[name], counters[main_counter])
    return Table(signals, counters, axes)


def x_column(table: Table, x: str) -> str | None:
    """Return the column that `x` means in a table, or None. `x` names an axis or a column, in any case."""
    if x in table.axes:
        return table.axes[x]
    names = [*table.counters, *table.signals]
    if x in names:
        return x
    key = _normalise(x)
    for name in names:
        if _normalise(name) == key:
            return name
    for axis, name in table.axes.items():
        if key == axis or key in AXES.get(axis, ()):
            return name
    return None


def available_axes(groups: Sequence[Group]) -> list[str]:
    """List the x axes that the logs have.

    Args:
        groups: The groups that `load_groups` returned.

    Returns:
        The axes' names. The first is the default, which is the axis that most runs have.

    Example:
        >>> available_axes(load_groups("runs/ppo"))
        ['steps', 'iterations', 'time']
    """
    run_counts: Counter[str] = Counter()
    for group in groups:
        for run in group.runs:
            run_counts.update({axis for table in run.tables for axis in table.axes})
    axes = [axis for axis in [*AXES, ROW] if axis in run_counts]
    return sorted(axes, key=lambda axis: -run_counts[axis])


def choose_axis(groups: Sequence[Group], x: str | None = None) -> str:
    """Return `x`, or the default axis if it is None. Raise `SignalsError` if no log has it."""
    axes = available_axes(groups)
    if not axes:
        raise SignalsError("There is no run to aggregate.")
    if x is None:
        return axes[0]
    tables = [table for group in groups for table in group.tables]
    if any(x_column(table, x) for table in tables):
        return x
    columns = list(dict.fromkeys(name for table in tables for name in [*table.counters, *table.signals]))
    listed = ", ".join(map(repr, columns[:_COLUMNS_LISTED]))
    ending = ", ..." if len(columns) > _COLUMNS_LISTED else "."
    raise SignalsError(
        f"No log has an axis or column named {x!r}. The axes are {', '.join(axes)}. "
        f"The columns are {listed}{ending}"
    )
