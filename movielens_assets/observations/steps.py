"""Episodes as flat arrays, from which the history before any step can be cut."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.arrays import Array, list_lengths, list_values, spans, to_numpy
from movielens_assets.ratings.ordering import run_starts

_NO_STATE = -1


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

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        """From rows of episodes. A holdout's earlier ratings become steps that have no state."""
        lengths = list_lengths(table["actions"])
        earlier = carried = np.zeros_like(lengths)
        if "earlier_actions" in table.column_names:
            earlier, carried = list_lengths(table["earlier_actions"]), to_numpy(table["carried_steps"])
        totals = earlier + lengths
        starts = np.cumsum(totals) - totals
        own, before = spans(starts + earlier, lengths), spans(starts, earlier)

        def column(name: str) -> Array:
            values = list_values(table[name])
            if len(before) == 0:
                return values
            merged = np.empty(totals.sum(), values.dtype)
            merged[own], merged[before] = values, list_values(table[f"earlier_{name}"])
            return merged

        users = run_starts(to_numpy(table["user_id"]))
        state_row = np.full(totals.sum(), _NO_STATE)
        state_row[own] = np.arange(len(own)) + np.repeat(np.arange(len(table)), lengths)
        return cls(
            actions=column("actions"),
            rewards=column("rewards"),
            ratings=column("ratings"),
            user_start=np.repeat(starts[users], np.add.reduceat(totals, users)),
            episode_start=np.repeat(starts + earlier - carried, totals),
            state_row=state_row,
            states=list_values(table["obs"]).reshape(len(own) + len(table), -1),
        )

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def rows(self) -> Array:
        """The steps that have a state."""
        return np.flatnonzero(self.state_row != _NO_STATE)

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


def last_of_each(starts: Array) -> Array:
    """The index of each user's or episode's last step, given `user_start` or `episode_start`."""
    return np.flatnonzero(np.diff(starts, append=-1))
