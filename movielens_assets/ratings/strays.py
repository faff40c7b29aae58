"""Finds the ratings that can't belong to the log's scale, such as one 99 among thousands from 1 to 5."""

from collections.abc import Mapping

import numpy as np

# More distinct values than this are counts or amounts, not a scale.
MOST_VALUES = 64
_FEWEST_VALUES = 3
_LARGEST_SHARE = 0.01
_CLIFF = 10


def stray_ratings(counts: Mapping[float, int]) -> list[float]:
    """The rare values that lie past a gap, wider than any within the scale, from a common end of it.

    Heavy-tailed values thin out before their gaps, so they have none.

    >>> stray_ratings({1: 100, 2: 300, 3: 500, 99: 1}), stray_ratings({1: 900, 2: 50, 3: 2, 99: 1})
    ([99], [])
    """
    values = sorted(counts)
    rows, gaps = np.array([counts[value] for value in values]), np.diff(values)
    allowed = max(1, _LARGEST_SHARE * rows.sum())
    widest: list[float] = []
    for low in range(len(values)):
        for high in range(low + _FEWEST_VALUES - 1, len(values)):
            below, above = rows[:low].sum(), rows[high + 1 :].sum()
            step = 1.001 * gaps[low:high].max()
            is_scale = (
                below + above <= allowed
                and (below == 0 or (gaps[low - 1] > step and rows[low] >= _CLIFF * below))
                and (above == 0 or (gaps[high] > step and rows[high] >= _CLIFF * above))
            )
            if is_scale and len(outside := values[:low] + values[high + 1 :]) > len(widest):
                widest = outside
    return widest
