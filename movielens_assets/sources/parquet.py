"""Cuts a Parquet file into blocks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets.sources.blocks import ArrowBlock, arrow_blocks, match_header
from movielens_assets.sources.columns import Header, TableKind
from movielens_assets.sources.details import DETAIL
from movielens_assets.sources.files import SourceFile

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData, ParquetFile

_TEXT_ROW_BYTES = 32  # a block has about the rows that as many bytes of text would


def parquet_blocks(
    file: SourceFile, kind: TableKind, size: int, limit: int
) -> Iterator[tuple[ArrowBlock, float]]:
    """Yield blocks of about `size` bytes, each with the share of the file that has been read.

    A file whose wanted columns hold more than `limit` bytes is refused.
    """
    with _opened(file) as (stream, metadata):
        header = match_header(file.name, kind, metadata.schema.to_arrow_schema().names)
        total_rows = metadata.num_rows
        total_bytes = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        # Equal values in a row pack to nothing, so rows count as well as bytes.
        if limits.is_bomb(max(total_rows, total_bytes), stream.size()):
            raise limits.bomb_error(file)
        row_bytes = max(_TEXT_ROW_BYTES, total_bytes // max(1, total_rows))
        names = [header.name_of(key) for key in header.own_positions]
        batches = _batches(stream, metadata, names, max(1, size // row_bytes))

        rows_read = 0
        bytes_read = 0
        for block in arrow_blocks(file.name, header, batches):
            block.batch.validate(full=True)
            block_bytes = sum(_decoded_size(block.batch[name]) for name in _decoded_names(header))
            if block_bytes > limits.TABLE_BYTES:
                raise limits.bomb_error(file)
            bytes_read += block_bytes
            if bytes_read > limit:
                raise SourceError(f"{file} holds more than the limit of {limit // limits.MIB:,} MiB.")
            rows_read += block.batch.num_rows
            yield block, min(1.0, rows_read / max(1, total_rows))
        if rows_read != total_rows:
            raise SourceError(
                f"{file} is a damaged Parquet file: it gave {rows_read:,} of its {total_rows:,} rows."
            )


def parquet_names(file: SourceFile) -> list[str]:
    """Read the names of a Parquet file's columns."""
    with _opened(file) as (_, metadata):
        return list(metadata.schema.to_arrow_schema().names)


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[pa.NativeFile, "FileMetaData"]]:
    """Open the file and read its footer. Any failure while it is open is reported as damage."""
    import pyarrow.parquet as pq  # most sources are text, and needn't wait for this

    try:
        with _seekable(file) as stream:
            yield stream, pq.read_metadata(stream)
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise SourceError(f"{file} is a damaged Parquet file, perhaps cut short: {error}") from error


def _seekable(file: SourceFile) -> pa.NativeFile:
    if file.path and not file.member and file.stored_bytes(0, 4) == b"PAR1":
        if isinstance(file.path, Path):
            return pa.OSFile(bytes(file.path))
        return pa.PythonFile(file.path.open("rb"))
    # Parquet is read out of order, which a compressed stream can't be.
    content = pa.BufferOutputStream()
    for data, _ in file.stream(limits.MIB, limits.PACKED_PARQUET_BYTES):
        content.write(data)
    return pa.BufferReader(content.getvalue())


def _batches(
    stream: pa.NativeFile, metadata: "FileMetaData", names: list[str], batch_rows: int
) -> Iterator[pa.RecordBatch]:
    """Read the columns in batches. Texts stay in their dictionaries, where their size can be checked."""
    texts = [leaf.path for leaf in metadata.schema if leaf.physical_type == "BYTE_ARRAY"]
    rows_given = 0
    try:
        for batch in _reader(stream, metadata, texts).iter_batches(
            batch_rows, columns=names, use_threads=False
        ):
            rows_given += batch.num_rows
            yield batch
    except (OSError, pa.ArrowNotImplementedError):
        # Arrow can't read delta-encoded text as a dictionary, nor nested text of several row groups. The
        # footer lists each column's encodings, but asking a damaged one for them aborts the process.
        fewer_rows = max(1, batch_rows // 8)
        for batch in _reader(stream, metadata, []).iter_batches(fewer_rows, columns=names, use_threads=False):
            yield batch.slice(min(rows_given, batch.num_rows))
            rows_given = max(0, rows_given - batch.num_rows)


def _reader(stream: pa.NativeFile, metadata: "FileMetaData", dictionaries: list[str]) -> "ParquetFile":
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        stream,
        metadata=metadata,
        read_dictionary=dictionaries,
        pre_buffer=False,
        buffer_size=limits.MIB,
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
    )


def _decoded_names(header: Header) -> list[str]:
    """List the columns that are taken out of their dictionaries. Those that are only hashed never are."""
    return [header.name_of(key) for key in header.own_positions if not key.startswith(DETAIL)]


def _decoded_size(column: pa.Array) -> int:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return _decoded_size(column.flatten())
    if pa.types.is_dictionary(column.type) and not pa.types.is_primitive(column.type.value_type):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    return int(column.nbytes)
