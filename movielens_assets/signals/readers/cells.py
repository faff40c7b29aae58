"""Rows of delimited text as columns of numbers, however a trainer or a spreadsheet spelled them."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from movielens_assets.common.arrays import Array, to_arrow, to_numpy
from movielens_assets.signals.model import UnreadableLogError
from movielens_assets.signals.privacy import identifies_machine, names_machine
from movielens_assets.signals.readers.columns import columns_of_records
from movielens_assets.signals.readers.dict_cells import dict_in
from movielens_assets.tabular.spelling import GROUPED, as_ascii, plain_number

_MISSING = {*csv.ConvertOptions().null_values, "None", "none", "-", "--"}
_WORDS = {"true": 1.0, "false": 0.0}
_TENSOR = re.compile(r"(?:tensor|np\.(?:float|int)\d+)\(([^,()\[]+)(?:,.*)?\)")
_COMMA_NUMBER = re.compile(r"[-+(]?[\d.]*\d,\d+(?:[eE][-+]?\d+)?%?\)?")
_ACCOUNTING = re.compile(r"\((\d(?:[\d.,]*\d)?%?)\)")  # a spreadsheet's way to write a negative number
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _floats(column: pa.ChunkedArray) -> Array:
    numbers = column.cast(pa.float64(), safe=False)
    return to_numpy(pc.coalesce(numbers, to_arrow(np.array([np.nan]))[0]) if column.null_count else numbers)


def _parse(
    open_rows: Callable[[], pa.NativeFile], width: int, delimiter: str, point: str
) -> tuple[pa.Table, int]:
    """The rows that have `width` cells, and how many have not."""
    names = list(map(str, range(width)))
    ragged = 0

    def skip(row: csv.InvalidRow) -> str:
        nonlocal ragged
        ragged += bool(row.text.strip()) and not row.text.startswith("#")
        return "skip"

    # Most logs are all numbers, which parse in blocks that fit the cache. Inferring types keeps every block.
    for types, block_size in [(dict.fromkeys(names, pa.float64()), 1 << 19), ({}, 1 << 24)]:
        ragged = 0
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                open_rows(),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
                csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip),
                csv.ConvertOptions(column_types=types, null_values=sorted(_MISSING), decimal_point=point),
            )
            return table, ragged
    raise UnreadableLogError("its rows can't be parsed as CSV")


def _texts(table: pa.Table) -> dict[int, list[str]]:
    return {
        index: [cell.strip() for cell in column.to_pylist()]
        for index, column in enumerate(table.columns)
        if pa.types.is_string(column.type)
    }


def _uses_decimal_point(table: pa.Table, delimiter: str) -> bool:
    """Then a cell such as "64,64" is a list of settings, and says nothing of the numbers."""
    for column in table.columns:
        if pa.types.is_floating(column.type):
            values = np.abs(_floats(column))
            fractions = values[np.isfinite(values) & (values != np.floor(values))]
            may_be_thousands = (fractions > 1) & (fractions < 1000) & (fractions == fractions.round(3))
            if len(fractions) and (delimiter == "," or not may_be_thousands.all()):
                return True
    return False


def _uses_decimal_comma(texts: dict[int, list[str]], delimiter: str) -> bool:
    commas = [cell.strip("()") for cells in texts.values() for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    may_be_thousands = all((grouped := GROUPED.fullmatch(cell)) and grouped[1] == "," for cell in commas)
    if commas and delimiter != "," and may_be_thousands:
        raise UnreadableLogError(
            f"the comma in {commas[0]} may mark decimals or thousands; save it with a decimal point"
        )
    return not may_be_thousands


def _number(cell: str, point: str) -> float | None:
    if cell in _MISSING:
        return np.nan
    cell = as_ascii(cell)
    if bracketed := _ACCOUNTING.fullmatch(cell):
        cell = f"-{bracketed[1]}"
    if wrapped := _TENSOR.fullmatch(cell):
        cell = wrapped[1]
    try:
        number = float(plain_number(cell.removesuffix("%").rstrip(), point))
    except ValueError:
        return _WORDS.get(cell.lower())
    return None if "_" in cell else number / 100 if cell.endswith("%") else number


def _from_text(
    cells: list[str], name: str, names: list[str], point: str, warnings: list[str]
) -> Array | None:
    """A column's numbers, unless it is mostly words. A restarted trainer may have repeated the header."""
    numbers = [np.nan if cell == name else _number(cell, point) for cell in cells]
    words = [cell for cell, number in zip(cells, numbers, strict=True) if number is None]
    values = np.array(numbers, float)
    if len(words) > (count := np.isfinite(values).sum()):
        if count:
            warnings.append(f"left out the column {name!r}, since most of its cells aren't numbers")
        return None
    if set(words) & set(names):
        raise UnreadableLogError("a second header puts its columns in another order")
    if words:
        warnings.append(f"left out cells of {name!r} that aren't numbers ({len(words):,})")
    return values


def _from_dicts(cells: list[str], name: str, warnings: list[str]) -> dict[str, Array]:
    """A column for each number in the dicts. Tune's `config` holds settings, not signals."""
    if name == "config":
        return {}
    dicts = list(map(dict_in, cells))
    if unread := sum(
        found is None and cell.startswith("{") for cell, found in zip(cells, dicts, strict=True)
    ):
        warnings.append(f"left out cells of {name!r} that aren't whole dicts ({unread:,})")
    return columns_of_records({name: found} for found in dicts)


def read_columns(
    open_rows: Callable[[], pa.NativeFile], names: list[str], delimiter: str, warnings: list[str]
) -> dict[str, Array]:
    point = "."
    table, ragged = _parse(open_rows, len(names), delimiter, point)
    if ragged >= max(table.num_rows, 1):
        raise UnreadableLogError(f"its rows don't have the header's {len(names)} cells")
    if ragged:
        warnings.append(f"left out rows that don't have the header's {len(names)} cells ({ragged:,})")
    if pa.binary() in table.schema.types:
        raise UnreadableLogError("it isn't UTF-8")
    texts = _texts(table)
    if texts and not _uses_decimal_point(table, delimiter) and _uses_decimal_comma(texts, delimiter):
        point = ","
        table, _ = _parse(open_rows, len(names), delimiter, point)
        texts = _texts(table)
    columns: dict[str, Array] = {}
    for index, (name, column) in enumerate(zip(names, table.columns, strict=True)):
        kind = column.type
        if index in texts:
            if next((cell for cell in texts[index] if cell not in _MISSING), "").startswith("{"):
                columns |= _from_dicts(texts[index], name, warnings)
                continue
            # A warning would show the column's name.
            notes = [] if names_machine(name) else warnings
            if (values := _from_text(texts[index], name, names, point, notes)) is not None:
                columns[name] = values
        elif pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            columns[name] = _floats(column)
        elif pa.types.is_timestamp(kind) and "time" in name.lower():
            columns[name] = _floats(column.cast(pa.int64())) / _TICKS_PER_SECOND[kind.unit]
    return {name: values for name, values in columns.items() if not identifies_machine(name, values)}
