"""This module reads CSV logs, and tells from a file's header which trainer wrote it."""

import csv
import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.text import decoded
from movielens_assets.signals.model import Log, Table, UnreadableLogError, blank_non_finite
from movielens_assets.signals.privacy import valid_unicode
from movielens_assets.signals.readers.cells import read_columns
from movielens_assets.signals.readers.columns import is_tune, make_table, warn_of_infinities
from movielens_assets.signals.readers.csv_layout import LINES_SEARCHED, Layout, end_of_whole_rows, find_layout
from movielens_assets.signals.readers.wandb import is_wandb_export, split_wandb_runs
from movielens_assets.tabular.lines import filled_lines

_MONITOR_START = re.compile(rb't_start"+: ?(\d+(?:\.\d+)?)')
# This many bytes at each end of a long file are enough to find its layout.
_END_BYTES = 1 << 18
# The files of `write_csv` and `write_scores` begin with these columns. They are never read as logs.
_OWN_OUTPUTS = (["group", "signal", "x", "mean"], ["group", "signal", "n", "iqm"])
_D3RLPY_COLUMNS = ["epoch", "step", "value"]
_NOT_D3RLPY = "it has no header, and isn't d3rlpy's epoch,step,value"


def _as_utf8(data: bytes) -> bytes:
    """Convert a file's content to UTF-8. Raise an error if it isn't text."""
    if not data.isascii():
        data = (decoded(data) or "").encode()
    data = data.rstrip(b"\0")  # A crash can leave zeros at the end.
    if not data or b"\0" in data:
        raise UnreadableLogError("it isn't text")
    return data


def _kind_of(header: list[str] | None) -> str:
    """Return the trainer that writes such a header, or "plain" if it is no known trainer's."""
    if header is None:
        return "d3rlpy"
    if header[:4] in _OWN_OUTPUTS:
        return "output"
    if {"r", "l", "t"} <= set(header):
        return "monitor"
    if is_tune(header):
        return "tune-csv"
    if "Episode #" in header:
        return "coach"
    if "TotalEnvInteracts" in header:
        return "spinning-up"
    if is_wandb_export(header):
        return "wandb"
    if "time/total_timesteps" in header:
        return "sb3"
    if header[:3] == ["iteration", "steps", "seconds"]:
        return "own"
    return "plain"


def _column_names(layout: Layout) -> list[str]:
    """Return the names of a file's columns. Raise an error if they are missing or ambiguous."""
    if layout.header is None:
        if layout.width != len(_D3RLPY_COLUMNS):
            raise UnreadableLogError(_NOT_D3RLPY)
        return _D3RLPY_COLUMNS
    counts = Counter(layout.header)
    for position, name in enumerate(layout.header, 1):
        if name and counts[name] > 1:
            raise UnreadableLogError(f"its header repeats the name of column {position}")
    return layout.header


def _d3rlpy_log(columns: dict[str, Array], path: Path, warnings: list[str]) -> Log:
    """Make a log of one of d3rlpy's files, which holds the signal that it is named after."""
    if len(columns) < len(_D3RLPY_COLUMNS):
        raise UnreadableLogError(_NOT_D3RLPY)
    counters = {name: blank_non_finite(columns[name]) for name in ("epoch", "step")}
    if any((values > np.floor(values)).any() for values in counters.values()):
        raise UnreadableLogError(_NOT_D3RLPY)
    name = valid_unicode(path.stem)
    warn_of_infinities(name, columns["value"], warnings)
    table = Table({name: columns["value"]}, counters, {"steps": "step", "epochs": "epoch"})
    return Log("d3rlpy", [table], warnings)


def _monitor_log(columns: dict[str, Array], preamble: bytes, warnings: list[str]) -> Log:
    """Make a log of a Stable-Baselines3 monitor. It gets its counters when a run's monitors are merged."""
    signals = {name: values for name, values in columns.items() if name}
    for name, values in signals.items():
        warn_of_infinities(name, values, warnings)
    for name in ("l", "t"):
        if name not in signals or not np.isfinite(signals[name]).any():
            raise UnreadableLogError("its episodes have no lengths or times")
        signals[name] = blank_non_finite(signals[name])
    start = _MONITOR_START.search(preamble)
    return Log("monitor", [Table(signals, {}, {})], warnings, started=float(start[1]) if start else 0.0)


def _read(path: Path, file: pa.NativeFile, data: bytes, omitted: int = 0) -> Log:
    """Read a log from `file`. `data` is the file's content, without `omitted` bytes from its middle."""
    layout = find_layout(data)
    kind = _kind_of(layout.header)
    if kind == "output":
        return Log(kind, [])
    names = _column_names(layout)
    warnings: list[str] = []
    end = end_of_whole_rows(data, layout, kind not in ("plain", "wandb"), warnings)
    if not any(line.start < end for line in filled_lines(data, layout.start)):
        raise UnreadableLogError("it has no whole row")

    open_rows = partial(file.get_stream, layout.start, end + omitted - layout.start)
    columns = read_columns(open_rows, names, layout.separator, warnings)
    if kind == "d3rlpy":
        return _d3rlpy_log(columns, path, warnings)
    if kind == "monitor":
        return _monitor_log(columns, data[: layout.start], warnings)
    if kind == "wandb":
        return split_wandb_runs(columns, warnings)
    return Log(kind, [make_table(columns, warnings)], warnings)


def _read_streaming(path: Path) -> Log | None:
    """Read a long file without holding its text in memory, or return None if it needs more care.

    That works if its two ends are plain ASCII without quoted cells, because they show where its rows lie.
    """
    with pa.OSFile(os.fsencode(path)) as file:
        size = file.size()
        if size <= 2 * _END_BYTES:
            return None
        head = file.read_at(_END_BYTES, 0)
        tail = file.read_at(_END_BYTES, size - _END_BYTES)
        ends = head + tail
        _, _, below_first_line = ends.partition(b"\n")
        is_plain = ends.isascii() and b"\0" not in ends and b'"' not in below_first_line
        if not is_plain or min(head.count(b"\n"), tail.count(b"\n")) <= LINES_SEARCHED:
            return None
        try:
            return _read(path, file, ends, omitted=size - len(ends))
        except UnreadableLogError:
            return None


def read_csv_log(path: Path) -> Log:
    """Read a file of delimited text. Raise `UnreadableLogError` with the reason if that fails."""
    try:
        log = _read_streaming(path)
        if log is not None:
            return log
        data = _as_utf8(path.read_bytes())
        return _read(path, pa.BufferReader(data), data)
    except csv.Error as error:
        raise UnreadableLogError("its rows can't be parsed as CSV") from error
