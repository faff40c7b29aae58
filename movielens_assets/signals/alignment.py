"""This module puts a group's runs on one grid of x values, and averages the workers of each run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.series import Series, SeriesByRun

MAX_POINTS = 5000
# With fewer rows than this in a bucket, `ufunc.at` is faster than `ufunc.reduceat`.
_SMALL_BUCKET = 8


@dataclass(frozen=True, eq=False)
class AlignedRuns:
    """These matrices hold one signal, with a row for each run and a column for each x.

    Attributes:
        runs: The names of the runs.
        x: The grid.
        values: Each run's values, with NaN outside the range that it logged.
        lows: The lowest value in each bucket, or `values` if no buckets were needed.
        highs: The highest value in each bucket, or `values` if no buckets were needed.
    """

    runs: list[str]
    x: Array
    values: Array
    lows: Array
    highs: Array


def _choose_grid(xs: list[Array], max_points: int) -> tuple[Array, bool]:
    """Return the grid, and whether it leaves out logged x values, so that rows must go into buckets.

    If there are too many x values, they are chosen by rank, which makes the grid finest where the logs are
    densest. Each series' two ends are on the grid, so a short run is neither lost nor stretched.
    """
    logged = np.unique(np.concatenate(xs))
    # A bucket takes three numbers, so buckets save nothing below three times `max_points`.
    if len(logged) <= min(3 * max_points, MAX_POINTS):
        return logged, False
    ends = np.unique([x[[0, -1]] for x in xs])
    if len(ends) > max_points // 2:
        ends = np.empty(0)
    ranks = np.linspace(0, len(logged) - 1, max_points - len(ends)).round().astype(np.intp)
    return np.union1d(logged[ranks], ends), True


class _Buckets:
    """This assigns each row of a series to the nearest grid point within the series' own range."""

    def __init__(self, x: Array, grid: Array) -> None:
        first = int(np.searchsorted(grid, x[0]))
        end = int(np.searchsorted(grid, x[-1], "right"))
        self.span = slice(first, max(end, first + 1))
        points = grid[self.span]
        midpoints = points[:-1] / 2 + points[1:] / 2
        self._starts = np.concatenate([[0], np.searchsorted(x, midpoints)])
        counts = np.diff(self._starts, append=len(x))
        self._divisors = np.maximum(counts, 1)
        self._bucket_of_row = None
        if len(x) < _SMALL_BUCKET * len(points):
            self._bucket_of_row = np.repeat(np.arange(len(points)), counts)

        # An empty bucket is interpolated between the rows on either side of it.
        self._empty = np.flatnonzero(counts == 0)
        self._next_row = self._starts[self._empty]
        before, after = x[self._next_row - 1], x[self._next_row]
        self._fraction = (points[self._empty] - before) / (after - before)

    def summarise(self, y: Array) -> Array:
        """Return three rows, which hold the mean, the minimum and the maximum of each bucket."""
        result = np.empty((3, len(self._starts)))
        means, lows, highs = result
        reductions = [(means, np.add, 0.0), (lows, np.minimum, np.inf), (highs, np.maximum, -np.inf)]
        for row, operation, initial in reductions:
            if self._bucket_of_row is None:
                operation.reduceat(y, self._starts, out=row)
            else:
                row.fill(initial)
                operation.at(row, self._bucket_of_row, y)
        means /= self._divisors
        before, after = y[self._next_row - 1], y[self._next_row]
        result[:, self._empty] = before + self._fraction * (after - before)
        # Rounding in the sum can put a mean just outside its bucket's range.
        np.minimum(np.maximum(means, lows), highs, out=means)
        return result


class _Grid:
    """A grid holds the x values that some series share, and resamples those series at them."""

    def __init__(self, xs: list[Array], max_points: int) -> None:
        self.x, self.has_buckets = _choose_grid(xs, max_points)
        self._array_ids = [id(x) for x in xs]
        self._buckets = {id(x): _Buckets(x, self.x) for x in xs} if self.has_buckets else {}

    def was_built_for(self, xs: list[Array]) -> bool:
        """Tell whether these are the very arrays that the grid was built for."""
        return [id(x) for x in xs] == self._array_ids

    def resample(self, series: Series) -> tuple[slice, Array]:
        """Return the part of the grid that a series covers, and the series' values there."""
        if self.has_buckets:
            buckets = self._buckets[id(series.x)]
            return buckets.span, buckets.summarise(series.y)
        span = slice(np.searchsorted(self.x, series.x[0]), np.searchsorted(self.x, series.x[-1], "right"))
        return span, np.interp(self.x[span], series.x, series.y)


def _average_workers(runs: SeriesByRun, grid: _Grid) -> AlignedRuns:
    """Resample every worker's series, and average the workers of each run that have a value at each x."""
    layers = 3 if grid.has_buckets else 1
    totals = np.zeros((layers, len(runs), len(grid.x)))
    worker_counts = np.zeros((len(runs), len(grid.x)))
    for row, workers in enumerate(runs.values()):
        for series in workers:
            span, values = grid.resample(series)
            totals[:, row, span] += values
            worker_counts[row, span] += 1
    worker_counts[worker_counts == 0] = np.nan
    totals /= worker_counts
    if grid.has_buckets:
        return AlignedRuns(list(runs), grid.x, values=totals[0], lows=totals[1], highs=totals[2])
    return AlignedRuns(list(runs), grid.x, values=totals[0], lows=totals[0], highs=totals[0])


def align(signals: dict[str, SeriesByRun], max_points: int) -> Iterator[tuple[str, AlignedRuns]]:
    """Yield each signal's name, with its runs on a grid of about `max_points` x values at most."""
    grid = None
    for signal, runs in signals.items():
        xs = [series.x for workers in runs.values() for series in workers]
        # Most signals are logged in the same rows as the one before, so its grid serves again.
        if grid is None or not grid.was_built_for(xs):
            grid = _Grid(xs, max_points)
        yield signal, _average_workers(runs, grid)
