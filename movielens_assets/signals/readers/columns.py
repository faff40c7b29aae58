"""This module decides which of a file's numeric columns are signals, and makes tables of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.axes import split_counters
from movielens_assets.signals.model import LOGGED_INFINITY, Log, Table, UnreadableLogError, mark_non_finite
from movielens_assets.signals.names import is_loss
from movielens_assets.signals.privacy import identifies_machine, valid_unicode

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
_TUNE_TAG_PREFIX = "ray/tune/"
# Strict JSON has no such numbers, so some loggers write them as text.
_NON_FINITE_TEXTS = {"NaN", "nan", "Infinity", "-Infinity", "inf", "-inf"}


def is_tune(names: Collection[str]) -> bool:
    """Tell whether columns of these names come from Ray Tune."""
    return "training_iteration" in names and "time_total_s" in names


def _is_tune_bookkeeping(name: str) -> bool:
    """Tell whether a column of Tune's describes the trial, and not its training."""
    return name in _TUNE_BOOKKEEPING or name.startswith("config/")


def _is_spread(name: str, names: Collection[str]) -> bool:
    """Tell whether a column gives the spread around another signal, as Coach and W&B write it."""
    if coach := re.fullmatch(r"(.*)/(?:Stdev|Min|Max)", name):
        return f"{coach[1]}/Mean" in names
    if wandb := re.fullmatch(r"(.*)__(?:MIN|MAX)", name):
        return wandb[1] in names
    return False


def warn_of_infinities(name: str, values: Array, warnings: list[str]) -> None:
    """Add a warning if a column holds infinite values, which no curve can show."""
    count = np.count_nonzero(values == LOGGED_INFINITY)
    if count:
        warnings.append(f"left out infinite values of {name!r} ({count:,})")


def _numbers_in(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield the name and value of each number in a record, whose integers have been parsed as floats."""
    for key, value in record.items():
        name = prefix + key
        if isinstance(value, float | bool):
            yield name, value
        elif isinstance(value, str) and value in _NON_FINITE_TEXTS:
            yield name, float(value)
        elif isinstance(value, dict) and name != "config":
            yield from _numbers_in(value, f"{name}/")


def columns_of_records(records: Iterable[dict[str, Any]]) -> dict[str, Array]:
    """Make columns with a row for each record. Nested keys are joined with `/`, as in Tune's CSV."""
    cells_by_name: dict[str, dict[int, float]] = defaultdict(dict)
    row_count = 0
    for record in records:
        for name, value in _numbers_in(record):
            cells_by_name[name][row_count] = value
        row_count += 1

    columns = {}
    for name, cells in cells_by_name.items():
        column = np.full(row_count, np.nan)
        column[list(cells)] = mark_non_finite(np.array(list(cells.values()), float))
        columns[valid_unicode(name)] = column
    return columns


def log_of_tags(
    kind: str, points: dict[str, Array], warnings: list[str], depth: int = 0, is_summary: bool = False
) -> Log:
    """Make a log in which each signal, or tag, has a table of its own.

    Each tag's entry in `points` has three rows: the Unix times, the steps and the values. The other
    arguments are those of `Log`.
    """
    started = min((float(times.min()) for times, _, _ in points.values()), default=0.0)
    tables = []
    for tag, (times, steps, logged) in points.items():
        if tag.startswith(_TUNE_TAG_PREFIX) and _is_tune_bookkeeping(tag.removeprefix(_TUNE_TAG_PREFIX)):
            continue
        if identifies_machine(tag, logged):
            continue
        values = mark_non_finite(logged)
        warn_of_infinities(tag, values, warnings)
        counters = {"step": steps, "wall_time": times - started}
        tables.append(Table({tag: values}, counters, {"steps": "step", "time": "wall_time"}))
    return Log(kind, tables, warnings, started, depth, is_summary)


def make_table(columns: dict[str, Array], warnings: list[str]) -> Table:
    """Make a table of the columns that are signals or counters. Raise an error if none is a signal."""
    from_tune = is_tune(columns)
    kept = {}
    for name, values in columns.items():
        is_bookkeeping = from_tune and _is_tune_bookkeeping(name)
        if not name or is_bookkeeping or _is_spread(name, columns) or identifies_machine(name, values):
            continue
        warn_of_infinities(name, values, warnings)
        # A loss without one finite value stays, because it can show that the run diverged at once.
        if np.isfinite(values).any() or (is_loss(name) and np.isinf(values).any()):
            kept[name] = values
    table = split_counters(kept)
    if not table.signals:
        raise UnreadableLogError("it has no column of numbers to plot")
    return table
