"""This module turns each worker's signals into series over a rising x.

Rows that a restart replaced are dropped, and rows with the same x are averaged.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.axes import x_column
from movielens_assets.signals.model import Group, Table


@dataclass(frozen=True, eq=False)
class Series:
    """A series is one worker's finite values `y` of one signal, over a strictly rising `x`.

    The signals that fill every row of a table share one `x` array.
    """

    x: Array
    y: Array


# This maps a run's name to one series for each of its workers that logged the signal.
SeriesByRun = dict[str, list[Series]]


class Timeline(NamedTuple):
    """A timeline describes signals of a table that restart together.

    Attributes:
        signals: The names of the signals.
        rows: The rows that no restart replaced, in the order of x.
        restarts: The x value to which each restart went back.
    """

    signals: list[str]
    rows: Array | slice
    restarts: Array


class _Repeats(NamedTuple):
    """This gives each distinct x of a series, with its first row and its number of rows."""

    x: Array
    starts: Array
    counts: Array


def _x_values(table: Table, column: str) -> Array:
    """Return the column that serves as x, which may be a counter or a signal."""
    return table.counters[column] if column in table.counters else table.signals[column]


def _cut_restarts(signals: list[str], x: Array) -> Timeline:
    """Find the rows that no restart replaced. Rows without an x are left out."""
    rows = np.flatnonzero(np.isfinite(x))
    logged = x[rows]
    moves = np.diff(logged)
    restarts = np.flatnonzero(moves < 0) + 1
    if not len(restarts):
        # A slice selects every row without copying it.
        return Timeline(signals, slice(None) if len(rows) == len(x) else rows, np.empty(0))
    is_newest_first = len(restarts) > 1 and not (moves > 0).any()
    if is_newest_first:
        return Timeline(signals, rows[::-1], np.empty(0))

    # A row stays if its x is below every x that a later restart went back to.
    next_restart = np.full(len(rows), np.inf)
    next_restart[restarts - 1] = logged[restarts]
    lowest_later_restart = np.minimum.accumulate(next_restart[::-1])[::-1]
    return Timeline(signals, rows[logged < lowest_later_restart], logged[restarts])


def _signals_restart_together(table: Table, x: Array) -> bool:
    """Tell whether, wherever x goes back, it does so for every signal in that row.

    If not, the signals count x in different ways, as when training logs the step and validation the epoch.
    """
    rows = np.flatnonzero(np.isfinite(x))
    falls = np.flatnonzero(np.diff(x[rows]) < 0) + 1
    confirmed = np.zeros(len(rows), bool)
    for values in table.signals.values():
        logged = np.flatnonzero(np.isfinite(values[rows]))
        own_falls = logged[1:][np.diff(x[rows[logged]]) < 0]
        if not np.isin(np.intersect1d(falls, logged), own_falls).all():
            return False
        confirmed[own_falls] = True
    return bool(confirmed[falls].all())


def shared_timeline(table: Table, column: str) -> Timeline | None:
    """Return the timeline of all the signals of a table, or None if they restart separately."""
    x = _x_values(table, column)
    timeline = _cut_restarts(list(table.signals), x)
    if len(timeline.restarts) and not _signals_restart_together(table, x):
        return None
    return timeline


def timelines(table: Table, column: str) -> list[Timeline]:
    """Return one timeline for all the signals of a table or, if they restart separately, one for each."""
    shared = shared_timeline(table, column)
    if shared is not None:
        return [shared]
    x = _x_values(table, column)
    return [_cut_restarts([name], np.where(np.isfinite(y), x, np.nan)) for name, y in table.signals.items()]


def _find_repeats(x: Array) -> _Repeats | None:
    """Describe the repeated values of a sorted x, or return None if it has none."""
    is_new = x[1:] > x[:-1]
    if is_new.all():
        return None
    starts = np.flatnonzero(np.concatenate([[True], is_new]))
    return _Repeats(x[starts], starts, np.diff(starts, append=len(x)))


def _table_series(table: Table, column: str) -> Iterator[tuple[str, Series]]:
    """Yield the name and the series of each signal in a table, with `column` as x."""
    for timeline in timelines(table, column):
        shared_x = _x_values(table, column)[timeline.rows]
        shared_repeats = _find_repeats(shared_x)
        for name in timeline.signals:
            if name == column:
                continue
            x, y, repeats = shared_x, table.signals[name][timeline.rows], shared_repeats
            finite = np.isfinite(y)
            if not finite.all():
                logged = np.flatnonzero(finite)
                x, y = x[logged], y[logged]
                if repeats is not None:
                    repeats = _find_repeats(x)
            if repeats is not None:
                x, y = repeats.x, np.add.reduceat(y, repeats.starts) / repeats.counts
            if len(y):
                yield name, Series(x, y)


def series_by_signal(group: Group, x: str) -> dict[str, SeriesByRun]:
    """Return the series of each signal of a group. Tables that lack the axis `x` are left out."""
    found: dict[str, SeriesByRun] = {}
    for run in group.runs:
        for table in run.tables:
            column = x_column(table, x)
            if column is None:
                continue
            for signal, series in _table_series(table, column):
                found.setdefault(signal, {}).setdefault(run.name, []).append(series)
    return found
