"""This module reads rows of delimited text as columns of numbers, however the numbers are spelled."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from movielens_assets.common.arrays import Array, to_arrow, to_numpy
from movielens_assets.signals.model import UnreadableLogError, mark_non_finite
from movielens_assets.signals.privacy import identifies_machine, is_machine_name
from movielens_assets.signals.readers.columns import columns_of_records
from movielens_assets.signals.readers.dict_cells import parse_dict
from movielens_assets.tabular.spelling import GROUPED, as_ascii, plain_number

# Such a function opens the rows for reading. They may be parsed more than once.
OpenRows = Callable[[], pa.NativeFile]

_NAN = {"nan", "-nan", "NaN", "-NaN"}
# Arrow takes NaN for an empty cell by default, but here it is a value that the trainer logged.
_EMPTY = {*csv.ConvertOptions().null_values, "None", "none", "-", "--"} - _NAN
_BOOLEANS = {"true": 1.0, "false": 0.0}
_TENSOR = re.compile(r"(?:tensor|np\.(?:float|int)\d+)\(([^,()\[]+)(?:,.*)?\)")
_COMMA_NUMBER = re.compile(r"[-+(]?[\d.]*\d,\d+(?:[eE][-+]?\d+)?%?\)?")
# A spreadsheet may write a negative number in brackets.
_BRACKETED = re.compile(r"\((\d(?:[\d.,]*\d)?%?)\)")
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SMALL_BLOCK = 1 << 19
_LARGE_BLOCK = 1 << 24


def _to_floats(column: pa.ChunkedArray) -> Array:
    """Convert an Arrow column to a column of a `Table`, in which only the empty cells are NaN."""
    numbers = column.cast(pa.float64(), safe=False)
    if not column.null_count:
        return mark_non_finite(to_numpy(numbers))
    zero = to_arrow(np.zeros(1))[0]
    values = mark_non_finite(to_numpy(pc.coalesce(numbers, zero)))
    return np.where(to_numpy(numbers.is_null()), np.nan, values)


def _parse_rows(open_rows: OpenRows, width: int, delimiter: str, point: str) -> tuple[pa.Table, int]:
    """Parse the rows that have `width` cells. Return them, and the number of rows that have not."""
    names = [str(index) for index in range(width)]

    def parse(types: dict[str, pa.DataType], block_size: int) -> tuple[pa.Table, int]:
        ragged = 0

        def skip(row: csv.InvalidRow) -> str:
            nonlocal ragged
            if row.text.strip() and not row.text.startswith("#"):
                ragged += 1
            return "skip"

        table = csv.read_csv(
            open_rows(),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip),
            csv.ConvertOptions(column_types=types, null_values=sorted(_EMPTY), decimal_point=point),
        )
        return table, ragged

    # Most logs are all numbers, which parse in blocks that fit the cache. Inferring types keeps every block.
    try:
        return parse(dict.fromkeys(names, pa.float64()), _SMALL_BLOCK)
    except pa.ArrowInvalid:
        pass
    try:
        return parse({}, _LARGE_BLOCK)
    except pa.ArrowInvalid as error:
        raise UnreadableLogError("its rows can't be parsed as CSV") from error


def _text_columns(table: pa.Table) -> dict[int, list[str]]:
    """Return the trimmed cells of each column that Arrow couldn't read as numbers, by its position."""
    return {
        index: [cell.strip() for cell in column.to_pylist()]
        for index, column in enumerate(table.columns)
        if pa.types.is_string(column.type)
    }


def _uses_decimal_point(table: pa.Table, delimiter: str) -> bool:
    """Tell whether some column shows that the file's decimal mark is a point."""
    for column in table.columns:
        if not pa.types.is_floating(column.type):
            continue
        values = np.abs(_to_floats(column))
        fractions = values[np.isfinite(values) & (values != np.floor(values))]
        may_be_thousands = (fractions > 1) & (fractions < 1000) & (fractions == fractions.round(3))
        if len(fractions) and (delimiter == "," or not may_be_thousands.all()):
            return True
    return False


def _may_have_thousands_comma(cell: str) -> bool:
    """Tell whether the commas in a number such as "1,250" could separate its thousands."""
    grouped = GROUPED.fullmatch(cell)
    return grouped is not None and grouped[1] == ","


def _uses_decimal_comma(texts: dict[int, list[str]], delimiter: str) -> bool:
    """Tell whether the file's decimal mark is a comma. Raise an error if that is ambiguous."""
    cells = [
        cell.strip("()") for column in texts.values() for cell in column if _COMMA_NUMBER.fullmatch(cell)
    ]
    if not all(map(_may_have_thousands_comma, cells)):
        return True
    if cells and delimiter != ",":
        raise UnreadableLogError(
            f"the comma in {cells[0]} may mark decimals or thousands; save it with a decimal point"
        )
    return False


