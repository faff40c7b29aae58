"""Looks up the movie of each action as of a time: its features, and whether it is available."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array, spans
from movielens_assets.common.ids import Id, id_keys
from movielens_assets.encoders import FeatureTable

# A state that is asked for a recommendation has this time, which comes after every row of the snapshot.
NOW = np.iinfo(np.int64).max


class Catalogue:
    """Finds the row of the movies table that holds for an action at a time.

    A dated table says when each movie was available. An undated table only says so of today, so it rules out
    movies at the time `NOW` and at no other.

    Args:
        table: The encoded movies.
        movie_ids: The id of each action, from action 1 on.

    Attributes:
        table: The encoded movies.
        latest_rows: Each action's last row of the table. Action 0 has row 0, in which all is unknown.
        has_unavailable: Whether any movie is ever unavailable.
    """

    def __init__(self, table: FeatureTable, movie_ids: Sequence[Id]) -> None:
        self.table = table
        self._keys = np.append(0, id_keys(movie_ids))
        self.latest_rows = np.append(0, table.rows(self._keys[1:])).astype(np.int32)
        self._is_available = np.ones(len(table.numbers), bool) if table.available is None else table.available
        self.has_unavailable = not self._is_available.all()

    def rows(self, actions: Array, times: Array) -> Array:
        """Return each action's row at each time. The times are broadcast in only if the table is dated."""
        if not self.table.is_dated:
            return self.latest_rows.take(actions)
        rows: Array = self.table.rows(self._keys[actions], times) * (actions > 0)
        return rows

    def all_rows(self, times: Array) -> tuple[Array, Array]:
        """Look up every action at these times, which is much quicker than `rows` for the same result.

        Returns:
            A matrix of the table's rows, with a column for each action. And for each time, its row of that
            matrix. Times at which the catalogue is the same share a row.
        """
        if self.table.starts is None or len(times) == 0:
            return self.latest_rows[None], np.zeros(len(times), np.intp)
        changed_rows, changed_actions, change_times = self._changes
        changes_made = np.searchsorted(change_times, times, side="right")
        stages, stage_of_time = np.unique(changes_made, return_inverse=True)

        rows = np.zeros((len(stages), len(self._keys)), np.int32)
        rows[0] = self.rows(np.arange(len(self._keys)), times.min())
        # A movie's later rows have higher numbers, so a running maximum carries each change forward.
        changes = np.arange(stages[0], stages[-1])
        cells = (np.searchsorted(stages, changes, side="right"), changed_actions[changes])
        np.maximum.at(rows, cells, changed_rows[changes])
        return np.maximum.accumulate(rows, axis=0, out=rows), stage_of_time

    def is_available(self, actions: Array, times: Array) -> Array:
        """Tell whether each action is available at each time. The two are broadcast together."""
        is_available: Array = self._is_available[self.rows(actions, times)]
        return is_available if self.table.is_dated else is_available | (times != NOW)

    def unavailable_index(self, times: Array) -> Any:
        """Return an index that picks the unavailable cells from an array of times by actions."""
        rows, row_of_time = self.all_rows(times)
        is_unavailable = ~self._is_available[rows]
        if not self.table.is_dated:
            return np.ix_(times == NOW, is_unavailable[0])
        return is_unavailable[row_of_time]

    def rows_with_actions(self) -> tuple[Array, Array]:
        """List all the rows of the table whose movie has an action, and the action of each."""
        actions = np.flatnonzero(self.latest_rows)
        lasts = self.latest_rows[actions]
        firsts = self.table.edges[np.searchsorted(self.table.edges, lasts, side="right") - 1]
        counts = lasts + 1 - firsts
        return spans(firsts, counts).astype(np.int32), np.repeat(actions, counts)

    @cached_property
    def _changes(self) -> tuple[Array, Array, Array]:
        """Return a dated table's `rows_with_actions` in order of time, with the time at which each starts."""
        assert self.table.starts is not None
        rows, actions = self.rows_with_actions()
        order = np.argsort(self.table.starts[rows], kind="stable")
        return rows[order], actions[order], self.table.starts[rows[order]]
