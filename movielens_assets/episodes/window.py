"""Cuts stored episodes to a time window, which is the span of time that a reader shows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import (
    Array,
    list_lengths,
    one_array,
    spans,
    to_arrow,
    to_numpy,
)
from movielens_assets.episodes.times import step_times

TIME_COLUMNS = ["timestamps", "nanoseconds"]


@dataclass(frozen=True)
class FinalState:
    """Rewrites an episode's final state where a window cuts the episode short, so that nothing later leaks.

    The stored state after the last kept step is that of the next step, so it knows that step's user features
    and context. Those are replaced, and only its means over earlier movies are kept.

    Attributes:
        user_columns: How many columns at the start are user features. They are taken from the last step.
        unknown_context: The value that stands for unknown in each of the context's columns, at the end.
    """

    user_columns: int = 0
    unknown_context: tuple[float, ...] = ()

    def overwrite(self, states: Array, finals: Array) -> None:
        """Turn these rows of `states` into final states."""
        states[finals, : self.user_columns] = states[finals - 1, : self.user_columns]
        states[finals, states.shape[1] - len(self.unknown_context) :] = self.unknown_context


@dataclass(frozen=True)
class TimeWindow:
    """A window shows the steps from `start` up to, but not including, `end`. Both are in nanoseconds.

    A holdout is a window with a start, and the steps before it only shape its states. An earlier snapshot is
    a window with an end, and shows nothing of what came later.
    """

    start: int = 0
    end: int | None = None
    final_state: FinalState = FinalState()

    @property
    def is_whole(self) -> bool:
        """Tell whether the window shows every step."""
        return self.start == 0 and self.end is None

    def columns_for(self, wanted: list[str]) -> list[str]:
        """List the columns that `cut` needs in order to give the wanted ones."""
        return wanted if self.is_whole else list(dict.fromkeys([*wanted, *TIME_COLUMNS]))

    def contains(self, episodes: pa.Table) -> Array:
        """Tell for every step of these episodes whether it lies in the window."""
        times = step_times(episodes)
        return times >= self.start if self.end is None else (times >= self.start) & (times < self.end)

    def cut(self, histories: pa.Table) -> pa.Table:
        """Keep the part of each episode that lies in the window, and drop episodes that have none."""
        if self.is_whole or len(histories) == 0:
            return histories
        lengths = list_lengths(histories["timestamps"])
        is_inside = self.contains(histories)
        if is_inside.all():
            return histories
        firsts = np.cumsum(lengths) - lengths
        kept = np.add.reduceat(is_inside, firsts, dtype=np.int64)
        rows = np.flatnonzero(kept)
        kept = kept[rows]
        steps = np.flatnonzero(is_inside)

        columns = []
        for name, column in zip(histories.column_names, map(one_array, histories.columns), strict=True):
            if name == "obs":
                # Each earlier episode has one more state than steps.
                first_states = steps[np.cumsum(kept) - kept] + rows
                columns.append(self._cut_states(column, first_states, kept + 1))
            elif pa.types.is_list(column.type):
                columns.append(lists_like(column.type, column.flatten().take(to_arrow(steps)), kept))
            else:
                columns.append(column.take(to_arrow(rows)))
        return pa.Table.from_arrays(columns, schema=histories.schema)

    def _cut_states(self, obs: pa.Array, firsts: Array, counts: Array) -> pa.Array:
        stored = obs.flatten()
        # NumPy copies whole rows, which is several times quicker than Arrow's `take` of nested lists.
        states = to_numpy(stored.flatten()).reshape(len(stored), -1).take(spans(firsts, counts), axis=0)
        if self.end is not None:
            self.final_state.overwrite(states, np.cumsum(counts) - 1)
        rows = lists_like(stored.type, to_arrow(states.ravel()), np.full(len(states), states.shape[1]))
        return lists_like(obs.type, rows, counts)


def lists_like(list_type: pa.DataType, items: pa.Array, lengths: Array) -> pa.Array:
    """Group items into lists of these lengths, with exactly this Arrow type."""
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(to_arrow(offsets), items, type=list_type)
