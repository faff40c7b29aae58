"""CSV logs: finds the header and the last whole row, and tells which trainer wrote the file."""

import csv
import io
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from movielens_assets.signals.model import Log, Table, UnreadableLogError
from movielens_assets.signals.readers.cells import read_columns
from movielens_assets.signals.readers.columns import finite, is_tune, table_from
from movielens_assets.text import decoded

_LINE = re.compile(rb"[^\r\n]+")
_NUMBER = re.compile(r"[-+]?(?:[\d.,]*\d[.]?(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_T_START = re.compile(rb't_start"+: ?(\d+(?:\.\d+)?)')
_PREAMBLE = re.compile(rb'"?#\{|sep=')  # a monitor's JSON, or a spreadsheet's hint
_LINES_SEARCHED = 50
_END_BYTES = 1 << 18
_OWN_OUTPUT = ["group", "signal", "x", "mean"]


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    names: list[str] | None  # None where numbers start the file
    width: int
    start: int  # of the first row


def _as_utf8(data: bytes) -> bytes:
    if not data.isascii():
        data = (decoded(data) or "").encode()
    data = data.rstrip(b"\0")  # a crash can leave zeros
    if not data or b"\0" in data:
        raise UnreadableLogError("it isn't text")
    return data


def _cells(line: bytes, delimiter: str) -> list[str]:
    cells = next(
        csv.reader([line[:100_000].decode(errors="ignore")], delimiter=delimiter, skipinitialspace=True)
    )
    return [cell.strip() for cell in cells]


def _delimiter(lines: list[bytes]) -> str:
    """The mark that splits the most lines into the same number of cells."""

    def evidence(mark: str) -> tuple[int, int]:
        widths = Counter(len(_cells(line, mark)) for line in lines)
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    return max("\t;,", key=evidence)


def _layout(data: bytes) -> _Layout:
    """The header is the fullest line above the first numbers, which passes over titles and comments."""
    lines = [line for line in islice(_LINE.finditer(data), _LINES_SEARCHED) if not _PREAMBLE.match(line[0])]
    delimiter = _delimiter([line[0] for line in lines])
    header, names = None, 0
    for line in lines:
        cells = _cells(line[0], delimiter)
        filled = sum(map(bool, cells))
        numbers = sum(_NUMBER.fullmatch(cell) is not None for cell in cells)
        if numbers and (numbers == filled or names > 1):
            return header or _Layout(delimiter, None, len(cells), line.start())
        is_comment = line[0].startswith(b"# ") and len(cells) == 1
        if not is_comment and (filled > names or filled == names == 1):
            cells[0] = cells[0].removeprefix("# ")  # as numpy.savetxt writes a header
            header, names = _Layout(delimiter, cells, len(cells), line.end()), filled
    if not header:
        raise UnreadableLogError("it has no header")
    return header


def _end_of_whole_rows(data: bytes, layout: _Layout, ends_every_row: bool, warnings: list[str]) -> int:
    end = max(data.rfind(b"\n"), data.rfind(b"\r", -(1 << 20))) + 1
    if data.find(b'"', layout.start) >= 0 and data.count(b'"', layout.start, end) % 2:
        # The last line break may lie inside a quoted cell.
        row, quotes = end, 0
        while quotes % 2 == 0 and row > layout.start:
            above = data.rfind(b"\n", 0, row - 1) + 1
            row, quotes = above, quotes + data.count(b'"', above, row)
        rest = list(csv.reader(io.StringIO(data[row:].decode(), newline=""), delimiter=layout.delimiter))
        if len(rest) == 1:
            if data.count(b'"', row) % 2 == 0 and end == len(data):
                return end
            warnings.append("left out its last row, which ends inside a quoted cell")
            return row
    if end <= layout.start or not data[end:].strip():
        return max(end, layout.start)
    last = _cells(data[end:], layout.delimiter)
    if len(last) < layout.width or data.count(b'"', end) % 2:
        return end
    # Editors and spreadsheets may omit the final line break, so a last cell as long as its like counts.
    earlier = _LINE.findall(data, max(layout.start, end - (1 << 16)), end)[-20:]
    shortest = min((len(_cells(line, layout.delimiter)[-1]) for line in earlier), default=1)
    if not ends_every_row and len(last[-1]) >= shortest and not last[-1].endswith((".", "-", "e")):
        return len(data)
    warnings.append("left out its last row, which has no line end and may be half written")
    return end


def _kind(names: list[str]) -> str:
    if {"r", "l", "t"} <= set(names):
        return "monitor"
    if is_tune(names):
        return "tune-csv"
    if "Episode #" in names:
        return "coach"
    if "time/total_timesteps" in names:
        return "sb3"
    return "own" if names[:3] == ["iteration", "steps", "seconds"] else "plain"


def _read(data: bytes, file: pa.NativeFile, omitted: int, path: Path) -> Log:
    """`data` is what `file` holds, less `omitted` bytes from its middle."""
    layout = _layout(data)
    if layout.names is None and layout.width != 3:
        raise UnreadableLogError("it has no header, and isn't d3rlpy's epoch,step,value")
    names = layout.names or ["epoch", "step", "value"]
    if names[:4] == _OWN_OUTPUT:
        return Log("output", [])
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UnreadableLogError(f"its header repeats the name of column {names.index(repeated[0]) + 1}")
    kind = _kind(names) if layout.names else "d3rlpy"
    warnings: list[str] = []
    end = _end_of_whole_rows(data, layout, kind != "plain", warnings)
    if not _LINE.search(data, layout.start, end):
        raise UnreadableLogError("it has no whole row")
    open_rows = partial(file.get_stream, layout.start, end + omitted - layout.start)
    columns = read_columns(open_rows, names, layout.delimiter, warnings)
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
        start = _T_START.search(data, 0, layout.start)
        return Log(kind, [Table(signals, {}, {})], warnings, float(start[1]) if start else 0.0)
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
