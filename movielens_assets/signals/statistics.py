"""This module computes the learning curves, which are statistics over a group's runs at each x."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from movielens_assets.common.arrays import Array
from movielens_assets.signals.alignment import MAX_POINTS, align
from movielens_assets.signals.axes import choose_axis
from movielens_assets.signals.loading import THREADS
from movielens_assets.signals.model import Group
from movielens_assets.signals.series import SeriesByRun, series_by_signal


@dataclass(frozen=True, eq=False)
class Curve:
    """A curve describes one signal over the runs of one group. Its arrays have one entry for each x.

    Attributes:
        group: The group's name.
        signal: The signal's name.
        axis: The name of the x axis.
        x: The x values, in rising order.
        mean: The mean over the runs.
        std: The sample standard deviation, which is NaN where `n` is 1.
        min: The lowest value of any run.
        max: The highest value of any run.
        n: The number of runs that have a value.
        median: The median over the runs.
        ci_low: The low end of the mean's 95% interval by Student's t, which is NaN where `n` is 1.
        ci_high: The high end of that interval.

    Example:
        >>> curve = aggregate(groups)[0]
        >>> curve.x, curve.mean
        (array([   0., 1000.]), array([0. , 2.5]))
    """

    group: str
    signal: str
    axis: str
    x: Array
    mean: Array
    std: Array
    min: Array
    max: Array
    n: Array
    median: Array
    ci_low: Array
    ci_high: Array


def t_factors(most_runs: int) -> Array:
    """Return Student's t for a two-sided 95% interval, in an array that is indexed by the number of runs."""
    degrees_of_freedom = np.arange(most_runs + 1) - 1
    factors: Array = stdtrit(degrees_of_freedom, 0.975)
    return factors


def statistics_over_runs(values: Array) -> dict[str, Array]:
    """Compute the statistics of a `Curve` from a matrix with a row for each run, and NaN for no value."""
    # Sorting puts NaN last, and makes even the rounding independent of the runs' order.
    ordered = np.sort(values, axis=0)
    absent = np.isnan(ordered)
    n = len(ordered) - absent.sum(axis=0)
    columns = np.arange(len(n))
    ordered[absent] = 0
    lowest = ordered[0].copy()
    highest = ordered[n - 1, columns]
    median = ordered[(n - 1) // 2, columns] / 2 + ordered[n // 2, columns] / 2
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.clip(ordered.sum(axis=0) / n, lowest, highest)
        deviations = np.subtract(ordered, mean, out=ordered)
        deviations[absent] = 0
        std = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / (n - 1))
        margin = t_factors(len(values))[n] * std / np.sqrt(n)
    return {
        "mean": mean,
        "std": std,
        "min": lowest,
        "max": highest,
        "n": n,
        "median": median,
        "ci_low": mean - margin,
        "ci_high": mean + margin,
    }


def _compute_curves(group: str, axis: str, signals: dict[str, SeriesByRun]) -> list[Curve]:
    """Compute the curves of some of a group's signals."""
    curves = []
    for signal, aligned in align(signals, MAX_POINTS):
        statistics = statistics_over_runs(aligned.values)
        # The extremes come from within the buckets, so that spikes stay.
        statistics["min"] = np.fmin.reduce(aligned.lows)
        statistics["max"] = np.fmax.reduce(aligned.highs)
        curves.append(Curve(group, signal, axis, aligned.x, **statistics))
    return curves


def aggregate(groups: Sequence[Group], x: str | None = None) -> list[Curve]:
    """Compute the unsmoothed curve of every signal of every group.

    Args:
        groups: The groups that `load_groups` returned.
        x: An axis, such as "steps" or "time", or a column. The default is the axis that most runs have.

    Raises:
        SignalsError: No log has that axis or column.

    Example:
        >>> for curve in aggregate(groups, x="steps"):
        ...     print(curve.group, curve.signal, curve.mean[-1])
    """
    x = choose_axis(groups, x)
    curves = []
    with ThreadPoolExecutor(THREADS) as pool:
        for group in groups:
            signals = list(series_by_signal(group, x).items())
            # Each thread gets neighbouring signals, because those usually share a grid.
            size = len(signals) // THREADS + 1
            batches = [dict(signals[start : start + size]) for start in range(0, len(signals), size)]
            for batch in pool.map(partial(_compute_curves, group.name, x), batches):
                curves += batch
    return curves
