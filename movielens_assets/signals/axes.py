"""The x axes, and what each trainer calls them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.model import Group, SignalsError, Table

# Column names in lower case, with `_` for a space or hyphen. Of several in one file, the earliest wins.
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
        time_elapsed _runtime wall_time walltime time timestamp _timestamp""",
    "x": "x",
}
AXES = {axis: names.split() for axis, names in _ALIASES.items()}
ROW = "row"
# These name a total in some logs, and one episode's or epoch's share in others.
_TOTAL_OR_SHARE = {
    "step",
    "steps",
    "timesteps",
    "frames",
    "episodes",
    "updates",
    "time",
    "seconds",
    "elapsed",
}
_UNIX_TIME = 1e9  # as a duration, 31 years


def _key(name: str) -> str:
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def _varies(values: Array) -> bool:
    return bool(np.nanmin(values) < np.nanmax(values))


def _is_share(values: Array, others: list[Array]) -> bool:
    """Whether a column keeps falling while another counter goes on, which no restart explains."""
    falls = np.flatnonzero(np.diff(values) < 0)
    return len(falls) > 1 and any((other[falls + 1] > other[falls]).all() for other in others)


def split_counters(columns: dict[str, Array]) -> Table:
    """Tell the columns that measure progress from the signals."""
    by_key = {_key(name): name for name in columns}
    found = {axis: [by_key[key] for key in keys if key in by_key] for axis, keys in AXES.items()}
    counts = [columns[name] for axis, names in found.items() if axis != "time" for name in names]
    any_count_varies = any(map(_varies, counts))
    axes = {}
    for axis, names in found.items():
        for name in names:
            stands_still = any_count_varies and not _varies(columns[name])
            if not stands_still and not (_key(name) in _TOTAL_OR_SHARE and _is_share(columns[name], counts)):
                axes[axis] = name
                break
    counters = {name: columns[name] for name in axes.values()}
    signals = {name: values for name, values in columns.items() if name not in counters}
    if "time" in axes and (start := np.nanmin(counters[axes["time"]])) > _UNIX_TIME:
        counters[axes["time"]] = counters[axes["time"]] - start
    if not axes and columns:
        axes[ROW] = ROW
        counters[ROW] = np.arange(1.0, len(next(iter(columns.values()))) + 1)
    return Table(signals, counters, axes)


def x_column(table: Table, x: str) -> str | None:
    """The column that `x` means in this table: an axis's name or a column's, however capitalised."""
    if x in table.axes:
        return table.axes[x]
    names = [*table.counters, *table.signals]
    if x in names:
        return x
    key = _key(x)
    same = [name for name in names if _key(name) == key]
    kin = [name for axis, name in table.axes.items() if key == axis or key in AXES.get(axis, ())]
    return next(iter(same + kin), None)


def available_axes(groups: Sequence[Group]) -> list[str]:
    """The axes that the logs have. The first is the default: the one that most runs share."""
    runs = Counter(
        axis
        for group in groups
        for run in group.runs
        for axis in {axis for worker in run.workers for table in worker.tables for axis in table.axes}
    )
    return sorted((axis for axis in [*AXES, ROW] if axis in runs), key=lambda axis: -runs[axis])


def choose_axis(groups: Sequence[Group], x: str | None = None) -> str:
    """`x` if some log has it, or the default axis."""
    axes = available_axes(groups)
    if not axes:
        raise SignalsError("There is no run to aggregate.")
    if x is None:
        return axes[0]
    tables = [table for group in groups for table in group.tables]
    if not any(x_column(table, x) for table in tables):
        columns = list(dict.fromkeys(name for table in tables for name in [*table.counters, *table.signals]))
        raise SignalsError(
            f"No log has an axis or column named {x!r}. The axes are {', '.join(axes)}. "
            f"The columns are {', '.join(map(repr, columns[:12]))}{', ...' if columns[12:] else '.'}"
        )
    return x
