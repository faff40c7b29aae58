"""Holds episodes as flat arrays, from which the state before any step can be cut."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.episodes.times import first_of_time
from movielens_assets.observations.history import History


@dataclass(frozen=True, eq=False)
class Steps(History):
    """Holds the whole histories of some users. `StateSpace.steps` makes it from rows of episodes.

    Attributes:
        timestamps: Each step's Unix second.
        propensities: The chance with which each step's movie was offered, if the log says.
        user: Each step's row of `user_ids` and `profiles`.
        user_start: For each step, the index of its user's first step.
        episode_start: For each step, the index of its episode's first step.
        user_ids: Each user's id.
        profiles: Each user's codes.
        rows: The indices of the steps that belong to the episodes. In a holdout those are the later steps,
            and the others are only history. In a snapshot they are all the steps.
    """

    timestamps: Array
    propensities: Array | None
    user: Array
    user_start: Array
    episode_start: Array
    user_ids: Array
    profiles: Array
    rows: Array

    @cached_property
    def known(self) -> Array:
        """Return, for each step, the index at which the steps that its state knows end.

        That is its own index or, if steps of one time are hidden from each other, that of the first of them.
        """
        return first_of_time(self.tied)

    def returns_to_go(self, gamma: float) -> Array:
        """Return each step's discounted return, up to the end of its episode."""
        return discounted_sums(self.rewards, self.episode_start, gamma)


def discounted_sums(rewards: Array, episodes: Array, gamma: float) -> Array:
    """Compute G[t] = r[t] + gamma * G[t + 1] within each episode.

    Args:
        rewards: Each step's reward.
        episodes: A number for each step that is equal within an episode, and differs between episodes.
        gamma: The discount.
    """
    returns = rewards.astype(np.float64)
    # Each pass doubles the number of rewards that a sum holds, so no Python loop goes over the steps.
    reach = 1
    while True:
        in_same_episode = episodes[reach:] == episodes[:-reach]
        if not in_same_episode.any():
            return returns.astype(np.float32)
        returns[:-reach] += gamma**reach * returns[reach:] * in_same_episode
        reach *= 2


def last_of_each(starts: Array) -> Array:
    """Return the index of each user's or episode's last step, given `user_start` or `episode_start`."""
    return np.flatnonzero(np.diff(starts, append=-1))


def number_users(user_ids: Array) -> Array:
    """Number the users of some episodes from 0. A user's episodes must be adjacent."""
    return np.cumsum(np.append(False, user_ids[1:] != user_ids[:-1]), dtype=np.int32)
