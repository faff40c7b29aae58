"""This module reads the CSV file that Weights & Biases exports from a chart.

The file holds several runs. One column is the chart's x axis, and the others are named
`<run> - <signal>`, usually each with a `__MIN` and a `__MAX` column beside it.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from movielens_assets.common.arrays import Array
from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.columns import make_table

_SEPARATOR = " - "
_PHASES = {"train", "training", "val", "valid", "validation", "eval", "test"}


def is_wandb_export(header: list[str]) -> bool:
    """Tell whether a header is that of an export. The user may have deleted the `__MIN` and `__MAX`."""
    names = [name for name in header if _SEPARATOR in name]
    if not names:
        return False
    if any(name.endswith("__MIN") for name in names):
        return True
    runs, _, signals = zip(*(name.rpartition(_SEPARATOR) for name in names), strict=True)
    # `train - loss` and `val - loss` are two signals of one run.
    if all(run.lower() in _PHASES for run in runs):
        return False
    return max(Counter(signals).values()) > 1


def split_wandb_runs(columns: dict[str, Array], warnings: list[str]) -> Log:
    """Make a log with one table for each run in an export's columns."""
    shared_columns = {name: values for name, values in columns.items() if _SEPARATOR not in name}
    columns_by_run: dict[str, dict[str, Array]] = defaultdict(dict)
    for name, values in columns.items():
        run, separator, signal = name.rpartition(_SEPARATOR)
        # W&B adds its own count of steps to a chart over any other axis.
        if separator and signal not in ("_step", "_step__MIN", "_step__MAX"):
            columns_by_run[run][signal] = values

    tables = []
    for run, own_columns in columns_by_run.items():
        try:
            tables.append(replace(make_table(own_columns | shared_columns, warnings), run=run))
        except UnreadableLogError:
            continue  # This run logged none of the chart's signals.
    if not tables:
        raise UnreadableLogError("it has no column of numbers to plot")
    return Log("wandb", tables, warnings)
