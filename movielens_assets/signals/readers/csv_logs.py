"""CSV logs: finds the header and the last whole row, and tells which trainer wrote the file."""

import csv
import io
import os
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from movielens_assets.common.text import decoded
from movielens_assets.signals.model import Log, Table, UnreadableLogError
from movielens_assets.signals.readers.cells import read_columns
from movielens_assets.signals.readers.columns import finite, is_tune, table_from
from movielens_assets.tabular.lines import (
    COMMENT,
    cells,
    filled_lines,
    last_line_end,
    likeliest_separator,
    outside_quotes,
)
from movielens_assets.tabular.rows import TextLayout

_NUMBER = re.compile(r"[-+]?(?:[\d.,]*\d[.]?(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_FRACTION = re.compile(r"[.,](\d+)%?$")
_EXPONENT = re.compile(r"\d[eE]")
_ENOUGH_DECIMALS = 6
_T_START = re.compile(rb't_start"+: ?(\d+(?:\.\d+)?)')
_MONITOR_PREAMBLE = ("#{", '"#{')
_LINES_SEARCHED = 50
_END_BYTES = 1 << 18
_OWN_OUTPUTS = (["group", "signal", "x", "mean"], ["group", "signal", "n", "iqm"])


def _as_utf8(data: bytes) -> bytes:
    if not data.isascii():
        data = (decoded(data) or "").encode()
    data = data.rstrip(b"\0")  # a crash can leave zeros
    if not data or b"\0" in data:
        raise UnreadableLogError("it isn't text")
    return data


def _layout(data: bytes) -> tuple[TextLayout, int]:
    """The layout, and where the rows start. The header is the fullest line above the first numbers."""
    opening = islice(filled_lines(data), _LINES_SEARCHED)
    lines = [line for line in opening if not line.text.startswith(_MONITOR_PREAMBLE)]
    separator = likeliest_separator(lines, "\t;,")
    header, names = None, 0
    for line in lines:
        found = tuple(cells(line.text, separator))
        if line.text.startswith(COMMENT) and len(found) == 1:
            continue
        filled = sum(map(bool, found))
        numbers = sum(_NUMBER.fullmatch(cell) is not None for cell in found)
        if numbers and (numbers == filled or names > 1):
            return header or (TextLayout(separator, found, {}, named=False), line.start)
        if filled > names or filled == names == 1:
            header, names = (TextLayout(separator, found, {}), line.end), filled
    if not header:
        raise UnreadableLogError("it has no header")
    return header


def _decimals(cell: str) -> int:
    match = _FRACTION.search(cell)
    return len(match[1]) if match else 0


def _is_whole(cell: str, above: list[str]) -> bool:
    """Whether the cell that ends a file can be trusted, since editors may omit the final line break.

    `12` may be the start of `122`. A number with all its column's decimals can lose nothing that matters.
    """
    if not any(map(_NUMBER.fullmatch, [cell, *above])):  # a column of words, or an empty one
        return bool(cell or above)
    needed = min(max(map(_decimals, above), default=0), _ENOUGH_DECIMALS)
    if any(_EXPONENT.search(other) for other in [cell, *above[-1:]]):
        return re.search(r"[eE][-+]\d\d$", cell) is not None
    return _decimals(cell) >= max(needed, 1)


def _end_of_whole_rows(
    data: bytes, start: int, layout: TextLayout, ends_every_row: bool, warnings: list[str]
) -> int:
    end = last_line_end(data, 0, len(data))
    if data.find(b'"', start) >= 0:
        # The last line break may lie inside a quoted cell.
        row = outside_quotes(data, end, start, data.count(b'"', start, end))
        rest = csv.reader(io.StringIO(data[row:].decode(), newline=""), delimiter=layout.separator)
        if row < end and len(list(rest)) == 1:
            warnings.append("left out its last row, which ends inside a quoted cell")
            return row
    if end <= start or not data[end:].strip():
        return max(end, start)
    last = cells(data[end:].decode(), layout.separator)
    if len(last) < len(layout.header) or data.count(b'"', end) % 2:
        return end
    earlier = list(filled_lines(data[max(start, end - (1 << 16)) : end]))[-20:]
    above = [cells(line.text, layout.separator)[-1] for line in earlier]
    if not ends_every_row and (data.endswith(b'"') or _is_whole(last[-1], above)):
        return len(data)
    warnings.append("left out its last row, which may be half written. If it is whole, add a line end")
    return end


def _trainer_of(names: list[str]) -> str:
    if {"r", "l", "t"} <= set(names):
        return "monitor"
    if is_tune(names):
        return "tune-csv"
    if "Episode #" in names:
        return "coach"
    if "TotalEnvInteracts" in names:
        return "spinning-up"
    if "time/total_timesteps" in names:
        return "sb3"
    return "own" if names[:3] == ["iteration", "steps", "seconds"] else "plain"


def _read(data: bytes, file: pa.NativeFile, omitted: int, path: Path) -> Log:
    """`data` is what `file` holds, less `omitted` bytes from its middle."""
    layout, start = _layout(data)
    if not layout.named and len(layout.header) != 3:
        raise UnreadableLogError("it has no header, and isn't d3rlpy's epoch,step,value")
    names = list(layout.header) if layout.named else ["epoch", "step", "value"]
    if names[:4] in _OWN_OUTPUTS:
        return Log("output", [])
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UnreadableLogError(f"its header repeats the name of column {names.index(repeated[0]) + 1}")
    kind = _trainer_of(names) if layout.named else "d3rlpy"
    warnings: list[str] = []
    end = _end_of_whole_rows(data, start, layout, kind != "plain", warnings)
    if not any(line.start < end for line in filled_lines(data, start)):
        raise UnreadableLogError("it has no whole row")
    open_rows = partial(file.get_stream, start, end + omitted - start)
    columns = read_columns(open_rows, names, layout.separator, warnings)
    if kind == "d3rlpy":
        if len(columns) < 3 or any((columns[name] > np.floor(columns[name])).any() for name in names[:2]):
            raise UnreadableLogError("it has no header, and isn't d3rlpy's epoch,step,value")
        name = path.stem.encode(errors="replace").decode()
        signals = {name: finite(name, columns.pop("value"), warnings)}
        return Log(kind, [Table(signals, columns, {"steps": "step", "epochs": "epoch"})], warnings)
    if kind == "monitor":
        if any(name not in columns or not np.isfinite(columns[name]).any() for name in "lt"):
            raise UnreadableLogError("its episodes have no lengths or times")
        signals = {name: finite(name, values, warnings) for name, values in columns.items() if name}
        began = _T_START.search(data, 0, start)
        return Log(kind, [Table(signals, {}, {})], warnings, float(began[1]) if began else 0.0)
    return Log(kind, [table_from(columns, warnings)], warnings)


def _streamed(path: Path) -> Log | None:
    """A long file's two ends show where its rows lie, if they are plain, so it needn't be held in memory."""
    with pa.OSFile(os.fsencode(path)) as file:
        size = file.size()
        head, tail = file.read_at(_END_BYTES, 0), file.read_at(_END_BYTES, max(size - _END_BYTES, 0))
        ends = head + tail
        is_plain = ends.isascii() and b"\0" not in ends and b'"' not in ends.partition(b"\n")[2]
        if is_plain and size > len(ends) and min(head.count(b"\n"), tail.count(b"\n")) > _LINES_SEARCHED:
            with suppress(UnreadableLogError):
                return _read(ends, file, size - len(ends), path)
    return None


def read_csv_log(path: Path) -> Log:
    try:
        if path.stat().st_size > 2 * _END_BYTES and (log := _streamed(path)):
            return log
        data = _as_utf8(path.read_bytes())
        return _read(data, pa.BufferReader(data), 0, path)
    except csv.Error as error:
        raise UnreadableLogError("its rows can't be parsed as CSV") from error
