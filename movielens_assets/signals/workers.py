"""This module joins the files that make up one worker, such as the event files of a resumed run."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.model import Log, Table
from movielens_assets.signals.resumes import continue_counter


class _Piece(NamedTuple):
    """A piece is the points that one event file holds for one tag."""

    times: Array
    steps: Array
    values: Array


def _merge_monitors(logs: list[Log]) -> Table:
    """Merge the monitors of parallel environments into one table, in the order in which episodes ended.

    A monitor's columns are each episode's reward `r`, its length `l` and the time `t` at which it ended.
    """
    started = min(log.started for log in logs)
    monitors = [log.tables[0].signals for log in logs]
    end_times = []
    for log, monitor in zip(logs, monitors, strict=True):
        # A monitor that appends to its file starts its clock again.
        elapsed = continue_counter(monitor["t"], progress=np.arange(len(monitor["t"])))
        end_times.append(log.started - started + elapsed)
    times = np.concatenate(end_times)
    # Episodes without a time sort last, and are cut off.
    order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]

    signals = {}
    for name in dict.fromkeys(name for monitor in monitors for name in monitor if name != "t"):
        columns = [monitor.get(name, np.full(len(monitor["t"]), np.nan)) for monitor in monitors]
        signals[name] = np.concatenate(columns)[order]
    counters = {
        "steps": np.nancumsum(signals["l"]),
        "episodes": np.arange(1.0, len(order) + 1),
        "t": times[order],
    }
    return Table(signals, counters, {"steps": "steps", "episodes": "episodes", "time": "t"})


def _chain_events(logs: list[Log]) -> list[Table]:
    """Continue each tag from one file to the next, as a resumed run writes it.

    Files that were written at the same time come from parallel workers, so they give separate tables.
    """
    logs = sorted(logs, key=lambda log: log.started)
    chains_by_tag: dict[str, list[list[_Piece]]] = defaultdict(list)
    for log in logs:
        for table in log.tables:
            [(tag, values)] = table.signals.items()
            times = table.counters["wall_time"] + (log.started - logs[0].started)
            piece = _Piece(times, table.counters["step"], values)
            ended_chains = [chain for chain in chains_by_tag[tag] if chain[-1].times[-1] <= times[0]]
            if ended_chains:
                min(ended_chains, key=len).append(piece)
            else:
                chains_by_tag[tag].append([piece])

    tables = []
    for tag, chains in chains_by_tag.items():
        for chain in chains:
            times, steps, values = np.hstack(chain)
            tables.append(Table({tag: values}, {"step": steps, "wall_time": times}, logs[0].tables[0].axes))
    return tables


def _add_prefix(table: Table, prefix: str) -> Table:
    """Put a prefix such as "eval" before the name of each signal."""
    signals = {f"{prefix}/{name}": values for name, values in table.signals.items()}
    return Table(signals, table.counters, table.axes)


def join_logs(logs: list[Log], phase: str) -> list[Table]:
    """Return the tables of a worker's logs, which are all of one kind. A `phase` prefixes their signals."""
    kind = logs[0].kind
    if kind == "monitor":
        tables = [_merge_monitors(logs)]
    elif kind in ("events", "mlflow"):
        tables = _chain_events(logs)
    else:
        tables = [table for log in logs for table in log.tables]
    if phase:
        return [_add_prefix(table, phase) for table in tables]
    return tables
