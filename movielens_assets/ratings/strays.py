"""Finds the ratings that can't belong to the log's scale, such as one 99 among thousands from 1 to 5."""

from collections.abc import Mapping

import numpy as np

from movielens_assets.common.arrays import Array

# More distinct values than this are counts or amounts, not a scale.
MOST_VALUES = 64
_FEWEST_VALUES = 3  # that make a scale
_LARGEST_SHARE = 0.01  # of the rows that strays can have
_CLIFF = 10  # an end of the scale is this many times as common as all strays beyond it


def stray_ratings(counts: Mapping[float, int]) -> list[float]:
    """Return the rare values that lie far outside the scale of all the others.

    Every span of consecutive values is tried as the scale. It is one if few rows lie outside it, and if those
    are set apart by a gap that is wider than any within it, next to a common value. Heavy-tailed values thin
    out before their gaps, so they have no strays.

    Args:
        counts: How many rows have each rating.

    Example:
        >>> stray_ratings({1: 100, 2: 300, 3: 500, 99: 1}), stray_ratings({1: 900, 2: 50, 3: 2, 99: 1})
        ([99], [])
    """
    values = sorted(counts)
    rows = np.array([counts[value] for value in values])
    gaps = np.diff(values)
    strays: list[float] = []
    for low in range(len(values)):
        for high in range(low + _FEWEST_VALUES - 1, len(values)):
            outside = values[:low] + values[high + 1 :]
            if len(outside) > len(strays) and _is_scale(rows, gaps, low, high):
                strays = outside
    return strays


def _is_scale(rows: Array, gaps: Array, low: int, high: int) -> bool:
    """Tell whether the values from position `low` to `high` are a scale, and all others strays."""
    below = rows[:low].sum()
    above = rows[high + 1 :].sum()
    if below + above > max(1, _LARGEST_SHARE * rows.sum()):
        return False
    widest_step = 1.001 * gaps[low:high].max()  # the margin is for rounding, as in steps of 0.1
    ends_below = below == 0 or (gaps[low - 1] > widest_step and rows[low] >= _CLIFF * below)
    ends_above = above == 0 or (gaps[high] > widest_step and rows[high] >= _CLIFF * above)
    return bool(ends_below and ends_above)
