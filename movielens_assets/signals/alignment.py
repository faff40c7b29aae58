"""Puts a group's runs on shared x values, averaging the workers of each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.signals.series import Series

MAX_POINTS = 5000


@dataclass(frozen=True, eq=False)
class Aligned:
    """One row for each run and one column for each x, with NaN outside what a run logged."""

    runs: list[str]
    x: Array
    values: Array
    # The extremes within each bucket. They are `values` itself where no bucket was needed.
    lows: Array
    highs: Array


def _shared_x(xs: list[Array], max_points: int) -> tuple[Array, bool]:
    """The logged x values or, if they are too many, a choice among them; and whether it is a choice.

    Choosing by rank makes the grid as fine as the logs are dense, whatever the size of x. Each series' own
    ends are on the grid, so a short run is never lost between two points or stretched to reach one.
    """
    logged = np.unique(np.concatenate(xs))
    if len(logged) <= max_points:
        return logged, False
    ends = np.unique([x[[0, -1]] for x in xs])
    if len(ends) > max_points // 2:
        ends = ends[:0]
    ranks = np.linspace(0, len(logged) - 1, max_points - len(ends)).round().astype(np.intp)
    return np.union1d(logged[ranks], ends), True


class _Buckets:
    """Sends each of a series' rows to the nearest grid point within the series' own range."""

    def __init__(self, x: Array, grid: Array) -> None:
        self._x = x
        first = int(np.searchsorted(grid, x[0]))
        self.span = slice(first, max(int(np.searchsorted(grid, x[-1], "right")), first + 1))
        self._points = points = grid[self.span]
        starts = np.concatenate([[0], np.searchsorted(x, points[:-1] / 2 + points[1:] / 2)])
        counts = np.diff(starts, append=len(x))
        self._filled = np.flatnonzero(counts)
        self._starts, self._counts = starts[self._filled], counts[self._filled]

    def reduce(self, y: Array) -> Array:
        """Means, minima and maxima. An empty bucket lies on the line between its neighbours' rows."""
        result = np.empty((3, len(self._points)))
        filled: Array | slice = slice(None)
        if len(self._filled) < len(self._points):
            result[:], filled = np.interp(self._points, self._x, y), self._filled
        lows, highs = np.minimum.reduceat(y, self._starts), np.maximum.reduceat(y, self._starts)
        result[0, filled] = np.clip(np.add.reduceat(y, self._starts) / self._counts, lows, highs)
        result[1, filled], result[2, filled] = lows, highs
        return result


def align(signals: dict[str, dict[str, list[Series]]], max_points: int) -> Iterator[tuple[str, Aligned]]:
    grid, buckets, planned_for = np.empty(0), None, None
    for signal, runs in signals.items():
        xs = [series.x for workers in runs.values() for series in workers]
        if (identities := list(map(id, xs))) != planned_for:  # most signals share their rows with the last
            grid, coarse = _shared_x(xs, max_points)
            buckets = {id(x): _Buckets(x, grid) for x in xs} if coarse else None
            planned_for = identities
        totals = np.zeros((3 if buckets else 1, len(runs), len(grid)))
        present = np.zeros((len(runs), len(grid)))
        for row, workers in enumerate(runs.values()):
            for series in workers:
                if buckets:
                    span = buckets[id(series.x)].span
                    totals[:, row, span] += buckets[id(series.x)].reduce(series.y)
                else:
                    span = slice(
                        np.searchsorted(grid, series.x[0]), np.searchsorted(grid, series.x[-1], "right")
                    )
                    totals[0, row, span] += np.interp(grid[span], series.x, series.y)
                present[row, span] += 1
        present[present == 0] = np.nan
        totals /= present
        values, lows, highs = totals if buckets else [totals[0]] * 3
        yield signal, Aligned(list(runs), grid, values, lows, highs)
