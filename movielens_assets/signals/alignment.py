"""Puts a group's runs on shared x values, averaging the workers of each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.series import Series

MAX_POINTS = 5000
_SMALL_BUCKET = 8  # with fewer rows than this to a bucket, `ufunc.at` beats `reduceat`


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
    if len(logged) <= min(3 * max_points, MAX_POINTS):  # a bucket takes three numbers
        return logged, False
    ends = np.unique([x[[0, -1]] for x in xs])
    if len(ends) > max_points // 2:
        ends = ends[:0]
    ranks = np.linspace(0, len(logged) - 1, max_points - len(ends)).round().astype(np.intp)
    return np.union1d(logged[ranks], ends), True


class _Buckets:
    """Sends each of a series' rows to the nearest grid point within the series' own range."""

    def __init__(self, x: Array, grid: Array) -> None:
        first = int(np.searchsorted(grid, x[0]))
        self.span = slice(first, max(int(np.searchsorted(grid, x[-1], "right")), first + 1))
        points = grid[self.span]
        starts = np.concatenate([[0], np.searchsorted(x, points[:-1] / 2 + points[1:] / 2)])
        counts = np.diff(starts, append=len(x))
        self._starts, self._counts = starts, np.maximum(counts, 1)
        self._bucket_of_row = None
        if len(x) < _SMALL_BUCKET * len(points):
            self._bucket_of_row = np.repeat(np.arange(len(points)), counts)
        # An empty bucket lies on the line between the rows on either side.
        self._empty = np.flatnonzero(counts == 0)
        self._after = self._starts[self._empty]
        before = x[self._after - 1]
        self._share = (points[self._empty] - before) / (x[self._after] - before)

    def reduce(self, y: Array) -> Array:
        """Means, minima and maxima."""
        result = np.empty((3, len(self._starts)))
        for row, operation, start in zip(
            result, (np.add, np.minimum, np.maximum), (0, np.inf, -np.inf), strict=True
        ):
            if self._bucket_of_row is None:
                operation.reduceat(y, self._starts, out=row)
            else:
                row.fill(start)
                operation.at(row, self._bucket_of_row, y)
        result[0] /= self._counts
        before = y[self._after - 1]
        result[:, self._empty] = before + self._share * (y[self._after] - before)
        np.minimum(np.maximum(result[0], result[1]), result[2], out=result[0])  # undoes the sum's rounding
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
