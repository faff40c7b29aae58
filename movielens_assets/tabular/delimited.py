"""Reads delimited text into columns: with Arrow where the text is regular, and otherwise row by row."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from movielens_assets.common.arrays import one_array, strings, to_arrow
from movielens_assets.common.hints import Hint
from movielens_assets.tabular.rows import BadLineError, TextLayout, rows

T = TypeVar("T")
Columns = dict[str, pa.Array]
# Validates a batch of columns and makes something of it, or raises a BadValueError.
Convert = Callable[[Columns], T]

# The first batch is small, because a column of the wrong kind shows in it.
_FIRST_BATCH_ROWS = 2_000
_BATCH_ROWS = 50_000
_UNIT_SEPARATOR = "\x1f"
_CACHED_BYTES = 1 << 17


class BadValueError(Exception):
    """A value in a batch of columns can't be used. The caller knows where its row stands in the file.

    Attributes:
        row: The value's position in the batch.
        column: The key of its column.
        hints: The ways forward.
    """

    def __init__(self, row: int, cause: str, column: str | None = None, hints: tuple[Hint, ...] = ()) -> None:
        super().__init__(cause)
        self.row = row
        self.column = column
        self.hints = hints


def read_rows(
    data: bytes, start: int, layout: TextLayout, convert: Convert[T], types: Mapping[str, pa.DataType]
) -> Iterator[T]:
    """Split the text into batches of columns, and yield what `convert` makes of each.

    Args:
        data: Whole lines of text.
        start: The byte at which the rows begin.
        layout: How the lines split, and which columns are wanted.
        convert: It must take any column as text too.
        types: The types that Arrow should try first, which saves making text of numbers.

    Raises:
        BadLineError: A line has the wrong fields, or `convert` refused one of its values.
    """
    if _is_regular(data, start, layout):
        attempts = [types, {}] if types else [{}]
        for attempt in attempts:
            with suppress(pa.ArrowInvalid, BadValueError):
                yield convert(_arrow_columns(data, start, layout, attempt))
                return
    # Only this way knows each row's line, so it also finds the errors that Arrow met.
    remaining = rows(data, start, layout)
    size = _FIRST_BATCH_ROWS
    while batch := list(islice(remaining, size)):
        size = _BATCH_ROWS
        columns = {key: strings([fields[i] for _, fields in batch]) for key, i in layout.columns.items()}
        try:
            yield convert(columns)
        except BadValueError as error:
            position, _ = batch[error.row]
            raise BadLineError(position, str(error), error.column, error.hints) from None


def _is_regular(data: bytes, start: int, layout: TextLayout) -> bool:
    """Say whether every quote encloses a whole field on one line. Arrow would let any other pass."""
    if layout.separator == "::" or data.find(b'"', start) < 0:
        return True
    separator = f"\\x{ord(layout.separator):02x}"
    field = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^" \r\n{separator}][^\r\n{separator}]*)?)'
    # Arrow's regular expressions are many times faster than Python's, so the text becomes one Arrow value.
    offsets = to_arrow(np.array([start, len(data)], np.int32)).buffers()[1]
    text = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(text, rf"\A{field}(?:[\r\n{separator}]{field})*\z").true_count)


def _arrow_columns(data: bytes, start: int, layout: TextLayout, types: Mapping[str, pa.DataType]) -> Columns:
    """Split the text with Arrow's CSV reader."""
    width = len(layout.header)
    names = [f"unused {position}" for position in range(width)]
    for key, position in layout.columns.items():
        names[position] = key
    first_width = len(layout.sample[0]) if layout.sample else width
    must_be_empty = [f"surplus {position}" for position in range(width, first_width)]
    names += must_be_empty

    if types and _has_respelled_integer(data):
        types = {key: kind for key, kind in types.items() if not pa.types.is_integer(kind)}
    separator = layout.separator
    if separator == "::" and _holds_no_text(layout, types):
        # Numbers hold no colon, so `::` is `:` around an empty field, and the text needn't be copied.
        must_be_empty += [f"after {name}" for name in names[:-1]]
        names = [each for name in names for each in (name, f"after {name}")][:-1]
        separator = ":"
    elif separator == "::":
        if _UNIT_SEPARATOR.encode() in data or b":::" in data:
            raise BadValueError(0, "the separator is not plain")
        data = data[start:].replace(b"::", _UNIT_SEPARATOR.encode())
        start = 0
        separator = _UNIT_SEPARATOR

    has_quotes = layout.separator != "::" and b'"' in data  # Arrow is faster if it needn't look for them
    wanted = {key: types.get(key, pa.string()) for key in layout.columns}
    wanted |= dict.fromkeys(must_be_empty, pa.null())  # Arrow refuses any value in a column of this type
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data).slice(start)),
        # One block gives each column as one array, which NumPy can view.
        csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=separator, quote_char='"' if has_quotes else False),
        csv.ConvertOptions(column_types=wanted, include_columns=list(wanted), null_values=[""]),
    )
    return {key: one_array(table[key]) for key in layout.columns}


def _holds_no_text(layout: TextLayout, types: Mapping[str, pa.DataType]) -> bool:
    """Say whether every wanted column is expected to hold numbers."""
    return len(types) == len(layout.columns) and pa.binary() not in types.values()


def _has_respelled_integer(data: bytes) -> bool:
    """Say whether a field may be one like `0123` or `0x7B`, which Arrow would silently read as 123."""
    if (b"x" in data or b"X" in data) and re.search(rb"0[xX]", data):
        return True
    if re.match(rb"0\d", data):
        return True
    codes = np.frombuffer(data, np.uint8)
    # A regular expression would take as long as parsing does. Slices that fit the cache take a tenth.
    for start in range(0, len(codes), _CACHED_BYTES):
        window = codes[start : start + _CACHED_BYTES + 2]
        is_digit = window - ord("0") < 10
        is_leading_zero = (window[1:-1] == ord("0")) & (is_digit[2:] > is_digit[:-2])
        if is_leading_zero.any():
            before = window[:-2][is_leading_zero]
            if (before != ord(".")).any():  # the zero in `1.05` starts no field
                return True
    return False
