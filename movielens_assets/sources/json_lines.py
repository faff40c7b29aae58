"""Cuts JSON Lines into blocks. Each line is an object, whose keys are the columns."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa

from movielens_assets.common.arrays import one_array, strings
from movielens_assets.common.text import quoted
from movielens_assets.sources import limits
from movielens_assets.sources.blocks import match_header, unusable_column_error, wanted_columns
from movielens_assets.sources.chunks import Chunk, chunks
from movielens_assets.sources.columns import Header, TableKind
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.layout import SAMPLE_ROWS
from movielens_assets.tabular.delimited import BadValueError, Columns, Convert, T
from movielens_assets.tabular.lines import COMMENT, Line, filled_lines

# An object may leave out any key, so the columns are the keys within this many bytes of the file's start.
_OPENING_BYTES = limits.MIB


@dataclass(frozen=True)
class JsonBlock:
    """Holds whole lines of a JSON Lines file.

    Attributes:
        chunk: The lines.
        kind: The columns to find.
        header: The keys at the start of the file.
        first_rows: The file's first objects, with those keys.
    """

    chunk: Chunk
    kind: TableKind
    header: Header
    first_rows: pa.RecordBatch

    @property
    def opening(self) -> Columns:
        """The file's first rows."""
        return wanted_columns(self.header, self.first_rows)

    def convert(self, convert: Convert[T]) -> list[T]:
        """Parse the lines, and pass the wanted columns to `convert` as one batch."""
        chunk = self.chunk.as_utf8()
        batch = _parse(chunk, self.first_rows.schema)
        if batch.num_rows == 0:
            return []
        header = self._header_of(batch)
        try:
            return [convert(wanted_columns(header, batch))]
        except BadValueError as error:
            line = next(islice(_object_lines(chunk), error.row, None), None)
            position = line.start if line else 0
            raise chunk.error(position, str(error), *error.hints, column=error.column) from None
        except pa.ArrowException as error:
            raise unusable_column_error(chunk.file.name, error) from error

    def _header_of(self, batch: pa.RecordBatch) -> Header:
        """Find the columns among this block's keys. Refuse a new key that would have played a role."""
        header = match_header(self.chunk.file.name, self.kind, batch.schema.names)
        for key in header.positions.keys() & self.kind.names.keys():
            name = header.name_of(key)
            if key not in self.header.positions or name != self.header.name_of(key):
                position = max(0, self.chunk.data.find(f'"{name}"'.encode()))
                raise self.chunk.error(
                    position,
                    f"the key {quoted(name)} is in none of the file's first objects. Give it to the first "
                    "object too, with null if it has no value.",
                )
        return header


def json_blocks(
    file: SourceFile, file_chunks: Iterable[tuple[Chunk, float]], kind: TableKind
) -> Iterator[tuple[JsonBlock, float]]:
    """Make a block of each of a file's chunks, and pass on its share of the file."""
    first_rows = read_first_objects(file)
    header = match_header(file.name, kind, first_rows.schema.names)
    for chunk, share in file_chunks:
        yield JsonBlock(chunk, kind, header, first_rows), share


def read_first_objects(file: SourceFile) -> pa.RecordBatch:
    """Read the first objects of the whole file, with a column for every key near its start."""
    chunk, _ = next(chunks(replace(file, span=None), _OPENING_BYTES, limits.RATINGS_BYTES))
    return _parse(chunk.as_utf8(), pa.schema([])).slice(0, SAMPLE_ROWS)


def _parse(chunk: Chunk, known: pa.Schema) -> pa.RecordBatch:
    """Parse objects into columns: first the known keys, even if no object has them, and then any others."""
    try:
        columns = _parse_with_arrow(chunk, known)
    except pa.ArrowException:
        columns = _parse_by_line(chunk)
    count = len(next(iter(columns.values()), ()))
    absent = {name: pa.nulls(count, pa.string()) for name in known.names}
    columns = absent | columns
    return pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))


def _parse_with_arrow(chunk: Chunk, known: pa.Schema) -> Columns:
    from pyarrow import json as arrow_json  # most sources are CSV, and needn't wait for this

    # Left to itself, Arrow takes text for timestamps in some blocks and not in others.
    texts = [each.name for each in known if each.type == pa.string() or pa.types.is_timestamp(each.type)]
    table = arrow_json.read_json(
        pa.BufferReader(chunk.data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
        arrow_json.ParseOptions(explicit_schema=pa.schema([(name, pa.string()) for name in texts])),
    )
    return {name: one_array(table[name]) for name in table.column_names}


def _parse_by_line(chunk: Chunk) -> Columns:
    """Parse in Python, which finds a damaged line, and takes a key that is a number here and text there."""
    objects = []
    for line in _object_lines(chunk):
        try:
            parsed = json.loads(line.text)
            json.dumps(parsed, ensure_ascii=False).encode()  # half of a surrogate pair is no text
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise chunk.error(line.start, f"expected one whole JSON object, but found {quoted(line.text)}.")
        objects.append(parsed)
    names = dict.fromkeys(name for each in objects for name in each)
    return {name: _column_of([each.get(name) for each in objects]) for name in names}


def _column_of(values: Sequence[Any]) -> pa.Array:
    """Make a column of the values' own type, or of text if they have several."""
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values)
    return strings([_spelled(value) for value in values])


def _spelled(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def _object_lines(chunk: Chunk) -> Iterator[Line]:
    return (line for line in filled_lines(chunk.data) if not line.text.startswith(COMMENT))
