"""This module finds the runs that diverged, which are those that end in NaN or infinity.

The last finite value of such a run says nothing about its result, so it must not count as a final score.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.axes import x_column
from movielens_assets.signals.model import Run
from movielens_assets.signals.names import is_loss
from movielens_assets.signals.series import shared_timeline


@dataclass(frozen=True)
class Divergence:
    """This says which signals of one run end in NaN or infinity.

    Attributes:
        signals: The names of those signals.
        losses: The losses among them that show that training itself broke down. If there are any, the run's
            other signals don't count either, although an accuracy or a reward stays finite.
    """

    signals: list[str]
    losses: list[str]

    def affects(self, signal: str) -> bool:
        """Tell whether the run has no final score for a signal."""
        return bool(self.losses) or signal in self.signals


def _ends_non_finite(name: str, column: Array) -> bool:
    """Tell whether a signal ends in NaN or infinity, and those don't just stand for "not measured".

    Some trainers log NaN between two evaluations, or until an episode has ended. The final stretch without a
    number must therefore be longer than any earlier one.
    """
    if np.isfinite(column[-1:]).all() or not np.isinf(column).any():
        return False
    logged = column[~np.isnan(column)]
    numbers = np.flatnonzero(np.isfinite(logged))
    if not len(numbers):
        return is_loss(name)
    longest_gap = (np.diff(numbers) - 1).max(initial=0)
    # A loss may be NaN during a long warm-up, which says nothing about how often it is measured.
    if len(numbers) == 1 or not is_loss(name):
        longest_gap = max(longest_gap, numbers[0])
    final_gap = len(logged) - 1 - numbers[-1]
    return bool(final_gap > longest_gap)


def _signal_columns(run: Run, x: str) -> Iterator[tuple[str, Array]]:
    """Yield the name and the column of each of a run's signals, without the rows that a restart replaced."""
    for table in run.tables:
        column = x_column(table, x)
        if column is None:
            continue
        timeline = shared_timeline(table, column)
        rows = timeline.rows if timeline else slice(None)
        for name, values in table.signals.items():
            yield name, values[rows]


def find_divergence(run: Run, x: str) -> Divergence:
    """Find the signals of a run that end in NaN or infinity on the axis `x`."""
    signals, broken_losses = [], []
    some_loss_has_numbers = False
    for name, column in _signal_columns(run, x):
        ends_badly = _ends_non_finite(name, column)
        if ends_badly:
            signals.append(name)
        if is_loss(name) and np.isfinite(column).any():
            some_loss_has_numbers = True
            if ends_badly:
                broken_losses.append(name)
    # A loss that is NaN from the start may be a term that isn't in use, unless every loss is like that.
    if not some_loss_has_numbers:
        broken_losses = [name for name in signals if is_loss(name)]
    return Divergence(signals, broken_losses)
