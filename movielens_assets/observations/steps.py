"""Episodes as flat arrays, from which the history before any step can be cut."""

from dataclasses import dataclass

import numpy as np

from movielens_assets.arrays import Array


@dataclass(frozen=True)
class Steps:
    """Each array but `states` has an entry for each step. A user's steps are adjacent and in time order."""

    actions: Array
    rewards: Array
    ratings: Array
    user_start: Array  # the index of the user's first step
    episode_start: Array  # the index of the episode's first step
    state_row: Array  # the row of `states` before the step; the next row is the state after it
    states: Array  # the stored `obs` rows

    def __len__(self) -> int:
        return len(self.actions)

    def recent(self, values: Array, rows: Array, length: int, *, after: bool = False) -> Array:
        """The episode's last `length` values before (or after) each step, newest last, padded with zeros."""
        index = rows[:, None] + np.arange(after - length, after)
        return np.where(index >= self.episode_start[rows, None], values[np.maximum(index, 0)], 0)

    def rated_before(self, rows: Array, action_count: int) -> Array:
        """For each step and action, whether the user had taken it already, in any episode."""
        starts = self.user_start[rows]
        lengths = rows - starts
        rated = np.zeros((len(rows), action_count), bool)
        if lengths.sum() <= rated.size:
            cells = np.repeat(np.arange(len(rows)) * action_count, lengths)
            rated.ravel()[cells + self.actions[spans(starts, lengths)]] = True
            return rated
        # Histories longer than the catalogue: read each user's once, for the first time of each action.
        users, user_of_row = np.unique(starts, return_inverse=True)
        longest = np.zeros(len(users), np.int64)
        np.maximum.at(longest, user_of_row, lengths)
        earlier = spans(users, longest)
        first = np.full((len(users), action_count), len(self))
        np.minimum.at(first, (np.repeat(np.arange(len(users)), longest), self.actions[earlier]), earlier)
        before: Array = first[user_of_row] < rows[:, None]
        return before

    def returns_to_go(self, gamma: float) -> Array:
        """The discounted sum of each step's reward and those after it in its episode."""
        returns = self.rewards.astype(np.float64)
        reach = 1
        # Each pass doubles the number of rewards that a sum holds.
        while (same := self.episode_start[reach:] == self.episode_start[:-reach]).any():
            returns[:-reach] += gamma**reach * returns[reach:] * same
            reach *= 2
        return returns.astype(np.float32)


def spans(starts: Array, lengths: Array) -> Array:
    """The ranges `start .. start + length`, end to end."""
    indices: Array = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return indices


def last_of_each(starts: Array) -> Array:
    """The index of each user's or episode's last step, given `user_start` or `episode_start`."""
    return np.flatnonzero(np.diff(starts, append=-1))
