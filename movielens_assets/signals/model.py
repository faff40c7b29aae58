"""These classes hold the logs once read: a group has runs, a run has workers, and a worker has tables."""

from dataclasses import dataclass, field

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import MovieLensError

# In a table, NaN means an empty cell. A NaN that the trainer logged can mean that the run diverged, so it
# needs another value. Infinities are never plotted and their sign doesn't matter, which leaves one to spare.
LOGGED_NAN = -np.inf
LOGGED_INFINITY = np.inf


def mark_non_finite(logged: Array) -> Array:
    """Replace each NaN with `LOGGED_NAN` and each infinity with `LOGGED_INFINITY`."""
    if np.isfinite(logged).all():
        return logged
    return np.nan_to_num(logged, nan=LOGGED_NAN, posinf=LOGGED_INFINITY, neginf=LOGGED_INFINITY)


def blank_non_finite(column: Array) -> Array:
    """Turn the logged NaNs and infinities of a table's column into empty cells."""
    marked = np.isinf(column)
    if not marked.any():
        return column
    return np.where(marked, np.nan, column)


class SignalsError(MovieLensError):
    """Training logs can't be found, read or put on the chosen x axis."""


class UnreadableLogError(SignalsError):
    """A file can't be read as a log.

    The message completes the sentence "skipped, because ...". It quotes no text of the file, because a cell
    can hold a machine's name.
    """


@dataclass(frozen=True, eq=False)
class Table:
    """A table holds float64 columns of one length, with the rows in the order in which they were logged.

    An empty cell is NaN. A signal may also hold `LOGGED_NAN` and `LOGGED_INFINITY`.

    Attributes:
        signals: The columns to plot, by name.
        counters: The columns that measure progress, such as steps or seconds, by name.
        axes: The name of the counter for each x axis that the table has.
        run: The name of the table's run, if its file holds several runs.
    """

    signals: dict[str, Array]
    counters: dict[str, Array]
    axes: dict[str, str]
    run: str = ""


@dataclass(frozen=True, eq=False)
class Log:
    """A log is the content of one file.

    Attributes:
        kind: The trainer or format that the content shows, such as "sb3" or "events".
        tables: The file's numbers.
        warnings: What was left out of the file.
        started: The Unix time at which the log's clock is 0, if the format tells.
        depth: How many folders below its run's folder the format puts the file.
        is_summary: Whether the file holds only settings and last values, as PyTorch's `add_hparams` writes.
    """

    kind: str
    tables: list[Table]
    warnings: list[str] = field(default_factory=list)
    started: float = 0.0
    depth: int = 0
    is_summary: bool = False

    @property
    def signal_names(self) -> set[str]:
        """The names of the signals in all the tables."""
        return {name for table in self.tables for name in table.signals}


@dataclass(frozen=True, eq=False)
class Worker:
    """A worker is one process of a run. The workers that log a signal are averaged."""

    name: str
    tables: list[Table]


@dataclass(frozen=True, eq=False)
class Run:
    """A run is one training run. Its `settings` are read only if the runs are grouped by them."""

    name: str
    workers: list[Worker]
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def tables(self) -> list[Table]:
        """The tables of all the workers."""
        return [table for worker in self.workers for table in worker.tables]


@dataclass(frozen=True, eq=False)
class Group:
    """A group is the runs that are aggregated together, such as the seeds of one setting.

    Attributes:
        name: The name of the group's folder, or its settings, such as "lr=0.001".
        runs: The runs.
        warnings: What was left out when the group's files were read.

    Example:
        >>> [group] = load_groups("runs/ppo")
        >>> group.name, len(group.runs)
        ('ppo', 5)
    """

    name: str
    runs: list[Run]
    warnings: list[str] = field(default_factory=list)

    @property
    def tables(self) -> list[Table]:
        """The tables of all the runs."""
        return [table for run in self.runs for table in run.tables]
