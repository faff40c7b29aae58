"""Episodes as flat arrays, from which the state before any step can be cut."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.episodes.times import first_of_time
from movielens_assets.observations.history import History


@dataclass(frozen=True, eq=False)
class Steps(History):
    """Some users' whole histories. `StateSpace.steps` makes them from rows of episodes."""

    timestamps: Array
    propensities: Array | None
    user: Array  # each step's row of `user_ids` and `profiles`
    user_start: Array  # the index of the user's first step
    episode_start: Array  # the index of the episode's first step
    user_ids: Array
    profiles: Array
    rows: Array  # the steps that count: in a holdout the later ones, and otherwise all

    @cached_property
    def known(self) -> Array:
        """Each step knows its user's steps before this index: its own, or the first of its hidden time."""
        return first_of_time(self.tied)

    def returns_to_go(self, gamma: float) -> Array:
        return discounted_sums(self.rewards, self.episode_start, gamma)


def discounted_sums(rewards: Array, episodes: Array, gamma: float) -> Array:
    """The discounted sum of each step's reward and those after it in its episode."""
    returns = rewards.astype(np.float64)
    reach = 1
    # Each pass doubles the number of rewards that a sum holds.
    while (same := episodes[reach:] == episodes[:-reach]).any():
        returns[:-reach] += gamma**reach * returns[reach:] * same
        reach *= 2
    return returns.astype(np.float32)


def last_of_each(starts: Array) -> Array:
    """The index of each user's or episode's last step, given `user_start` or `episode_start`."""
    return np.flatnonzero(np.diff(starts, append=-1))
