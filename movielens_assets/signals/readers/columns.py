"""Which of a file's numeric columns are signals."""

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.signals.axes import split_counters
from movielens_assets.signals.model import Table, UnreadableLogError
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


def is_tune_bookkeeping(name: str) -> bool:
    return name in _TUNE_BOOKKEEPING or name.startswith("config/")


def finite(name: str, values: Array, warnings: list[str]) -> Array:
    infinite = np.isinf(values)
    if not infinite.any():
        return values
    warnings.append(f"left out infinite values of {name!r} ({infinite.sum():,})")
    return np.where(infinite, np.nan, values)


def table_from(columns: dict[str, Array], warnings: list[str]) -> Table:
    tune = is_tune(list(columns))
    kept = {}
    for name, values in columns.items():
        stem, _, statistic = name.rpartition("/")
        # Coach describes the spread inside one episode beside each mean.
        spread = statistic in ("Stdev", "Min", "Max") and f"{stem}/Mean" in columns
        if not name or spread or identifies_machine(name) or (tune and is_tune_bookkeeping(name)):
            continue
        values = finite(name, values, warnings)
        if not np.isnan(values).all():
            kept[name] = values
    table = split_counters(kept)
    if not table.signals:
        raise UnreadableLogError("it has no column of numbers to plot")
    return table
