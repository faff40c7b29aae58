"""What logs become once read: tables, within workers, within runs, within groups."""

from dataclasses import dataclass, field

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import MovieLensError


class SignalsError(MovieLensError):
    """Training logs can't be found, read or put on the chosen x axis."""


class UnreadableLogError(SignalsError):
    """One file is no log. The message quotes none of it, because cells can name a machine."""


@dataclass(frozen=True, eq=False)
class Table:
    """Float64 columns of one length, in logged order, with NaN for an empty cell."""

    signals: dict[str, Array]
    counters: dict[str, Array]
    axes: dict[str, str]  # an axis's name -> the counter that measures it


@dataclass(frozen=True, eq=False)
class Log:
    """One file. `kind` is the trainer or format that its content shows."""

    kind: str
    tables: list[Table]
    warnings: list[str] = field(default_factory=list)
    started: float = 0.0  # Unix seconds at the log's time zero, where the format tells
    depth: int = 0  # how many folders below its run's own the format puts it
    sums_up: bool = False  # it holds settings and one value for each signal, as `add_hparams` writes


@dataclass(frozen=True, eq=False)
class Worker:
    name: str
    tables: list[Table]


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    workers: list[Worker]
    settings: dict[str, str] = field(default_factory=dict)  # read only to group by them


@dataclass(frozen=True, eq=False)
class Group:
    """Runs to aggregate, and what reading their files left out."""

    name: str
    runs: list[Run]
    warnings: list[str] = field(default_factory=list)

    @property
    def tables(self) -> list[Table]:
        return [table for run in self.runs for worker in run.workers for table in worker.tables]
