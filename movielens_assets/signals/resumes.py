"""This module continues a counter that starts again when a run is resumed.

Stable-Baselines3, for example, goes on counting steps after a resume, but sets its clock and its count of
iterations back to 0.
"""

import numpy as np

from movielens_assets.common.arrays import Array

_RISES_PER_FALL = 2


def mostly_rises(values: Array) -> bool:
    """Tell whether a column behaves like a running total, which rises in most rows and seldom falls."""
    moves = np.diff(values[np.isfinite(values)])
    rises = np.count_nonzero(moves > 0)
    return bool(rises > _RISES_PER_FALL * (len(moves) - rises))


def _row_resumed_from(row: int, progress: Array) -> int | None:
    """Return the earlier row from which the run went on in `row`, or None if it began anew."""
    if progress[row] >= progress[row - 1]:
        return row - 1
    # The run went back to a checkpoint, which is the last row with less progress.
    earlier = np.flatnonzero(progress[:row] < progress[row])
    return int(earlier[-1]) if len(earlier) else None


def continue_counter(counter: Array, progress: Array) -> Array:
    """Make a counter go on from its earlier value wherever it starts again and the run doesn't.

    Args:
        counter: The column to continue, such as the elapsed seconds.
        progress: A column that goes on across resumes, such as the steps.
    """
    rows = np.flatnonzero(np.isfinite(counter) & np.isfinite(progress))
    logged, logged_progress = counter[rows], progress[rows]
    moves = np.diff(logged)
    falls = np.flatnonzero(moves < 0) + 1
    if not len(falls):
        return counter
    # A column that falls about as often as it rises is no running total, or is sorted newest first.
    if np.count_nonzero(moves > 0) < _RISES_PER_FALL * (len(falls) - 1):
        return counter

    continued = counter.copy()
    offset = 0.0
    ends = [*rows[falls[1:]], len(counter)]
    for fall, end in zip(falls, ends, strict=True):
        resumed_from = _row_resumed_from(int(fall), logged_progress)
        if resumed_from is None:
            offset = 0.0
        elif logged[fall] <= (logged[0] + logged[resumed_from]) / 2:
            # It is back near its first value. A smaller fall is jitter, or a counter that was restored.
            offset = continued[rows[resumed_from]]
        continued[rows[fall] : end] += offset
    return continued
