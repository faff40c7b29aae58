"""Makes intervals by a bootstrap over users, because one user's steps are not independent."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array

DRAWS = 1000
# With fewer users, a 95% interval covers under 90% of the time. benchmarks/intervals.py measures that.
FEWEST_USERS = 50
_MOST_GROUPS = 5000
_SURELY_DRAWN = 15  # A resample lacks all of this many users once in three million times.


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate is a figure together with its value in each resample of the users.

    Attributes:
        value: The figure, or NaN if there is nothing to average.
        draws: Its value in each resample. All are NaN if the users are too few for an interval.
        std: Its standard deviation over a policy's seeds, if there are several.
    """

    value: float
    draws: Array
    std: float | None = None

    @property
    def has_interval(self) -> bool:
        """Tell whether enough users stand behind the figure for it to have an interval."""
        return not np.isnan(self.draws).all()

    @property
    def interval(self) -> tuple[float, float]:
        """Return the ends of the middle 95% of the resamples, or NaN twice if there is no interval."""
        if not self.has_interval:
            return np.nan, np.nan
        low, high = np.percentile(self.draws[~np.isnan(self.draws)], [2.5, 97.5]).tolist()
        # Rounding must not leave the figure outside its own interval.
        return min(low, self.value), max(high, self.value)

    def __sub__(self, other: Self) -> "Estimate":
        """Return the paired difference, in which both sides come from the same resamples."""
        return Estimate(self.value - other.value, self.draws - other.draws)

    @classmethod
    def without_interval(cls, value: float) -> Self:
        """Make an estimate that is only a figure."""
        return cls(value, np.full(DRAWS, np.nan))

    @classmethod
    def over_seeds(cls, seeds: Sequence[Self]) -> Self:
        """Average the estimates of one policy's seeds."""
        values = [seed.value for seed in seeds]
        std = float(np.std(values, ddof=1)) if len(seeds) > 1 else None
        return cls(statistics.fmean(values), np.mean([seed.draws for seed in seeds], axis=0), std)


class Bootstrap:
    """A bootstrap holds seeded resamples of the users, which are the same for every policy and metric.

    Users are numbered from 0. Past 5,000 users, they are dealt into that many groups, which are resampled
    in their place.
    """

    def __init__(self, users: int) -> None:
        from scipy import sparse

        self.users = users
        random = np.random.default_rng(0)
        groups = min(users, _MOST_GROUPS)
        self._group_of_user = random.permutation(users) % groups
        self._members = sparse.csr_array((np.ones(users), (self._group_of_user, np.arange(users))))

        drawn_groups = random.integers(groups, size=(DRAWS, groups))
        cells = drawn_groups * DRAWS + np.arange(DRAWS)[:, None]
        times_drawn = np.bincount(cells.ravel(), minlength=groups * DRAWS)
        self._times_drawn = times_drawn.reshape(groups, DRAWS).astype(np.float32)

    def resampled_sums(self, values: Array) -> Array:
        """Sum each column over each resample. The values have a row for each user."""
        sums: Array = (self._members @ values).T @ self._times_drawn
        return sums

    def ratios(self, numerators: Array, denominators: Array) -> list[Estimate]:
        """Estimate sum(numerators) / sum(denominators) for each column. Both have a row for each user.

        A column has an interval only if enough users add to its denominator.
        """
        denominators = np.broadcast_to(denominators, numerators.shape)
        with np.errstate(invalid="ignore", divide="ignore"):
            values = numerators.sum(axis=0) / denominators.sum(axis=0)
            draws = self.resampled_sums(numerators) / self.resampled_sums(denominators)
        draws[np.count_nonzero(denominators, axis=0) < FEWEST_USERS] = np.nan
        return list(map(Estimate, values.tolist(), draws))

    def share_reached(self, users: Array, items: Array, item_count: int) -> Estimate:
        """Estimate the share of `item_count` items that the (user, item) pairs name.

        A resample can only lose items, so the resamples are shifted to centre on the figure.
        """
        from scipy import sparse

        pairs = (np.ones(len(users), bool), (items, self._group_of_user[users]))
        reached = sparse.csr_array(pairs, shape=(items.max(initial=0) + 1, len(self._times_drawn)))
        groups_of_item = np.diff(reached.indptr)
        value = float(np.count_nonzero(groups_of_item) / item_count)
        if np.count_nonzero(np.bincount(users)) < FEWEST_USERS:
            return Estimate.without_interval(value)

        is_rare = (groups_of_item > 0) & (groups_of_item < _SURELY_DRAWN)
        rare = reached[np.flatnonzero(is_rare)].astype(np.float32)
        kept = np.zeros(DRAWS)
        for first in range(0, rare.shape[0], _MOST_GROUPS):
            kept += (rare[first : first + _MOST_GROUPS] @ self._times_drawn > 0).sum(axis=0)
        return Estimate(value, np.clip(value + (kept - kept.mean()) / item_count, 0, 1))
