"""Reads delimited text into columns: with Arrow where the text is regular, else row by row."""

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
from movielens_assets.tabular.rows import BadLineError, TextLayout, rows

T = TypeVar("T")
Columns = dict[str, pa.Array]
Convert = Callable[[Columns], T]

# The first batch is small, because a column of the wrong kind shows in it.
_FIRST_ROWS, _ROWS_AT_ONCE = 2_000, 50_000
_UNIT_SEPARATOR = "\x1f"


class BadValueError(Exception):
    """The value in row `row` of a batch can't be used; the caller knows where that row stands."""

    def __init__(self, row: int, cause: str, column: str | None = None) -> None:
        super().__init__(cause)
        self.row = row
        self.column = column


def read_rows(
    data: bytes, start: int, layout: TextLayout, convert: Convert[T], types: Mapping[str, pa.DataType]
) -> Iterator[T]:
    """The rows, converted in batches. `types` are worth trying first; other columns come as text."""
    if _is_regular(data, start, layout):
        for attempt in (types, {}) if types else ({},):
            with suppress(pa.ArrowInvalid, BadValueError):
                yield convert(_arrow_columns(data, start, layout, attempt))
                return
    remaining, size = rows(data, start, layout), _FIRST_ROWS
    while batch := list(islice(remaining, size)):
        size = _ROWS_AT_ONCE
        columns = {name: strings([fields[i] for _, fields in batch]) for name, i in layout.columns.items()}
        try:
            yield convert(columns)
        except BadValueError as error:
            raise BadLineError(batch[error.row][0], str(error), error.column) from None


def _is_regular(data: bytes, start: int, layout: TextLayout) -> bool:
    """Whether Arrow would split the chunk rightly or not at all. It lets any stray quote pass."""
    if layout.separator == "::" or data.find(b'"', start) < 0:
        return True
    separator = f"\\x{ord(layout.separator):02x}"
    field = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^" \r\n{separator}][^\r\n{separator}]*)?)'
    offsets = to_arrow(np.array([start, len(data)], np.int32)).buffers()[1]
    text = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(text, rf"\A{field}(?:[\r\n{separator}]{field})*\z").true_count)


def _arrow_columns(data: bytes, start: int, layout: TextLayout, types: Mapping[str, pa.DataType]) -> Columns:
    separator, width = layout.separator, len(layout.header)
    names = [f"unused {position}" for position in range(width)]
    for name, position in layout.columns.items():
        names[position] = name
    # Arrow takes a column of the null type only if all of it is empty.
    empty = [f"surplus {i}" for i in range(width, len(layout.sample[0]) if layout.sample else 0)]
    names += empty
    all_numbers = len(types) == len(layout.columns) and pa.binary() not in types.values()
    if separator == "::" and all_numbers:
        # Numbers hold no colon, so `::` is `:` around an empty field, and the text needn't be copied.
        empty += [f"after {name}" for name in names[:-1]]
        names, separator = [each for name in names for each in (name, f"after {name}")][:-1], ":"
    elif separator == "::":
        if _UNIT_SEPARATOR.encode() in data or b":::" in data:
            raise BadValueError(0, "the separator is not plain")
        data, start, separator = data[start:].replace(b"::", _UNIT_SEPARATOR.encode()), 0, _UNIT_SEPARATOR
    if (b"x" in data or b"X" in data) and re.search(rb"0[xX]", data):
        # Arrow would read a hexadecimal number as an integer.
        types = {name: kind for name, kind in types.items() if not pa.types.is_integer(kind)}
    wanted = {name: types.get(name, pa.string()) for name in layout.columns} | dict.fromkeys(empty, pa.null())
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data).slice(start)),
        # One block gives each column as one array, which NumPy can view.
        csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=separator, quote_char=layout.separator != "::" and '"'),
        csv.ConvertOptions(column_types=wanted, include_columns=list(wanted), null_values=[""]),
    )
    return {name: one_array(table[name]) for name in layout.columns}
