"""Writes an `EpisodeBatch` as a standard Parquet file of one row group.

A general writer works out the nesting level and dictionary index of every value, which is half of all the
work of a build. Here both are known already: levels follow from the episodes' lengths, and the joins give
indices.

A file is a series of column chunks, and then a footer that describes them. A chunk is an optional dictionary
page and some data pages, and each page is a header and a compressed body. Headers and the footer are Thrift
structs, written here as dicts by field number. The numbers and constants are those of parquet.thrift in the
format's specification, and comments give the fields' names.
"""

import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import IdTexts, id_column
from movielens_assets.episodes.join import EpisodeBatch
from movielens_assets.episodes.schema import FEEDBACK_COLUMNS
from movielens_assets.episodes.thrift import I64, Value, encode, varint
from movielens_assets.ratings.bucket import Coded

_PHYSICAL_TYPES = {"bool": 0, "int32": 1, "int64": 2, "float32": 4, "float64": 5}
_BYTE_ARRAY, _UTF8, _STRING = 6, 0, 1
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_REQUIRED, _REPEATED, _LIST, _ZSTD = 0, 2, 3, 6
_MAGIC = b"PAR1"
_PAGE_VALUES = 1 << 20
_CODEC = pa.Codec("zstd", compression_level=1)


@dataclass(frozen=True)
class _Column:
    """Holds one column of a batch in the terms that Parquet needs.

    Attributes:
        name: The column's name.
        cells: The values, or their indices into `dictionary`. For `obs`, each row is one state.
        dictionary: The distinct values, if the column is dictionary-encoded.
        texts: The text of those values, if they are the keys of text ids.
        depth: How deep its lists are nested: 0 for a value per episode, 1 for one per step, and 2 for `obs`
            and the feedback.
        rows_of_episode: How many states or steps each episode has, or 1 at a depth of 0.
        list_sizes: For the feedback, how many of `cells` each step has.
    """

    name: str
    cells: Array
    dictionary: Array | None
    texts: IdTexts | None
    depth: int
    rows_of_episode: Array
    list_sizes: Array | None = None

    @property
    def entries(self) -> int:
        """Count the values, and the empty lists, which each take a value's place."""
        return self.cells.size + (0 if self.list_sizes is None else int((self.list_sizes == 0).sum()))

    @property
    def physical_type(self) -> int:
        """Return Parquet's number for the type of the values."""
        if self.texts:
            return _BYTE_ARRAY
        values = self.cells if self.dictionary is None else self.dictionary
        return _PHYSICAL_TYPES[values.dtype.name]


class _Page(NamedTuple):
    kind: int
    header_fields: dict[int, Value]  # those that only this kind of page has
    body: bytes


class _FileWriter:
    """Collects the bytes of a file, and keeps count of them."""

    def __init__(self) -> None:
        self.parts: list[bytes | pa.Buffer] = [_MAGIC]
        self.offset = len(_MAGIC)
        self.uncompressed_size = 0
        self._recent: deque[tuple[bytes, pa.Buffer]] = deque(maxlen=2)

    def write_page(self, page: _Page) -> None:
        """Append one page, with its header."""
        compressed = self._compress(page.body)
        # PageHeader: type, uncompressed_page_size, compressed_page_size.
        header = encode({1: page.kind, 2: len(page.body), 3: len(compressed), **page.header_fields})
        self.parts += [header, compressed]
        self.offset += len(header) + len(compressed)
        self.uncompressed_size += len(header) + len(page.body)

    def _compress(self, body: bytes) -> pa.Buffer:
        """Compress a body, unless it repeats a recent one.

        Actions have the same indices as the movies before them, and rewards the same as the ratings.
        """
        for recent_body, compressed in self._recent:
            if recent_body == body:
                return compressed
        compressed = _CODEC.compress(body)
        self._recent.append((body, compressed))
        return compressed


def parquet_file(batch: EpisodeBatch) -> bytes:
    """Encode a batch of episodes as the bytes of a Parquet file."""
    writer = _FileWriter()
    schema: list[Value] = [{4: b"schema", 5: len(batch.schema)}]  # SchemaElement: name, num_children
    chunks: list[Value] = []
    for field in batch.schema:
        column = _column_of(batch, field)
        chunks.append(_write_chunk(writer, column))
        schema += _schema_elements(column.name, column.physical_type, column.depth)

    episodes = I64(len(batch.lengths))
    # RowGroup: columns, total_byte_size, num_rows.
    row_group: Value = {1: chunks, 2: I64(writer.uncompressed_size), 3: episodes}
    natural_orders: list[Value] = [{1: {}}] * len(chunks)
    # FileMetaData: version, schema, num_rows, row_groups, created_by, column_orders.
    footer = encode({1: 2, 2: schema, 3: episodes, 4: [row_group], 6: b"movielens-assets", 7: natural_orders})
    return b"".join([*writer.parts, footer, struct.pack("<I", len(footer)), _MAGIC])