def _parse_number(cell: str, point: str) -> float | None:
    """Return the number in a cell such as "1,250", "(0.5)", "50%" or "tensor(0.5)", or None for a word."""
    cell = as_ascii(cell)
    if bracketed := _BRACKETED.fullmatch(cell):
        cell = f"-{bracketed[1]}"
    if tensor := _TENSOR.fullmatch(cell):
        cell = tensor[1]
    if "_" in cell:  # Python would read "1_2" as 12.
        return None
    try:
        number = float(plain_number(cell.removesuffix("%").rstrip(), point))
    except ValueError:
        return _BOOLEANS.get(cell.lower())
    return number / 100 if cell.endswith("%") else number


def _read_text_column(
    cells: list[str], name: str, header: list[str], point: str, warnings: list[str]
) -> Array | None:
    """Return the numbers in a column of text, or None if it is mostly words."""
    rows, numbers, words = [], [], []
    for row, cell in enumerate(cells):
        if cell in _EMPTY or cell == name:  # A restarted trainer may have repeated the header.
            continue
        number = _parse_number(cell, point)
        if number is None:
            words.append(cell)
        else:
            rows.append(row)
            numbers.append(number)
    values = np.full(len(cells), np.nan)
    values[rows] = mark_non_finite(np.array(numbers))

    number_count = np.isfinite(values).sum()
    if len(words) > number_count:
        if number_count:
            warnings.append(f"left out the column {name!r}, since most of its cells aren't numbers")
        elif len(set(words)) > 1 and all(map(_COMMA_NUMBER.fullmatch, words)):
            # One repeated value, such as "64,64", is a setting and needs no warning.
            warnings.append(
                f"left out the column {name!r}, which has decimal commas where others have points"
            )
        return None
    if set(words) & set(header):
        raise UnreadableLogError("a second header puts its columns in another order")
    if words:
        warnings.append(f"left out cells of {name!r} that aren't numbers ({len(words):,})")
    return values


def _holds_dicts(cells: list[str]) -> bool:
    """Tell whether a column's first value is a printed dict."""
    for cell in cells:
        if cell not in _EMPTY and cell not in _NAN:
            return cell.startswith("{")
    return False


def _read_dict_column(cells: list[str], name: str, warnings: list[str]) -> dict[str, Array]:
    """Return a column for each number in a column of printed dicts."""
    if name == "config":  # Tune's `config` holds settings, not signals.
        return {}
    dicts = [parse_dict(cell) for cell in cells]
    broken = [
        cell for cell, found in zip(cells, dicts, strict=True) if found is None and cell.startswith("{")
    ]
    if broken:
        warnings.append(f"left out cells of {name!r} that aren't whole dicts ({len(broken):,})")
    return columns_of_records({name: found} for found in dicts)


def read_columns(
    open_rows: OpenRows, header: list[str], delimiter: str, warnings: list[str]
) -> dict[str, Array]:
    """Read the numeric columns of the rows below a header. What is left out is added to `warnings`."""
    point = "."
    table, ragged = _parse_rows(open_rows, len(header), delimiter, point)
    if ragged >= max(table.num_rows, 1):
        raise UnreadableLogError(f"its rows don't have the header's {len(header)} cells")
    if ragged:
        warnings.append(f"left out rows that don't have the header's {len(header)} cells ({ragged:,})")
    if pa.binary() in table.schema.types:
        raise UnreadableLogError("it isn't UTF-8")

    texts = _text_columns(table)
    # Beside numbers with a decimal point, a cell such as "64,64" is a list of settings.
    if texts and not _uses_decimal_point(table, delimiter) and _uses_decimal_comma(texts, delimiter):
        point = ","
        table, _ = _parse_rows(open_rows, len(header), delimiter, point)
        texts = _text_columns(table)

    columns: dict[str, Array] = {}
    for index, (name, column) in enumerate(zip(header, table.columns, strict=True)):
        kind = column.type
        if index in texts and _holds_dicts(texts[index]):
            columns |= _read_dict_column(texts[index], name, warnings)
        elif index in texts:
            # A warning would show the column's name, so one about a machine is thrown away.
            own_warnings = [] if is_machine_name(name) else warnings
            values = _read_text_column(texts[index], name, header, point, own_warnings)
            if values is not None:
                columns[name] = values
        elif pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            columns[name] = _to_floats(column)
        elif pa.types.is_timestamp(kind) and "time" in name.lower():
            columns[name] = _to_floats(column.cast(pa.int64())) / _TICKS_PER_SECOND[kind.unit]
    return {name: values for name, values in columns.items() if not identifies_machine(name, values)}
