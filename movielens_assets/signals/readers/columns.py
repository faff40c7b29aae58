"""Which of a file's numeric columns are signals."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.axes import split_counters
from movielens_assets.signals.model import Log, Table, UnreadableLogError
from movielens_assets.signals.privacy import identifies_machine

_TUNE_BOOKKEEPING = {
    "date",
    "done",
    "experiment_id",
    "experiment_tag",
    "iterations_since_restore",
    "should_checkpoint",
    "time_since_restore",
    "timestamp",
    "timesteps_since_restore",
    "trial_id",
}


def is_tune(names: list[str]) -> bool:
    return "training_iteration" in names and "time_total_s" in names


def _is_tune_bookkeeping(name: str) -> bool:
    return name in _TUNE_BOOKKEEPING or name.startswith("config/")


def finite(name: str, values: Array, warnings: list[str]) -> Array:
    infinite = np.isinf(values)
    if not infinite.any():
        return values
    warnings.append(f"left out infinite values of {name!r} ({infinite.sum():,})")
    return np.where(infinite, np.nan, values)


def _numbers(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, float | bool):
            yield prefix + key, value
        elif isinstance(value, dict) and prefix + key != "config":
            yield from _numbers(value, f"{prefix}{key}/")


def columns_of_records(records: Iterable[dict[str, Any]]) -> dict[str, Array]:
    """A row for each record. Nested keys are joined with `/`, as in Tune's CSV."""
    cells: dict[str, dict[int, float]] = defaultdict(dict)
    row = 0
    for row, record in enumerate(records):
        for name, value in _numbers(record):
            cells[name][row] = value
    columns = {}
    for name, column in cells.items():
        values = columns[name.encode(errors="replace").decode()] = np.full(row + 1, np.nan)
        values[list(column)] = list(column.values())
    return columns


def _is_spread(name: str, columns: dict[str, Array]) -> bool:
    """Coach and W&B describe the spread around a signal in columns beside it."""
    if coach := re.fullmatch(r"(.*)/(?:Stdev|Min|Max)", name):
        return f"{coach[1]}/Mean" in columns
    return name.endswith(("__MIN", "__MAX")) and name[:-5] in columns


def tagged_log(kind: str, points: dict[str, Array], warnings: list[str], **more: Any) -> Log:
    """A log in which each signal, or tag, has its own Unix times, steps and values."""
    started = min((float(times.min()) for times, _, _ in points.values()), default=0.0)
    tables = []
    for tag, (times, steps, values) in points.items():
        bookkeeping = tag.startswith("ray/tune/") and _is_tune_bookkeeping(tag.removeprefix("ray/tune/"))
        if not bookkeeping and not identifies_machine(tag, values):
            signals = {tag: finite(tag, values, warnings)}
            counters = {"step": steps, "wall_time": times - started}
            tables.append(Table(signals, counters, {"steps": "step", "time": "wall_time"}))
    return Log(kind, tables, warnings, started, **more)


def table_from(columns: dict[str, Array], warnings: list[str]) -> Table:
    tune = is_tune(list(columns))
    kept = {}
    for name, values in columns.items():
        bookkeeping = tune and _is_tune_bookkeeping(name)
        if not name or bookkeeping or _is_spread(name, columns) or identifies_machine(name, values):
            continue
        values = finite(name, values, warnings)
        if not np.isnan(values).all():
            kept[name] = values
    table = split_counters(kept)
    if not table.signals:
        raise UnreadableLogError("it has no column of numbers to plot")
    return table
