"""Statistics over a group's runs: along the curve, and at its end."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from movielens_assets.common.arrays import Array
from movielens_assets.signals.alignment import MAX_POINTS, align
from movielens_assets.signals.axes import choose_axis
from movielens_assets.signals.bootstrap import interquartile_mean
from movielens_assets.signals.loading import THREADS
from movielens_assets.signals.model import Group
from movielens_assets.signals.series import Series, series_by_signal


@dataclass(frozen=True, eq=False)
class Curve:
    """One signal of one group, over `n` runs at each x. Spreads are NaN where `n` is 1."""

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


@dataclass(frozen=True)
class FinalScore:
    """Statistics of each run's last logged value. The runs ended between `first_end` and `last_end`."""

    group: str
    signal: str
    axis: str
    mean: float
    std: float
    min: float
    max: float
    n: int
    median: float
    ci_low: float
    ci_high: float
    tail_mean: float  # over the last tenth of each run's points, which is steadier than the last one
    first_end: float
    last_end: float
    iqm: float  # the interquartile mean, with the ends of its 95% bootstrap interval
    iqm_low: float
    iqm_high: float
    values: tuple[float, ...]  # each run's last value


def t_factors(runs: int) -> Array:
    """Student's t for a two-sided 95% interval, indexed by the number of runs."""
    factors: Array = stdtrit(np.arange(-1, runs), 0.975)
    return factors


def _across_runs(values: Array) -> dict[str, Array]:
    # Sorting puts NaN last, and makes even the rounding independent of the runs' order.
    ordered = np.sort(values, axis=0)
    absent = np.isnan(ordered)
    n = len(ordered) - absent.sum(axis=0)
    columns = np.arange(len(n))
    ordered[absent] = 0
    low, high = ordered[0].copy(), ordered[n - 1, columns]
    median = ordered[(n - 1) // 2, columns] / 2 + ordered[n // 2, columns] / 2
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.clip(ordered.sum(axis=0) / n, low, high)
        ordered -= mean
        ordered[absent] = 0
        std = np.sqrt(np.einsum("ij,ij->j", ordered, ordered) / (n - 1))
        margin = t_factors(len(ordered))[n] * std / np.sqrt(n)
    spread = {"std": std, "min": low, "max": high, "ci_low": mean - margin, "ci_high": mean + margin}
    return {"mean": mean, "median": median, "n": n, **spread}


def _curves(group: str, axis: str, signals: Sequence[tuple[str, dict[str, list[Series]]]]) -> list[Curve]:
    curves = []
    for signal, aligned in align(dict(signals), MAX_POINTS):
        columns = _across_runs(aligned.values)
        columns |= {"min": np.fmin.reduce(aligned.lows), "max": np.fmax.reduce(aligned.highs)}
        curves.append(Curve(group, signal, axis, aligned.x, **columns))
    return curves


def aggregate(groups: Sequence[Group], x: str | None = None) -> list[Curve]:
    """Every signal of every group, unsmoothed. `x` is an axis or a column; by default, the commonest."""
    x = choose_axis(groups, x)
    curves = []
    with ThreadPoolExecutor(THREADS) as pool:
        for group in groups:
            signals = list(series_by_signal(group, x).items())
            size = len(signals) // THREADS + 1
            shares = [signals[start : start + size] for start in range(0, len(signals), size)]
            for share in pool.map(partial(_curves, group.name, x), shares):
                curves += share
    return curves


def final_score(group: str, signal: str, axis: str, runs: dict[str, list[Series]]) -> FinalScore:
    lasts = np.array([[np.mean([series.y[-1] for series in workers])] for workers in runs.values()])
    tails = [np.mean([s.y[-max(len(s.y) // 10, 1) :].mean() for s in workers]) for workers in runs.values()]
    ends = [max(float(series.x[-1]) for series in workers) for workers in runs.values()]
    columns = {name: values.item() for name, values in _across_runs(lasts).items()}
    values = tuple(lasts[:, 0].tolist())
    iqm, iqm_low, iqm_high = interquartile_mean(values)
    return FinalScore(
        group,
        signal,
        axis,
        tail_mean=float(np.mean(tails)),
        first_end=min(ends),
        last_end=max(ends),
        values=values,
        iqm=iqm,
        iqm_low=iqm_low,
        iqm_high=iqm_high,
        **columns,
    )


def final_scores(groups: Sequence[Group], x: str | None = None) -> list[FinalScore]:
    """How every signal of every group ended. Each run counts, however early it stopped."""
    x = choose_axis(groups, x)
    return [
        final_score(group.name, signal, x, runs)
        for group in groups
        for signal, runs in series_by_signal(group, x).items()
    ]