def _column_of(batch: EpisodeBatch, field: pa.Field) -> _Column:
    values = batch.column(field.name)
    if field.name in FEEDBACK_COLUMNS:
        assert batch.feedback is not None and not isinstance(values, Coded)
        return _Column(field.name, values, None, None, 2, batch.lengths, batch.feedback.counts)
    texts = {"user_id": batch.user_texts, "movie_ids": batch.movie_texts}.get(field.name)
    if texts and not isinstance(values, Coded):
        values = Coded.of(values)
    if field.name == "obs":
        depth = 2
        rows_of_episode = batch.lengths + 1
    elif pa.types.is_list(field.type):
        depth = 1
        rows_of_episode = batch.lengths
    else:
        depth = 0
        rows_of_episode = np.ones_like(batch.lengths)
    if isinstance(values, Coded):
        return _Column(field.name, values.index, values.values, texts, depth, rows_of_episode)
    return _Column(field.name, values, None, texts, depth, rows_of_episode)


def _write_chunk(writer: _FileWriter, column: _Column) -> Value:
    """Write the pages of one column, and return the ColumnChunk that describes them."""
    start = writer.offset
    uncompressed_before = writer.uncompressed_size
    encodings: list[Value] = [_PLAIN, _RLE]
    if column.dictionary is not None:
        encodings.append(_RLE_DICTIONARY)
        writer.write_page(_dictionary_page(column.dictionary, column.texts))
    data_start = writer.offset
    for page in _data_pages(column):
        writer.write_page(page)

    metadata: dict[int, Value] = {
        1: column.physical_type,
        2: encodings,
        3: [column.name.encode(), *[b"list", b"element"] * column.depth],  # path_in_schema
        4: _ZSTD,
        5: I64(column.entries),  # num_values
        6: I64(writer.uncompressed_size - uncompressed_before),
        7: I64(writer.offset - start),  # total_compressed_size
        9: I64(data_start),
    }
    if column.dictionary is not None:
        metadata[11] = I64(start)  # dictionary_page_offset
    elif column.name in ("episode_id", "user_id"):
        # Statistics: null_count, max_value, min_value. With them, a query for one user skips other files.
        metadata[12] = {3: I64(0), 5: column.cells.max().tobytes(), 6: column.cells.min().tobytes()}
    return {2: I64(0), 3: metadata}  # file_offset, meta_data


def _schema_elements(name: str, physical_type: int, depth: int) -> list[Value]:
    """Describe a column as SchemaElements. Each level of lists takes two.

    The fields are 1 type, 3 repetition_type, 4 name, 5 num_children, 6 converted_type and 10 logicalType.
    """
    if depth == 0:
        element: dict[int, Value] = {1: physical_type, 3: _REQUIRED, 4: name.encode()}
        if physical_type == _BYTE_ARRAY:
            element |= {6: _UTF8, 10: {_STRING: {}}}
        return [element]
    return [
        {3: _REQUIRED, 4: name.encode(), 5: 1, 6: _LIST, 10: {_LIST: {}}},
        {3: _REPEATED, 4: b"list", 5: 1},
        *_schema_elements("element", physical_type, depth - 1),
    ]


def _dictionary_page(values: Array, texts: IdTexts | None) -> _Page:
    body = _byte_arrays(id_column(values, texts)) if texts else values.tobytes()
    # DictionaryPageHeader: num_values, encoding.
    return _Page(_DICTIONARY_PAGE, {7: {1: len(values), 2: _PLAIN}}, body)


