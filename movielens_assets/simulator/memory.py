"""What a simulated user goes by. Unlike a policy's state, it holds no refusal and hides no rating."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.steps import Steps, last_of_each

DEPTH = 200
AGES = np.arange(DEPTH)[::-1]  # how many ratings came after each column's
_ROWS_AT_ONCE = 1024
_HOUR, _DAY = 3600, 86_400


@dataclass(frozen=True, eq=False)
class Memory:
    """A row for each user."""

    actions: Array  # the last `DEPTH`, newest last, padded in front with zeros
    rewards: Array
    count: Array  # of ratings, ever
    position: Array  # of ratings in this visit
    habits: Array  # what earlier visits were like: see `LoggedVisits._habits`

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    @property
    def is_filled(self) -> Array:
        is_filled: Array = self.count[:, None] > AGES
        return is_filled

    @property
    def is_of_visit(self) -> Array:
        is_of_visit: Array = self.position[:, None] > AGES
        return is_of_visit

    def then(self, actions: Array, rewards: Array, taken: Array) -> Self:
        def shifted(window: Array, newest: Array) -> Array:
            moved = np.column_stack([window[:, 1:], newest.astype(window.dtype)])
            return np.where(taken[:, None], moved, window)

        return replace(
            self,
            actions=shifted(self.actions, actions),
            rewards=shifted(self.rewards, rewards),
            count=self.count + taken,
            position=self.position + taken,
        )


class LoggedVisits:
    """Whole histories cut into visits, and what their users remembered at each step."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        is_first = steps.user_start == np.arange(len(steps))
        # Every step with a visit's first time is `new_visit`.
        begins = is_first | (steps.new_visit & (np.diff(steps.timestamps, prepend=0) != 0))
        self.firsts, self.of_step = np.flatnonzero(begins), np.cumsum(begins) - 1
        self.lengths = np.diff(self.firsts, append=len(steps))
        self.is_last = np.append(begins[1:], True)
        self.positions = np.arange(len(steps)) - self.firsts[self.of_step]
        self.user_lasts = last_of_each(steps.user_start)
        self.visits_of_user = np.bincount(steps.user[self.firsts])
        self._log_length_sums = np.append(0, np.cumsum(np.log(self.lengths)))

    def before(self, rows: Array) -> Memory:
        visits = self.of_step[rows]
        habits = self._habits(self.steps.user_start[rows], visits, self.steps.timestamps[self.firsts[visits]])
        return self._memory(self.steps.user_start[rows], rows, self.positions[rows], habits)

    def in_runs(self, rows: Array) -> Iterator[tuple[Array, Memory]]:
        """`before`, for a few rows at a time."""
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            run = rows[first : first + _ROWS_AT_ONCE]
            yield run, self.before(run)

    def after_each(self, rows: Array) -> Iterator[Memory]:
        """The same runs, each just after its steps."""
        for run, memory in self.in_runs(rows):
            yield memory.then(self.steps.actions[run], self.steps.rewards[run], np.ones(len(run), bool))

    def returning(self, users: Array, time: int) -> Memory:
        """These users, back at that time after their last step."""
        lasts = self.user_lasts[users]
        starts = self.steps.user_start[lasts]
        habits = self._habits(starts, self.of_step[lasts] + 1, np.full(len(users), time))
        return self._memory(starts, lasts + 1, np.zeros(len(users), np.int64), habits)

    def _memory(self, starts: Array, stops: Array, positions: Array, habits: Array) -> Memory:
        index, is_filled = stops[:, None] - 1 - AGES, (stops - starts)[:, None] > AGES
        actions, rewards = (
            column.take(index, mode="clip") * is_filled for column in (self.steps.actions, self.steps.rewards)
        )
        return Memory(actions, rewards, stops - starts, positions, habits)

    def _habits(self, starts: Array, visits: Array, times: Array) -> Array:
        """Zeros in a first visit. In a later one 1, and logarithms: of the number of earlier visits, of the
        last one's length and their typical length, of the hours since the last and the days since the first.
        """
        first, stamps = self.of_step[starts], self.steps.timestamps
        earlier, last = np.maximum(visits - first, 1), np.maximum(visits - 1, first)
        columns = [
            np.ones(len(starts)),
            np.log(earlier),
            np.log(self.lengths[last]),
            (self._log_length_sums[visits] - self._log_length_sums[first]) / earlier,
            np.log1p(np.maximum(times - stamps[self.firsts[last] + self.lengths[last] - 1], 0) / _HOUR),
            np.log1p((times - stamps[starts]) / _DAY),
        ]
        habits: Array = np.column_stack(columns).astype(np.float32) * (visits > first)[:, None]
        return habits


def weighted_means(values: Array, weights: Array, prior: float) -> Array:
    """Of each row, shrunk towards 0 as if by more values of that total weight."""
    means: Array = (values * weights).sum(axis=1) / (weights.sum(axis=1) + prior)
    return means
