"""This module computes robust statistics of a few runs' scores, with 95% percentile bootstrap intervals.

The page repeats `chance_of_exceeding` in `static/bootstrap.js`, because its reader can choose any baseline.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from movielens_assets.common.arrays import Array

RESAMPLES = 10_000
SEED = 0


class Estimate(NamedTuple):
    """An estimate is a statistic with the ends of its 95% interval, which are NaN for a single run."""

    value: float
    low: float
    high: float


NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan)


def bootstrap_settings() -> dict[str, Any]:
    """Return what the page needs to draw the same resamples: their number and the generator's first state."""
    state = np.random.PCG64(SEED).state["state"]
    return {"resamples": RESAMPLES, "state": str(state["state"]), "increment": str(state["inc"])}


@lru_cache(maxsize=4)
def _draw_counts(*sizes: int) -> list[Array]:
    """Return a matrix for each sample size, which says how often each resample draws each run."""
    random = np.random.Generator(np.random.PCG64(SEED))
    matrices = []
    for size in sizes:
        drawn_runs = random.integers(0, size, (RESAMPLES, size))
        cells = drawn_runs + size * np.arange(RESAMPLES)[:, None]
        counts = np.bincount(cells.ravel(), minlength=cells.size)
        matrices.append(counts.reshape(RESAMPLES, size).astype(float))
    return matrices


@lru_cache(maxsize=4)
def _interquartile_weights(size: int) -> Array:
    """Return the weight of each sorted run in the interquartile mean of each resample."""
    [counts] = _draw_counts(size)
    cut = size // 4
    kept_so_far = np.clip(counts.cumsum(axis=-1), cut, size - cut)
    weights: Array = np.diff(kept_so_far, prepend=cut) / (size - 2 * cut)
    return weights


def _with_interval(value: float, resampled: Array, fewest_runs: int) -> Estimate:
    """Add the middle 95% of the resampled statistics to a value."""
    if fewest_runs < 2:
        return Estimate(float(value), np.nan, np.nan)
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Estimate(float(value), float(low), float(high))


def interquartile_mean(scores: Sequence[float]) -> Estimate:
    """Estimate the mean of the scores without their lowest and highest quarter, rounded down."""
    ordered = np.sort(scores)
    size = len(ordered)
    cut = size // 4
    resampled = np.einsum("rn,n->r", _interquartile_weights(size), ordered)
    return _with_interval(ordered[cut : size - cut].mean(), resampled, size)


def chance_of_exceeding(scores: Sequence[float], others: Sequence[float]) -> Estimate:
    """Estimate the chance that one of `scores` is higher than one of `others`. A tie counts half."""
    rows, columns = np.sort(scores)[:, None], np.sort(others)
    wins = (rows > columns) + (rows == columns) / 2
    own_counts, other_counts = _draw_counts(*wins.shape)
    resampled = np.einsum("rm,rm->r", own_counts @ wins, other_counts) / wins.size
    return _with_interval(wins.mean(), resampled, min(wins.shape))
