"""A time window: the span of time that a reader shows of its users' histories."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, list_lengths, list_values, one_array, spans, to_arrow


@dataclass(frozen=True)
class TimeWindow:
    """A window shows the steps from `start` on, in Unix seconds. Earlier steps only shape its states.

    A snapshot's window starts at 0. A holdout's starts where its snapshot ends.
    """

    start: int = 0

    def cut(self, histories: pa.Table) -> pa.Table:
        """Keep the part of each episode that lies in the window, and drop episodes that have none."""
        if self.start == 0 or len(histories) == 0:
            return histories
        lengths = list_lengths(histories["timestamps"])
        is_inside = list_values(histories["timestamps"]) >= self.start
        kept = np.add.reduceat(is_inside, np.cumsum(lengths) - lengths, dtype=np.int64)
        rows = np.flatnonzero(kept)
        skipped = (lengths - kept)[rows]

        columns = []
        for column in map(one_array, histories.columns):
            if pa.types.is_list(column.type):
                columns.append(_without_first_items(column, rows, skipped))
            else:
                columns.append(column.take(to_arrow(rows)))
        return pa.Table.from_arrays(columns, schema=histories.schema)


def _without_first_items(lists: pa.ListArray, rows: Array, skipped: Array) -> pa.ListArray:
    """Take these rows of a column of lists, each without so many of its first items."""
    edges = np.from_dlpack(lists.offsets).astype(np.int64)
    starts = edges[rows] + skipped
    lengths = edges[rows + 1] - starts
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    items = lists.values.take(to_arrow(spans(starts, lengths)))
    return pa.ListArray.from_arrays(to_arrow(offsets), items, type=lists.type)
