"""Reads a table in memory, such as a DataFrame or a query's result, through its Arrow stream.

A stream may be readable only once, but validation sometimes goes over a table again, as when its ids turn out
to be text. So each stream is first copied to a temporary file, the *spool*, one batch at a time. From then on
it is read as a file is.
"""

import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import xxhash

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets.sources.blocks import ArrowBlock, match_header
from movielens_assets.sources.columns import TableKind
from movielens_assets.sources.files import SourceFile

# Batches are cut at fixed rows, so that a table's bytes don't depend on how its library happened to chunk it.
BATCH_ROWS = 1 << 17


class ArrowStream(Protocol):
    """This is any table that offers Arrow's C stream interface, as those of pandas, Polars and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class SpooledBatch(NamedTuple):
    """Says where a batch lies in a spool, and how many rows of its table come before it."""

    offset: int
    size: int
    first_row: int
    checksum: str


class Spool:
    """A spool holds batches of rows in a temporary file. It has no name, so even a kill leaves nothing."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, batch: pa.RecordBatch, first_row: int) -> SpooledBatch:
        """Append a batch."""
        data = batch.serialize()
        offset = self._file.tell()
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise SourceError(
                f"Can't copy a table to {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        return SpooledBatch(offset, data.size, first_row, xxhash.xxh3_128_hexdigest(data))

    def read(self, place: SpooledBatch, schema: pa.Schema) -> pa.RecordBatch:
        """Read a batch back. Several threads may do so at once."""
        data = os.pread(self._file.fileno(), place.size, place.offset)
        return pa.ipc.read_record_batch(pa.py_buffer(data), schema)


@dataclass(frozen=True, kw_only=True)
class SpooledTable(SourceFile):
    """A spooled table stands in for a file. Only its own process can read it.

    Its `span` is a range of batches, where that of a file is a range of bytes.
    """

    spool: Spool = field(repr=False)
    schema: pa.Schema = field(repr=False)
    batches: tuple[SpooledBatch, ...] = field(repr=False)

    def digest(self) -> str:
        """Hash the names and types of the columns, and the rows within the span."""
        columns = [(column.name, str(column.type)) for column in self.schema]
        checksums = [batch.checksum for batch in self._batches_in_span()]
        return xxhash.xxh3_128_hexdigest(ascii([columns, checksums]).encode())

    def spans(self, size: int) -> list[range]:
        """Cut the table into spans of about `size` bytes. It keeps its earlier spans when it gains rows."""
        step = max(1, size // self.batches[0].size)
        return [range(start, start + step) for start in range(0, len(self.batches), step)]

    def blocks(self, kind: TableKind, limit: int) -> Iterator[tuple[ArrowBlock, float]]:
        """Yield a block for each batch, with the share that has been read. Refuse more than `limit` bytes."""
        if self.size > limit:
            raise SourceError(f"{self} holds more than the limit of {limit // limits.MIB:,} MiB.")
        places = self._batches_in_span()
        if not places:
            return
        header = match_header(self.name, kind, self.schema.names)
        for number, place in enumerate(places, 1):
            batch = self.spool.read(place, self.schema)
            yield ArrowBlock(self.name, header, batch, place.first_row), number / len(places)

    def _batches_in_span(self) -> tuple[SpooledBatch, ...]:
        return self.batches if self.span is None else self.batches[self.span.start : self.span.stop]


def spool_table(spool: Spool, name: str, table: object) -> SpooledTable:
    """Copy a table into a spool, in one pass over its stream. `name` is what errors call it."""
    if not hasattr(table, "__arrow_c_stream__"):
        raise SourceError(
            f"{name} is no table: its type is {type(table).__name__}. Expected a pandas or Polars DataFrame, "
            "an Arrow table, a DuckDB relation, or anything else with an Arrow stream."
        )
    places = []
    rows = 0
    try:
        with _open_stream(table) as stream:
            schema = pa.schema([(column.name, _plain_type(column.type)) for column in stream.schema])
            for batch in _even_batches(stream, schema):
                places.append(spool.write(batch, rows))
                rows += batch.num_rows
    except SourceError:
        raise
    except Exception as error:  # the stream runs another library's code, which raises errors of its own
        where = f" past row {rows:,}" if rows else ""
        cause = "; ".join(map(str, error.args))
        raise SourceError(f"{name} can't be read{where}: {cause}") from error
    size = sum(place.size for place in places)
    return SpooledTable(name, size, spool=spool, schema=schema, batches=tuple(places))


def _open_stream(table: Any) -> pa.RecordBatchReader:
    """Open a table's stream. The index of a pandas DataFrame counts as a column if it has a name."""
    pandas = sys.modules.get("pandas")  # if it isn't imported, this is no DataFrame of its
    if pandas and isinstance(table, pandas.DataFrame):
        # pandas' own stream leaves out an index of consecutive ids, and keeps one that has no name.
        levels = [name for name in table.index.names if name is not None and name not in table.columns]
        frame = table.reset_index(levels) if levels else table
        table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.RecordBatchReader.from_stream(table)


def _even_batches(stream: pa.RecordBatchReader, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Cut a stream into batches of `BATCH_ROWS` rows, with the plain types of this schema."""
    waiting: list[pa.RecordBatch] = []
    room = BATCH_ROWS
    for batch in stream:
        while batch.num_rows:
            part, batch = batch.slice(0, room), batch.slice(min(room, batch.num_rows))
            columns = [_plain(column) for column in part.columns]
            waiting.append(pa.RecordBatch.from_arrays(columns, schema=schema))
            room -= part.num_rows
            if room == 0:
                yield pa.concat_batches(waiting)
                waiting, room = [], BATCH_ROWS
    if waiting:
        yield pa.concat_batches(waiting)


def _plain(column: pa.Array) -> pa.Array:
    """Cast a column to its plain type. Arrow can't decode a dictionary of string views in one step."""
    return column.cast(_plain_type(column.type, decode=False)).cast(_plain_type(column.type))


def _plain_type(kind: pa.DataType, *, decode: bool = True) -> pa.DataType:
    """Replace views and dictionaries, of which each slice would carry the values of the whole column."""
    plain = partial(_plain_type, decode=decode)
    if pa.types.is_dictionary(kind):
        return plain(kind.value_type) if decode else pa.dictionary(kind.index_type, plain(kind.value_type))
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(plain(kind.value_type))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(plain(kind.value_type), kind.list_size)
    if pa.types.is_map(kind):  # pyarrow 23 aborts the process when it casts one of DuckDB's maps to a map
        return pa.list_(plain(pa.struct([kind.key_field, kind.item_field])))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, plain(each.type)) for each in kind])
    return kind
