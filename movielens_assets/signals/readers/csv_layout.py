"""This module finds the header of a CSV log, and the end of its last whole row."""

import csv
import io
import re
from itertools import islice
from typing import NamedTuple

from movielens_assets.signals.model import UnreadableLogError
from movielens_assets.tabular.lines import (
    COMMENT,
    cells,
    filled_lines,
    last_line_end,
    likeliest_separator,
    outside_quotes,
)

LINES_SEARCHED = 50

_NUMBER = re.compile(r"[-+]?(?:[\d.,]*\d[.]?(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_NON_FINITE = re.compile(r"[-+]?(?:nan|inf)", re.IGNORECASE)
_FRACTION = re.compile(r"[.,](\d+)%?$")
_EXPONENT = re.compile(r"\d[eE]")
_WHOLE_EXPONENT = re.compile(r"[eE][-+]\d\d$")
_ENOUGH_DECIMALS = 6
_MONITOR_PREAMBLE = ("#{", '"#{')
# The last row is compared with up to this many rows above it, within this many bytes.
_ROWS_COMPARED = 20
_BYTES_COMPARED = 1 << 16


class Layout(NamedTuple):
    """A layout says how a CSV file is arranged.

    Attributes:
        separator: The character between cells.
        header: The names of the columns, or None if the file has no header.
        width: The number of cells in a row.
        start: The position of the byte at which the rows start.
    """

    separator: str
    header: list[str] | None
    width: int
    start: int


def find_layout(data: bytes) -> Layout:
    """Find a file's layout. The header is the fullest line above the first row of numbers."""
    opening = islice(filled_lines(data), LINES_SEARCHED)
    lines = [line for line in opening if not line.text.startswith(_MONITOR_PREAMBLE)]
    separator = likeliest_separator(lines, "\t;,")
    best = None
    name_count = 0
    for line in lines:
        row = cells(line.text, separator)
        if line.text.startswith(COMMENT) and len(row) == 1:
            continue
        filled = sum(cell != "" for cell in row)
        numbers = sum(_NUMBER.fullmatch(cell) is not None for cell in row)
        is_first_row = numbers > 0 and (numbers == filled or name_count > 1)
        if is_first_row:
            return best or Layout(separator, None, len(row), line.start)
        # In a file of one column, the last line above the numbers is the header.
        if filled > name_count or filled == name_count == 1:
            best = Layout(separator, row, len(row), line.end)
            name_count = filled
    if best is None:
        raise UnreadableLogError("it has no header")
    return best


def _count_decimals(cell: str) -> int:
    """Count the digits after a number's decimal mark."""
    match = _FRACTION.search(cell)
    return len(match[1]) if match else 0


def _is_whole(cell: str, above: list[str]) -> bool:
    """Tell whether the cell that ends a file can be trusted, given the cells above it.

    Editors may omit the final line break, but `12` may also be the start of `122`. A number that has all its
    column's decimals can't lose anything that matters.
    """
    has_numbers = any(_NUMBER.fullmatch(other) for other in [cell, *above])
    if not has_numbers:
        return bool(cell or above)
    if _NON_FINITE.fullmatch(cell):
        return True
    if any(_EXPONENT.search(other) for other in [cell, *above[-1:]]):
        return _WHOLE_EXPONENT.search(cell) is not None
    usual_decimals = max(map(_count_decimals, above), default=0)
    return _count_decimals(cell) >= max(min(usual_decimals, _ENOUGH_DECIMALS), 1)


def _start_of_row_cut_in_quotes(data: bytes, layout: Layout, line_end: int) -> int | None:
    """Return where the last row starts, if the file's last line break lies inside a quoted cell of it."""
    if data.find(b'"', layout.start) < 0:
        return None
    quotes = data.count(b'"', layout.start, line_end)
    row_start = outside_quotes(data, line_end, layout.start, quotes)
    if row_start >= line_end:
        return None
    rest = csv.reader(io.StringIO(data[row_start:].decode(), newline=""), delimiter=layout.separator)
    return row_start if len(list(rest)) == 1 else None


def end_of_whole_rows(data: bytes, layout: Layout, ends_every_row: bool, warnings: list[str]) -> int:
    """Return the position after the last row that was written completely.

    Args:
        data: The file's content.
        layout: The file's layout.
        ends_every_row: Whether the file comes from a trainer that is known to end every row with a line end.
        warnings: The list to which a warning about the last row is added.
    """
    line_end = last_line_end(data, 0, len(data))
    cut_row = _start_of_row_cut_in_quotes(data, layout, line_end)
    if cut_row is not None:
        warnings.append("left out its last row, which ends inside a quoted cell")
        return cut_row
    if line_end <= layout.start or not data[line_end:].strip():
        return max(line_end, layout.start)

    last_row = cells(data[line_end:].decode(), layout.separator)
    has_open_quote = data.count(b'"', line_end) % 2 == 1
    if len(last_row) < layout.width or has_open_quote:
        return line_end
    earlier = data[max(layout.start, line_end - _BYTES_COMPARED) : line_end]
    above = [cells(line.text, layout.separator)[-1] for line in list(filled_lines(earlier))[-_ROWS_COMPARED:]]
    if not ends_every_row and (data.endswith(b'"') or _is_whole(last_row[-1], above)):
        return len(data)
    warnings.append("left out its last row, which may be half written. If it is whole, add a line end")
    return line_end
