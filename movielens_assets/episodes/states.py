"""Says which earlier steps each stored state averages over.

Episodes lie one after another. Each has a *row* for the state before every step, and one for its final state.
Steps of one time, or of one slate, share a state, which is then worked out only once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array, spans


@dataclass(frozen=True)
class States:
    """Lists the distinct states of some episodes, and the one that each row has.

    Attributes:
        lengths: The steps of each episode.
        window: How many steps before a state its means cover, at most.
        rows: The row of each distinct state. It knows all the steps before that row.
        window_sizes: How many steps the means of each distinct state cover.
        of_row: Each row's position among the distinct states.
    """

    lengths: Array
    window: int
    rows: Array
    window_sizes: Array
    of_row: Array

    @classmethod
    def of(cls, lengths: Array, window: int, tied: Array, slate_starts: Array | None) -> Self:
        """Find the distinct states.

        Args:
            lengths: The steps of each episode.
            window: How many steps before a state its means cover, at most.
            tied: For each step, whether the step before it has the same time and is hidden from it.
            slate_starts: For each step, the first step of its request, if the log has requests.
        """
        row_counts = lengths + 1
        row_starts = np.cumsum(row_counts) - row_counts
        is_distinct = ~np.insert(tied, np.cumsum(lengths), False)
        rows = np.flatnonzero(is_distinct)
        of_row = np.cumsum(is_distinct, dtype=np.int32) - 1
        if slate_starts is not None:
            row_of_step = spans(row_starts, lengths)
            of_row[row_of_step] = of_row[row_of_step[slate_starts]]
        state_counts = np.add.reduceat(is_distinct, row_starts, dtype=np.intp)
        window_sizes = np.minimum(rows - np.repeat(row_starts, state_counts), window)
        return cls(lengths, window, rows, window_sizes, of_row)

    @property
    def longest_window(self) -> int:
        """Return the most steps that any state's means cover."""
        return min(self.window, int(self.lengths.max()))

    def after_each_step(self, per_step: Array, first: float) -> Array:
        """Give each row the value of the step before it. An episode's first row gets `first`."""
        return np.insert(per_step, np.cumsum(self.lengths) - self.lengths, first)

    def means(self, numbers: Array) -> Array:
        """Average the steps' numbers over each distinct state's window, ignoring NaN, or else give NaN."""
        per_row = self.after_each_step(numbers, np.nan)
        is_known = ~np.isnan(per_row)
        running_counts = np.cumsum(is_known, dtype=np.int32)
        counts = running_counts.take(self.rows) - running_counts.take(self.rows - self.window_sizes)
        sums = self._window_sums(np.where(is_known, per_row, 0).astype(np.float64)).take(self.rows)
        means = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
        return np.asarray(means, np.float32)

    def _window_sums(self, values: Array) -> Array:
        """Sum each row's value with those before it, as far as the window and the episode reach.

        A difference of running sums would carry the rounding errors of other users' values. So the window is
        put together from spans of 1, 2, 4 and more rows, each of which is the sum of two of the size before.
        """
        place = spans(np.zeros_like(self.lengths), self.lengths + 1)

        def add_earlier(totals: Array, addends: Array, distance: int) -> None:
            if distance <= self.longest_window:
                totals[distance:] += addends[: len(addends) - distance] * (place[distance:] >= distance)

        sums = np.zeros_like(values)
        covered = 0
        for power in range(self.window.bit_length()):
            if power:
                add_earlier(values, values, 1 << (power - 1))
            if self.window >> power & 1:
                add_earlier(sums, values, covered)
                covered += 1 << power
        return sums
