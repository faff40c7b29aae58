"""Finds single episodes in parts, which can only be decoded whole. It keeps the latest ones decoded."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, to_numpy
from movielens_assets.common.threads import map_in_threads
from movielens_assets.episodes.histories import Parts

_MOST_DECODED_BYTES = 1 << 30


class RandomAccess:
    """Gives episodes by their position or their id, each as a table of one row.

    Args:
        parts: The episodes.
        columns: The columns to give.
        most_bytes: How much of the decoded parts to keep. The latest one is always kept.
    """

    def __init__(self, parts: Parts, columns: list[str], most_bytes: int = _MOST_DECODED_BYTES) -> None:
        self._parts = parts
        self._columns = columns
        self._most_bytes = most_bytes
        self._decoded: dict[int, pa.Table] = {}

    def __getstate__(self) -> dict[str, object]:
        # A DataLoader sends the dataset to each of its workers.
        return self.__dict__ | {"_decoded": {}}

    def at(self, position: int) -> pa.Table:
        """Return the episode at this position, counted from 0 over all parts."""
        number = int(np.searchsorted(self._part_ends, position, side="right"))
        table = self._part(number)
        return table.slice(position - (self._part_ends[number] - len(table)), 1)

    def find(self, user_key: int, episode_id: int) -> pa.Table | None:
        """Return this episode of this user, or None if there is none."""
        for number in self._parts.that_may_hold(user_key):
            table = self._part(number)
            rows = np.flatnonzero(to_numpy(table["episode_id"]) == episode_id)
            if len(rows):
                return table.slice(rows[0], 1)
        return None

    @cached_property
    def _part_ends(self) -> Array:
        numbers = range(len(self._parts))
        # Only the number of rows is needed, and this is the smallest column.
        tables = map_in_threads(lambda number: self._parts.read(number, ["terminated"]), numbers)
        return np.cumsum([len(table) for table in tables])

    def _part(self, number: int) -> pa.Table:
        decoded = self._decoded
        if number not in decoded:
            decoded[number] = self._parts.read(number, self._columns)
            while len(decoded) > 1 and sum(table.nbytes for table in decoded.values()) > self._most_bytes:
                del decoded[next(iter(decoded))]
        return decoded[number]
