"""Each worker's signals as values over a rising x: restarts are cut, and repeats of an x averaged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.signals.axes import choose_axis, x_column
from movielens_assets.signals.model import Group, Table


@dataclass(frozen=True, eq=False)
class Series:
    x: Array  # strictly rising; a table's signals without gaps share one array
    y: Array


def _x_values(table: Table, column: str) -> Array:
    return table.counters[column] if column in table.counters else table.signals[column]


def _surviving_rows(x: Array) -> tuple[Array | slice, Array]:
    """The rows that no restart replaced, and the x values that restarts went back to."""
    rows = np.flatnonzero(np.isfinite(x))
    logged = x[rows]
    moves = np.diff(logged)
    restarts = np.flatnonzero(moves < 0) + 1
    if not len(restarts):
        return (slice(None) if len(rows) == len(x) else rows), logged[:0]
    if len(restarts) > 1 and not (moves > 0).any():  # sorted newest first
        return rows[::-1], logged[:0]
    resumed_at = np.full(len(rows), np.inf)
    resumed_at[restarts - 1] = logged[restarts]
    return rows[logged < np.minimum.accumulate(resumed_at[::-1])[::-1]], logged[restarts]


def _repeats(x: Array) -> tuple[Array, Array, Array] | None:
    """If some x repeats: each distinct x, its first row, and its number of rows."""
    new = x[1:] > x[:-1]
    if new.all():
        return None
    starts = np.flatnonzero(np.concatenate([[True], new]))
    return x[starts], starts, np.diff(starts, append=len(x))


def _table_series(table: Table, column: str) -> Iterator[tuple[str, Series]]:
    rows, _ = _surviving_rows(_x_values(table, column))
    every_x = _x_values(table, column)[rows]
    every_repeat = _repeats(every_x)
    for name, values in table.signals.items():
        x, y, repeats = every_x, values[rows], every_repeat
        if (missing := np.isnan(y)).any():
            logged = np.flatnonzero(~missing)
            x, y = x[logged], y[logged]
            repeats = every_repeat and _repeats(x)
        if name == column or not len(y):
            continue
        if repeats:
            x, starts, counts = repeats
            y = np.add.reduceat(y, starts) / counts
        yield name, Series(x, y)


def series_by_signal(group: Group, x: str) -> dict[str, dict[str, list[Series]]]:
    """Signal -> run -> one series for each worker that logged it."""
    found: dict[str, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for run in group.runs:
        for table in (table for worker in run.workers for table in worker.tables):
            if (column := x_column(table, x)) is not None:
                for signal, series in _table_series(table, column):
                    found[signal][run.name].append(series)
    return found


def list_warnings(groups: Sequence[Group], x: str | None = None) -> list[str]:
    """What results on this axis leave out: skipped files and rows, restarts, and logs without the axis."""
    return warnings_on(groups, choose_axis(groups, x))


def warnings_on(groups: Sequence[Group], x: str) -> list[str]:
    warnings = []
    for group in groups:
        warnings += group.warnings
        workers = [worker for run in group.runs for worker in run.workers]
        lacking = []
        for worker in workers:
            columns = [_x_values(t, column) for t in worker.tables if (column := x_column(t, x)) is not None]
            if not columns:
                lacking.append(worker.name)
            elif len(restarts := max((_surviving_rows(column)[1] for column in columns), key=len)):
                often = f" {len(restarts):,} times, first" if len(restarts) > 1 else ""
                warnings.append(
                    f"{group.name}: {worker.name}: {x} goes back{often} to {restarts[0]:,.10g}, as after a "
                    "restart. The later rows replace the overlap."
                )
        if lacking:
            which = "all logs" if len(lacking) == len(workers) else ", ".join(lacking)
            warnings.append(f"{group.name}: {which}: left out, for lack of the x axis {x!r}.")
    return warnings
