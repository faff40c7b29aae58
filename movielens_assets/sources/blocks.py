"""Defines the block: some rows of a table, in any format, that any thread can convert.

Each format has a module that cuts a file into blocks. Everything after that, which is finding the columns and
validating their values, is the same for all formats.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import to_arrow, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.sources.columns import BadHeaderError, Header, TableKind, header_key
from movielens_assets.sources.details import DETAIL
from movielens_assets.sources.files import CellError
from movielens_assets.sources.layout import SAMPLE_ROWS
from movielens_assets.tabular.delimited import BadValueError, Columns, Convert, T

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_UUID_DASHES = [8, 12, 16, 20]  # how many digits come before each


class Block(Protocol):
    """Holds some rows of a table."""

    @property
    def header(self) -> Header:
        """The table's columns, and which of them are read."""

    @property
    def opening(self) -> Columns:
        """A few rows of the wanted columns, not yet validated. In a first block they are the first rows."""

    def convert(self, convert: Convert[T]) -> list[T]:
        """Pass the wanted columns to `convert`, in batches. A refused value gets its file and line or row."""


@dataclass(frozen=True)
class ArrowBlock:
    """Holds rows that are Arrow arrays already.

    Attributes:
        name: What errors call the table.
        header: The table's columns.
        batch: The rows. It must have the wanted columns, and may have others.
        first_row: How many rows of the table come before these.
    """

    name: str
    header: Header
    batch: pa.RecordBatch
    first_row: int

    @property
    def opening(self) -> Columns:
        """The block's first rows."""
        return wanted_columns(self.header, self.batch.slice(0, SAMPLE_ROWS))

    def convert(self, convert: Convert[T]) -> list[T]:
        """Pass the wanted columns to `convert`, as one batch."""
        try:
            return [convert(wanted_columns(self.header, self.batch))]
        except BadValueError as error:
            problem = f"{self.name}, row {self.first_row + error.row + 1}{self._column_of(error)}: {error}"
            raise CellError(problem, *error.hints, column=error.column) from None
        except pa.ArrowException as error:
            raise unusable_column_error(self.name, error) from error

    def _column_of(self, error: BadValueError) -> str:
        """Name the column of a refused value, if it isn't called by the key with which the message starts."""
        key = error.column or str(error).partition(" ")[0]
        if key not in self.header.positions or header_key(self.header.name_of(key)) == header_key(key):
            return ""
        return f", column {self.header.name_of(key)!r}"


def match_header(name: str, kind: TableKind, column_names: list[str]) -> Header:
    """Find the kind's columns in a table whose header has no line to point to."""
    try:
        return kind.match(column_names)
    except BadHeaderError as error:
        raise SourceError(f"{name}: {error}", *error.hints) from None


def arrow_blocks(name: str, header: Header, batches: Iterable[pa.RecordBatch]) -> Iterator[ArrowBlock]:
    """Make a block of each batch of an Arrow stream that has rows."""
    first_row = 0
    for batch in batches:
        if batch.num_rows:
            yield ArrowBlock(name, header, batch, first_row)
            first_row += batch.num_rows


def wanted_columns(header: Header, batch: pa.RecordBatch) -> Columns:
    """Take the wanted columns from a batch, in types that the readers of values know."""
    columns = {}
    for key in header.own_positions:
        column = batch[header.name_of(key)]
        # A column that is only hashed stays in its dictionary, where a long text is stored once.
        columns[key] = column if key.startswith(DETAIL) else _plain(column)
    return header.with_constants(columns)


def unusable_column_error(name: str, error: pa.ArrowException) -> SourceError:
    """Make the error for a column whose type can't hold what it should, such as a list of ratings."""
    return SourceError(f"{name} has a column that can't be used: {error}")


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    if isinstance(column, pa.UuidArray):
        return _uuid_texts(column.storage)
    return column


def _uuid_texts(uuids: pa.Array) -> pa.Array:
    """Spell UUIDs as a CSV file of the same table would."""
    count = len(uuids)
    octets = np.frombuffer(uuids.buffers()[1], np.uint8, 16 * count, 16 * uuids.offset).reshape(count, 16)
    digits = _HEX_DIGITS[np.stack([octets >> 4, octets & 15], axis=2).reshape(count, 32)]
    letters = np.insert(digits, _UUID_DASHES, ord("-"), axis=1)
    offsets = np.arange(count + 1, dtype=np.int32) * letters.shape[1]
    is_valid = to_arrow(to_numpy(uuids.is_valid())).buffers()[1]
    return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters.ravel()), is_valid)
