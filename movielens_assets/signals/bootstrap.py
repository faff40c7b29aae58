"""Robust statistics of a few runs' scores, each with a 95% percentile bootstrap interval."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from movielens_assets.common.arrays import Array

RESAMPLES = 10_000
SEED = 0


@lru_cache(maxsize=4)
def _draws(*sizes: int) -> list[Array]:
    """For each sample, how often each resample draws each of its runs."""
    random = np.random.default_rng(SEED)
    picks = [random.integers(0, n, (RESAMPLES, n)) + n * np.arange(RESAMPLES)[:, None] for n in sizes]
    return [np.bincount(p.ravel(), minlength=p.size).reshape(p.shape).astype(float) for p in picks]


def _middle_half(counts: Array) -> Array:
    """The weights of sorted runs, drawn `counts` times each, without the lowest and highest quarter."""
    n = counts.shape[-1]
    cut = n // 4
    weights: Array = np.diff(np.clip(counts.cumsum(axis=-1), cut, n - cut), prepend=cut) / (n - 2 * cut)
    return weights


@lru_cache(maxsize=4)
def _resampled_middle_half(n: int) -> Array:
    return _middle_half(_draws(n)[0])


def _interval(resampled: Array, fewest_runs: int) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975]) if fewest_runs > 1 else (np.nan, np.nan)
    return float(low), float(high)


def interquartile_mean(scores: Sequence[float]) -> tuple[float, float, float]:
    """The mean without the lowest and highest quarter of the scores, and the ends of its interval."""
    ordered, n = np.sort(scores), len(scores)
    resampled = np.einsum("rn,n->r", _resampled_middle_half(n), ordered)
    return float(ordered[n // 4 : n - n // 4].mean()), *_interval(resampled, n)


def chance_of_exceeding(scores: Sequence[float], others: Sequence[float]) -> tuple[float, float, float]:
    """The share of pairs in which `scores` has the higher run, a tie counting half, and its interval."""
    wins = (np.sign(np.subtract.outer(np.sort(scores), np.sort(others))) + 1) / 2
    own, theirs = _draws(*wins.shape)
    resampled = np.einsum("rm,rm->r", own @ wins, theirs) / wins.size
    return float(wins.mean()), *_interval(resampled, min(wins.shape))
