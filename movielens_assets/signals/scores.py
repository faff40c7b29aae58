"""This module computes the final scores, which are statistics of the last value of each run in a group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from movielens_assets.signals.axes import choose_axis
from movielens_assets.signals.bootstrap import interquartile_mean
from movielens_assets.signals.divergence import find_divergence
from movielens_assets.signals.model import Group
from movielens_assets.signals.series import Series, SeriesByRun, series_by_signal
from movielens_assets.signals.statistics import statistics_over_runs


@dataclass(frozen=True)
class FinalScore:
    """A final score describes the last values of one signal in the runs of one group.

    Runs that diverged are counted in `diverged`, and in nothing else. If all did, the statistics are NaN.

    Attributes:
        group: The group's name.
        signal: The signal's name.
        axis: The name of the x axis.
        mean: The mean of the last values.
        std: Their sample standard deviation, which is NaN for one run.
        min: The lowest of them.
        max: The highest of them.
        n: Their number.
        median: Their median.
        ci_low: The low end of the mean's 95% interval by Student's t, which is NaN for one run.
        ci_high: The high end of that interval.
        tail_mean: The mean over the last tenth of each run's points, which is steadier than the last one.
        first_end: The x at which the shortest run ended.
        last_end: The x at which the longest run ended.
        iqm: The interquartile mean of the last values, by which groups are ranked.
        iqm_low: The low end of its 95% bootstrap interval, which is NaN for one run.
        iqm_high: The high end of that interval.
        values: The last value of each run.
        diverged: The number of runs in which this signal or a loss ends in NaN or infinity.

    Example:
        >>> score = final_scores(groups)[0]
        >>> score.n, score.iqm, score.values
        (4, 2.5, (1.0, 2.0, 3.0, 4.0))
    """

    group: str
    signal: str
    axis: str
    mean: float = math.nan
    std: float = math.nan
    min: float = math.nan
    max: float = math.nan
    n: int = 0
    median: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    tail_mean: float = math.nan
    first_end: float = math.nan
    last_end: float = math.nan
    iqm: float = math.nan
    iqm_low: float = math.nan
    iqm_high: float = math.nan
    values: tuple[float, ...] = ()
    diverged: int = 0

    @property
    def mostly_diverged(self) -> bool:
        """Whether more runs diverged than the worst quarter, which the interquartile mean disregards."""
        return self.diverged > (self.n + self.diverged) // 4


def _tail_mean(series: Series) -> float:
    """Return the mean of the last tenth of a series' points."""
    count = max(len(series.y) // 10, 1)
    return float(series.y[-count:].mean())


def _score_runs(group: str, signal: str, axis: str, runs: list[list[Series]], diverged: int) -> FinalScore:
    """Compute a final score from the runs that didn't diverge, each given as its workers' series."""
    if not runs:
        return FinalScore(group, signal, axis, diverged=diverged)
    last_values, tail_means, ends = [], [], []
    for workers in runs:
        last_values.append(float(np.mean([series.y[-1] for series in workers])))
        tail_means.append(np.mean([_tail_mean(series) for series in workers]))
        ends.append(max(float(series.x[-1]) for series in workers))
    statistics = statistics_over_runs(np.array(last_values)[:, None])
    iqm = interquartile_mean(last_values)
    return FinalScore(
        group,
        signal,
        axis,
        tail_mean=float(np.mean(tail_means)),
        first_end=min(ends),
        last_end=max(ends),
        iqm=iqm.value,
        iqm_low=iqm.low,
        iqm_high=iqm.high,
        values=tuple(last_values),
        diverged=diverged,
        **{name: column.item() for name, column in statistics.items()},
    )


def score_series(
    groups: Sequence[Group], series_by_group: Sequence[dict[str, SeriesByRun]], axis: str
) -> list[FinalScore]:
    """Compute the final scores of groups, given the result of `series_by_signal` for each of them."""
    all_signals = dict.fromkeys(signal for series in series_by_group for signal in series)
    scores = []
    for group, series in zip(groups, series_by_group, strict=True):
        divergences = {run.name: find_divergence(run, axis) for run in group.runs}
        for signal in [*series, *(signal for signal in all_signals if signal not in series)]:
            diverged = {run for run, divergence in divergences.items() if divergence.affects(signal)}
            # Runs can diverge before they log one number of a signal. Their group must still be ranked.
            all_diverged = bool(diverged) and len(diverged) == len(group.runs)
            if signal in series or all_diverged:
                finished = [workers for run, workers in series.get(signal, {}).items() if run not in diverged]
                scores.append(_score_runs(group.name, signal, axis, finished, len(diverged)))
    return scores


def final_scores(groups: Sequence[Group], x: str | None = None) -> list[FinalScore]:
    """Compute how every signal of every group ended. Each run counts, however early it stopped.

    Args:
        groups: The groups that `load_groups` returned.
        x: An axis, such as "steps" or "time", or a column. The default is the axis that most runs have.

    Raises:
        SignalsError: No log has that axis or column.

    Example:
        >>> for score in final_scores(groups):
        ...     print(score.group, score.signal, score.iqm, score.n)
    """
    axis = choose_axis(groups, x)
    return score_series(groups, [series_by_signal(group, axis) for group in groups], axis)
