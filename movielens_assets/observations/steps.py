"""Holds episodes as flat arrays, from which the state before any step can be cut."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.history import History

if TYPE_CHECKING:
    from movielens_assets.observations.fits import SnapshotFits


@dataclass(frozen=True, eq=False)
class Steps(History):
    """Holds the whole histories of some users. `StateSpace.steps` makes it from rows of episodes.

    Attributes:
        space: The fits whose tables `movies` and `user_rows` point into.
        timestamps: Each step's Unix second.
        times: Each step's time in nanoseconds.
        state_times: The time of each step's state, which in a slate is that of the slate's first step.
        known: For each step, the index at which the steps that its state knows end. That is its own index,
            unless steps just before it are hidden from it.
        begins_visit: Whether each step is the very first of a visit. `new_visit` marks all the steps that
            share its time or its slate.
        user_rows: Each step's row of the users table, as of its state's time.
        context: Each step's codes and numbers, in the order of `SnapshotFits.context_names`.
        propensities: The chance with which each step's movie was offered, if the log says.
        user: Each step's position in `user_ids`.
        user_start: For each step, the index of its user's first step.
        episode_start: For each step, the index of its episode's first step.
        user_ids: Each user's id.
        rows: The indices of the steps that belong to the episodes. In a holdout those are the later steps,
            and the others are only history. In a snapshot they are all the steps.
    """

    space: "SnapshotFits"
    timestamps: Array
    times: Array
    state_times: Array
    known: Array
    begins_visit: Array
    user_rows: Array
    context: Array
    propensities: Array | None
    user: Array
    user_start: Array
    episode_start: Array
    user_ids: Array
    rows: Array

    @cached_property
    def state_numbers(self) -> Array:
        """Number the steps' states in rising order. Adjacent steps with the same state share a number."""
        # The context is compared as bits, since an unknown number differs from itself.
        context = self.context.view(np.uint32)
        is_new = np.diff(self.known, prepend=-1) != 0
        is_new[1:] |= (context[1:] != context[:-1]).any(axis=1)
        numbers: Array = np.cumsum(is_new) - 1
        return numbers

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