def _data_pages(column: _Column) -> Iterator[_Page]:
    """Cut a column into pages of whole episodes, with about `_PAGE_VALUES` values each."""
    if column.list_sizes is not None:
        yield _ragged_page(column, column.list_sizes)
        return
    width = column.cells.size // len(column.cells)
    edges = np.concatenate([[0], np.cumsum(column.rows_of_episode)])
    first_episodes = np.flatnonzero(np.diff(edges[:-1] * width // _PAGE_VALUES, prepend=-1))
    encoding = _PLAIN if column.dictionary is None else _RLE_DICTIONARY
    for first, stop in pairwise([*first_episodes, len(column.rows_of_episode)]):
        cells = column.cells[edges[first] : edges[stop]]
        body = _levels(column.rows_of_episode[first:stop], width, column.depth)
        if column.dictionary is not None:
            body += _packed_indices(cells, len(column.dictionary))
        elif cells.dtype == bool:
            body.append(np.packbits(cells, bitorder="little").tobytes())
        else:
            body.append(_rows_as_bytes(cells))
        # DataPageHeader: num_values, and the encodings of the values and of both kinds of levels.
        yield _Page(_DATA_PAGE, {5: {1: cells.size, 2: encoding, 3: _RLE, 4: _RLE}}, b"".join(body))


def _ragged_page(column: _Column, sizes: Array) -> _Page:
    """Encode a column that has a list of any length for each step, as one page.

    The repetition levels are as `_levels` describes them. An empty list has an entry without a value, whose
    definition level is 1. That of a value is 2.
    """
    entries = np.maximum(sizes, 1)
    step_starts = np.cumsum(entries) - entries
    repetition = np.full(column.entries, 2, np.uint8)
    repetition[step_starts] = 1
    repetition[step_starts[np.cumsum(column.rows_of_episode) - column.rows_of_episode]] = 0
    definition = np.full(column.entries, 2, np.uint8)
    definition[step_starts[sizes == 0]] = 1

    body = []
    for levels in (repetition, definition):
        # A level takes two bits, and the first of each four has a byte's lowest ones.
        fours = np.pad(levels, (0, -len(levels) % 8)).reshape(-1, 4)
        packed = fours[:, 0] | fours[:, 1] << 2 | fours[:, 2] << 4 | fours[:, 3] << 6
        encoded = _bit_packing_header(len(levels)) + packed.tobytes()
        body += [struct.pack("<I", len(encoded)), encoded]
    header: dict[int, Value] = {5: {1: column.entries, 2: _PLAIN, 3: _RLE, 4: _RLE}}
    return _Page(_DATA_PAGE, header, b"".join([*body, column.cells.tobytes()]))


def _packed_indices(indices: Array, dictionary_size: int) -> list[bytes]:
    """Encode dictionary indices by bit-packing. At a width of whole bytes, their memory already is that."""
    data = _rows_as_bytes(indices)
    index_bytes = indices.itemsize
    if index_bytes == 4 and dictionary_size <= 1 << 24:  # fastparquet misreads a width of 32 bits
        index_bytes = 3
        data = np.frombuffer(data, np.uint8).reshape(-1, 4)[:, :3].tobytes()
    padding = bytes(-indices.size % 8 * index_bytes)
    return [bytes([8 * index_bytes]), _bit_packing_header(indices.size), data, padding]


def _byte_arrays(texts: pa.Array) -> bytes:
    """Encode texts as Parquet's plain byte arrays: each has its length in four bytes before it."""
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1)
    lengths = np.diff(edges).astype("<u4").view(np.uint8)
    return np.insert(np.frombuffer(data, np.uint8, edges[-1]), np.repeat(edges[:-1], 4), lengths).tobytes()


def _rows_as_bytes(cells: Array) -> bytes:
    if cells.ndim == 2 and not cells.flags.c_contiguous:
        # The rows have padding between them. Copying each as one item is far quicker than cell by cell.
        cells = np.ascontiguousarray(cells.view(f"V{cells.shape[1] * cells.itemsize}"))
    return cells.tobytes()


def _levels(rows_of_episode: Array, width: int, depth: int) -> list[bytes]:
    """Encode the repetition and definition levels, which tell a reader where each list begins.

    A value's repetition level is 0 if it starts an episode, 1 if it starts a step or a state, and 2 if it
    goes on with a state. No list is empty and nothing is null, so each definition level is the depth.
    """
    if depth == 0:
        return []
    rows = int(rows_of_episode.sum())
    starts = np.cumsum(rows_of_episode) - rows_of_episode
    if depth == 1:
        continues = np.ones(rows, bool)
        continues[starts] = False
        repetition = _bit_packing_header(rows) + np.packbits(continues, bitorder="little").tobytes()
    else:
        # Every state has the same few bytes. Only the level in the second byte differs at an episode's start.
        state = _repeated_level(1, count=1)
        if width > 1:
            state += _repeated_level(2, count=width - 1)
        encoded = np.frombuffer(bytearray(state * rows), np.uint8)
        encoded[starts * len(state) + 1] = 0
        repetition = encoded.tobytes()
    definition = _repeated_level(depth, count=rows * width)
    return [struct.pack("<I", len(repetition)), repetition, struct.pack("<I", len(definition)), definition]


def _repeated_level(level: int, count: int) -> bytes:
    """Encode a level that repeats, with run-length encoding."""
    return varint(count << 1) + bytes([level])


def _bit_packing_header(count: int) -> bytes:
    """Announce this many bit-packed values. They come in whole groups of eight."""
    return varint(ceil(count / 8) << 1 | 1)
