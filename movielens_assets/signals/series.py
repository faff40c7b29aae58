"""Each worker's signals as values over a rising x: restarts are cut, and repeats of an x averaged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from movielens_assets.common.arrays import Array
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


def _restarts_all(table: Table, x: Array) -> bool:
    """Whether, wherever x goes back, it does so for every signal in that row.

    If not, the signals count x in different ways, as when training logs the step and validation the epoch.
    """
    rows = np.flatnonzero(np.isfinite(x))
    falls = np.flatnonzero(np.diff(x[rows]) < 0) + 1
    confirmed = np.zeros(len(rows), bool)
    for values in table.signals.values():
        logged = np.flatnonzero(~np.isnan(values[rows]))
        own_falls = logged[1:][np.diff(x[rows[logged]]) < 0]
        if not np.isin(np.intersect1d(falls, logged), own_falls).all():
            return False
        confirmed[own_falls] = True
    return bool(confirmed[falls].all())


def _timelines(table: Table, column: str) -> list[tuple[list[str], Array | slice, Array]]:
    """Signals that restart together, with their surviving rows and the x values that they went back to."""
    x = _x_values(table, column)
    rows, restarts = _surviving_rows(x)
    if not len(restarts) or _restarts_all(table, x):
        return [(list(table.signals), rows, restarts)]
    return [([name], *_surviving_rows(np.where(np.isnan(y), np.nan, x))) for name, y in table.signals.items()]


def _table_series(table: Table, column: str) -> Iterator[tuple[str, Series]]:
    for names, rows, _ in _timelines(table, column):
        every_x = _x_values(table, column)[rows]
        every_repeat = _repeats(every_x)
        for name in names:
            x, y, repeats = every_x, table.signals[name][rows], every_repeat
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
            lines = [
                line for t in worker.tables if (column := x_column(t, x)) for line in _timelines(t, column)
            ]
            if not lines:
                lacking.append(worker.name)
            elif len(restarts := max((restarts for _, _, restarts in lines), key=len)):
                often = f" {len(restarts):,} times, first" if len(restarts) > 1 else ""
                cut = [name for names, _, restarts in lines if len(restarts) for name in names]
                some = f" in {', '.join(cut[:3])}{', ...' * (len(cut) > 3)}"
                warnings.append(
                    f"{group.name}: {worker.name}: {x} goes back{often} to {restarts[0]:,.10g}, as after a "
                    f"restart. The later rows replace the overlap{some}."
                )
        if lacking:
            which = "all logs" if len(lacking) == len(workers) else ", ".join(lacking)
            warnings.append(f"{group.name}: {which}: left out, for lack of the x axis {x!r}.")
    return warnings
