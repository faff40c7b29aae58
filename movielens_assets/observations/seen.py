"""Finds the movies that states have already seen, which masks rule out.

An ordinary history is simply read. A long one, such as a bot's, is searched through an index that its log
builds once. So no answer costs more because one user's history is long.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from movielens_assets.common.arrays import Array, spans
from movielens_assets.observations.history import History

# At about this length, reading a history takes as long as searching it for a few hundred movies.
LONG_HISTORY = 4096


@dataclass(frozen=True, eq=False)
class SeenActions:
    """Answers which actions each state has seen. Row i has seen those of `log[start[i]:stop[i]]`."""

    log: History
    start: Array
    stop: Array
    action_count: int

    def cells(self) -> tuple[Array, Array]:
        """Return a row and an action for every step that each row knows, however many there are."""
        return self._cells(self.stop - self.start)

    def index(self) -> tuple[Array, Array] | Array:
        """Return an index that picks the seen actions from an array with a column for every action."""
        # A list of cells suits histories that are short, or that are a small part of a large catalogue.
        longest_listed = max(min(self.action_count, LONG_HISTORY), self.action_count // 8)
        if (self.stop - self.start).sum() <= len(self.stop) * longest_listed:
            return self.cells()
        return self.at(np.arange(self.action_count)[None])

    def among(self, actions: Array) -> Array:
        """Tell, for each row, which of these distinct actions it has seen."""
        # The extra last column takes the seen actions that weren't asked about.
        column_of_action = np.full(self.action_count, len(actions))
        column_of_action[actions] = np.arange(len(actions))
        is_seen = np.zeros((len(self.stop), len(actions) + 1), bool)
        rows, seen = self._cells(self._short_lengths)
        is_seen.ravel()[rows * is_seen.shape[1] + column_of_action[seen]] = True
        is_seen = is_seen[:, :-1]

        long_rows = np.flatnonzero(self._is_long)
        if len(long_rows):
            is_seen[long_rows] = self._search(actions[None], long_rows)
        return is_seen

    def at(self, actions: Array, rows: Array | slice = slice(None)) -> Array:
        """Tell whether rows have seen some actions.

        Args:
            actions: A row of actions for each of `rows`, or one row for them all.
            rows: The rows to ask about.
        """
        is_long = self._is_long[rows]
        if not is_long.any():
            return self._look_up(actions, rows)
        row_numbers = np.arange(len(self.stop))[rows]
        is_seen = np.empty((len(row_numbers), actions.shape[1]), bool)
        for chosen, answer in ((is_long, self._search), (~is_long, self._look_up)):
            is_seen[chosen] = answer(actions if len(actions) == 1 else actions[chosen], row_numbers[chosen])
        return is_seen

    @cached_property
    def _is_long(self) -> Array:
        is_long: Array = self.stop - self.start > LONG_HISTORY
        return is_long

    @cached_property
    def _short_lengths(self) -> Array:
        """Return the length of each row's history, or 0 if it is too long to read."""
        return np.where(self._is_long, 0, self.stop - self.start)

    def _cells(self, lengths: Array) -> tuple[Array, Array]:
        """Return a row and an action for each of the first `lengths` steps of each row."""
        return np.repeat(np.arange(len(lengths)), lengths), self.log.actions[spans(self.start, lengths)]

    def _look_up(self, actions: Array, rows: Array | slice) -> Array:
        """Answer `at` for rows whose histories are short enough to read."""
        user_of_row, column_of_action, steps_left = self._first_steps
        left_from_first = steps_left[user_of_row[rows, None], column_of_action[actions]]
        is_seen: Array = left_from_first > len(self.log) - self.stop[rows, None]
        return is_seen

    def _search(self, actions: Array, rows: Array) -> Array:
        """Answer `at` for rows of any length, through the log's index."""
        if len(actions) == 1:
            # The rows of one user ask the same question, so it is searched once.
            starts, user_of_row = np.unique(self.start[rows], return_inverse=True)
            first_steps = self.log.next_step_with(actions, starts[:, None])
            is_seen = np.empty((len(rows), actions.shape[1]), bool)
            for user, firsts in enumerate(first_steps):
                is_own = user_of_row == user
                is_seen[is_own] = firsts < self.stop[rows[is_own], None]
            return is_seen
        found: Array = self.log.next_step_with(actions, self.start[rows, None]) < self.stop[rows, None]
        return found

    @cached_property
    def _first_steps(self) -> tuple[Array, Array, Array]:
        """Tabulate where each user first took each action, reading the rows of one user only once.

        Returns:
            Each row's user, each action's column, and the table. A cell counts the steps from that first one
            to the end of the log, so that the zero of an untouched cell means never.
        """
        starts, user_of_row = np.unique(self.start, return_inverse=True)
        lengths = np.zeros(len(starts), np.int64)
        np.maximum.at(lengths, user_of_row, self._short_lengths)
        steps = spans(starts, lengths)
        actions = self.log.actions[steps]

        # Only the actions that occur get a column. All others share column 0.
        occurs = np.zeros(self.action_count, bool)
        occurs[actions] = True
        column_of_action = np.where(occurs, np.cumsum(occurs), 0)
        steps_left = np.zeros((len(starts), occurs.sum() + 1), np.int32)
        cells = np.repeat(np.arange(len(starts)) * steps_left.shape[1], lengths) + column_of_action[actions]
        np.maximum.at(steps_left.ravel(), cells, (len(self.log) - steps).astype(np.int32))
        return user_of_row, column_of_action, steps_left
