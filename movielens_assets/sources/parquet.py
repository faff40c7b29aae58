"""Reads a Parquet file in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets.sources.columns import BadHeaderError, Kind
from movielens_assets.sources.files import CellError, SourceFile
from movielens_assets.tabular.delimited import BadValueError, Columns, Convert

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData

T = TypeVar("T")

_BATCH_ROWS = 1 << 18


@dataclass(frozen=True)
class ParquetBlock:
    file: SourceFile
    header: list[str]
    positions: dict[str, int]
    columns: Columns
    first_row: int

    @property
    def opening(self) -> Columns:
        return {name: column.slice(0, 20) for name, column in self.columns.items()}

    def convert(self, convert: Convert[T]) -> list[T]:
        try:
            return [convert(self.columns)]
        except BadValueError as error:
            raise CellError(
                f"{self.file}, row {self.first_row + error.row + 1}: {error}", error.column
            ) from None
        except pa.ArrowException as error:
            raise SourceError(f"{self.file} has a column that can't be used: {error}") from error


def is_parquet(file: SourceFile) -> bool:
    return file.head().startswith(b"PAR1")


def parquet_blocks(file: SourceFile, kind: Kind, most_bytes: int) -> Iterator[tuple[ParquetBlock, float]]:
    """Batches of the kind's columns, each with the share of the file read so far."""
    import pyarrow.parquet as pq  # most sources are text

    try:
        with _open(file) as stream:
            metadata = pq.read_metadata(stream)
            # Texts stay in their dictionaries until it is known how large they would be outside.
            texts = _dictionary_texts(metadata)
            reader = pq.ParquetFile(
                stream,
                metadata=metadata,
                read_dictionary=texts,
                pre_buffer=False,
                buffer_size=limits.MIB,
                page_checksum_verification=True,
            )
            names, total = reader.schema_arrow.names, metadata.num_rows
            positions = kind.locate(names)
            columns = {column: names[position] for column, position in positions.items()}
            # A run of equal values packs to nothing, so rows count as well as bytes.
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            if limits.is_bomb(max(total, sum(group.total_byte_size for group in groups)), stream.size()):
                raise SourceError(f"{file} {limits.BOMB}")
            done = unpacked = 0
            for batch in reader.iter_batches(_BATCH_ROWS, columns=list(columns.values()), use_threads=False):
                batch.validate(full=True)
                size = sum(map(_plain_size, batch.columns))
                unpacked += size
                if size > limits.TABLE_BYTES:
                    raise SourceError(f"{file} {limits.BOMB}")
                if unpacked > most_bytes:
                    raise SourceError(f"{file} holds more than the limit of {most_bytes >> 20:,} MiB.")
                if batch.num_rows:
                    arrays = {column: _plain(batch[name]) for column, name in columns.items()}
                    yield (
                        ParquetBlock(file, names, positions, arrays, done),
                        min(1.0, (done + batch.num_rows) / max(1, total)),
                    )
                    done += batch.num_rows
            if done != total:
                raise SourceError(
                    f"{file} is a damaged Parquet file: it gave {done:,} of its {total:,} rows."
                )
    except BadHeaderError as error:
        raise SourceError(f"{file}: {error}") from None
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise SourceError(f"{file} is a damaged Parquet file, perhaps cut short: {error}") from error


def _dictionary_texts(metadata: "FileMetaData") -> list[str]:
    """List the text columns that Arrow can read as dictionaries. It can't if they are delta-encoded."""
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    paths = []
    for position, leaf in enumerate(metadata.schema):
        encodings = {encoding for group in groups for encoding in group.column(position).encodings}
        if leaf.physical_type == "BYTE_ARRAY" and not any(name.startswith("DELTA") for name in encodings):
            paths.append(leaf.path)
    return paths


def _open(file: SourceFile) -> pa.NativeFile:
    if file.path and not file.member and file.stored_bytes(0, 4) == b"PAR1":
        return (
            pa.OSFile(bytes(file.path))
            if isinstance(file.path, Path)
            else pa.PythonFile(file.path.open("rb"))
        )
    # Parquet is read out of order, which a packed stream can't be.
    content = pa.BufferOutputStream()
    for data, _ in file.stream(limits.MIB, limits.PACKED_PARQUET_BYTES):
        content.write(data)
    return pa.BufferReader(content.getvalue())


def _plain_size(column: pa.Array) -> int:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return _plain_size(column.flatten())
    if pa.types.is_dictionary(column.type) and not pa.types.is_primitive(column.type.value_type):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    return int(column.nbytes)


def _plain(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
