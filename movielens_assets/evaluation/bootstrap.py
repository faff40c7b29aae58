"""Intervals from a bootstrap over users, who are independent of each other as their steps are not."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array

DRAWS = 1000
_MOST_GROUPS = 5000
_SURELY_DRAWN = 15  # a resample lacks all of this many users once in three million


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure, and what it comes to in each resample of the users. NaN where it has nothing to average."""

    value: float
    draws: Array
    std: float | None = None  # over a policy's seeds

    @property
    def interval(self) -> tuple[float, float]:
        """The middle 95% of the resamples."""
        draws = self.draws[~np.isnan(self.draws)]
        low, high = np.percentile(draws, [2.5, 97.5]).tolist() if len(draws) else (np.nan, np.nan)
        # Rounding, or a handful of users, must not leave the figure outside its own interval.
        return min(low, self.value), max(high, self.value)

    def __sub__(self, other: Self) -> "Estimate":
        """The paired difference: both sides are of the same resamples."""
        return Estimate(self.value - other.value, self.draws - other.draws)

    @classmethod
    def undefined(cls) -> Self:
        return cls(np.nan, np.full(DRAWS, np.nan))

    @classmethod
    def over_seeds(cls, seeds: Sequence[Self]) -> Self:
        values = [seed.value for seed in seeds]
        std = float(np.std(values, ddof=1)) if len(seeds) > 1 else None
        return cls(statistics.fmean(values), np.mean([seed.draws for seed in seeds], axis=0), std)


class Bootstrap:
    """Seeded resamples of users 0 to `users` - 1, the same for every policy and metric.

    Past 5,000 users they are dealt into that many groups, which are resampled in their place.
    """

    def __init__(self, users: int) -> None:
        from scipy import sparse

        random, groups = np.random.default_rng(0), min(users, _MOST_GROUPS)
        self._group_of_user = random.permutation(users) % groups
        self._members = sparse.csr_array((np.ones(users), (self._group_of_user, np.arange(users))))
        drawn = random.integers(groups, size=(DRAWS, groups)) * DRAWS + np.arange(DRAWS)[:, None]
        times = np.bincount(drawn.ravel(), minlength=groups * DRAWS)
        self._times_drawn = times.reshape(groups, DRAWS).astype(np.float32)

    def ratios(self, numerators: Array, denominators: Array) -> list[Estimate]:
        """For each column, the ratio of two sums over users. Both have a row for each user."""
        denominators = np.broadcast_to(denominators, numerators.shape)
        above, below = ((self._members @ sums).T @ self._times_drawn for sums in (numerators, denominators))
        with np.errstate(invalid="ignore", divide="ignore"):
            values = numerators.sum(axis=0) / denominators.sum(axis=0)
            return list(map(Estimate, values.tolist(), above / below))

    def share_reached(self, users: Array, items: Array, item_count: int) -> Estimate:
        """The share of `item_count` items that the (user, item) pairs name.

        A resample only ever loses items, so the resamples are shifted to centre on the figure.
        """
        from scipy import sparse

        groups = len(self._times_drawn)
        pairs = (np.ones(len(users), bool), (items, self._group_of_user[users]))
        reached = sparse.csr_array(pairs, shape=(items.max(initial=0) + 1, groups))
        reach = np.diff(reached.indptr)
        rare = reached[np.flatnonzero((reach > 0) & (reach < _SURELY_DRAWN))].astype(np.float32)
        kept = np.zeros(DRAWS)
        for first in range(0, rare.shape[0], _MOST_GROUPS):
            kept += (rare[first : first + _MOST_GROUPS] @ self._times_drawn > 0).sum(axis=0)
        value = np.count_nonzero(reach) / item_count
        return Estimate(float(value), np.clip(value + (kept - kept.mean()) / item_count, 0, 1))
