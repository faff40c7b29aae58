"""Writes an `EpisodeBatch` as a standard Parquet file of one row group.

A general writer works out the nesting level and dictionary index of every value, which is half of all the
work of a build. Here both are known already: levels follow from the episodes' lengths, and the joins give
indices. Field numbers and constants are those of parquet.thrift in the format's specification.
"""

import struct
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import IdTexts, id_column
from movielens_assets.episodes.join import EpisodeBatch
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


def parquet_file(batch: EpisodeBatch) -> bytes:
    parts: list[bytes | pa.Buffer] = [_MAGIC]
    schema: list[Value] = [{4: b"schema", 5: len(batch.schema)}]
    chunks: list[Value] = []
    recent: deque[tuple[bytes, pa.Buffer]] = deque(maxlen=2)
    offset, unpacked_total = len(_MAGIC), 0
    for name, column_type in zip(batch.schema.names, batch.schema.types, strict=True):
        column: Coded | Array = getattr(batch, name)
        values, cells = (column.values, column.index) if isinstance(column, Coded) else (column, column)
        depth = 2 if name == "obs" else int(pa.types.is_list(column_type))
        texts = {"user_id": batch.user_texts, "movie_ids": batch.movie_texts}.get(name)
        kind = _BYTE_ARRAY if texts else _PHYSICAL_TYPES[values.dtype.name]
        if texts and not isinstance(column, Coded):
            column = Coded.of(column)
        rows_of_episode = (np.ones_like(batch.lengths), batch.lengths, batch.lengths + 1)[depth]

        page_offsets, unpacked = [], 0
        for page_type, details, body in _pages(column, rows_of_episode, depth, texts):
            # Actions have the indices of their movies, and rewards those of their ratings.
            if (packed := next((done for seen, done in recent if seen == body), None)) is None:
                recent.append((body, packed := _CODEC.compress(body)))
            header = encode({1: page_type, 2: len(body), 3: len(packed), **details})
            parts += [header, packed]
            page_offsets.append(offset)
            offset += len(header) + len(packed)
            unpacked += len(header) + len(body)

        metadata: dict[int, Value] = {
            1: kind,
            2: [_PLAIN, _RLE, _RLE_DICTIONARY] if isinstance(column, Coded) else [_PLAIN, _RLE],
            3: [name.encode(), *[b"list", b"element"] * depth],
            4: _ZSTD,
            5: I64(cells.size),
            6: I64(unpacked),
            7: I64(offset - page_offsets[0]),
            9: I64(page_offsets[isinstance(column, Coded)]),
        }
        if isinstance(column, Coded):
            metadata[11] = I64(page_offsets[0])
        if name in ("episode_id", "user_id") and not texts:  # so that a query for one user skips other files
            metadata[12] = {3: I64(0), 5: values.max().tobytes(), 6: values.min().tobytes()}
        chunks.append({2: I64(0), 3: metadata})
        schema += _schema_elements(name, kind, depth)
        unpacked_total += unpacked

    episodes = I64(len(batch.lengths))
    row_group: Value = {1: chunks, 2: I64(unpacked_total), 3: episodes}
    natural_orders: list[Value] = [{1: {}}] * len(chunks)
    footer = encode({1: 2, 2: schema, 3: episodes, 4: [row_group], 6: b"movielens-assets", 7: natural_orders})
    return b"".join([*parts, footer, struct.pack("<I", len(footer)), _MAGIC])


def _schema_elements(name: str, kind: int, depth: int) -> list[Value]:
    if depth == 0:
        as_text: dict[int, Value] = {6: _UTF8, 10: {_STRING: {}}} if kind == _BYTE_ARRAY else {}
        return [{1: kind, 3: _REQUIRED, 4: name.encode(), **as_text}]
    return [
        {3: _REQUIRED, 4: name.encode(), 5: 1, 6: _LIST, 10: {_LIST: {}}},
        {3: _REPEATED, 4: b"list", 5: 1},
        *_schema_elements("element", kind, depth - 1),
    ]


def _pages(
    column: Coded | Array, rows_of_episode: Array, depth: int, texts: IdTexts | None
) -> Iterator[tuple[int, dict[int, Value], bytes]]:
    """Each page's type, the header fields of that type, and its body. A page holds whole episodes."""
    cells, encoding = (column.index, _RLE_DICTIONARY) if isinstance(column, Coded) else (column, _PLAIN)
    if isinstance(column, Coded):
        plain = _byte_arrays(id_column(column.values, texts)) if texts else column.values.tobytes()
        yield _DICTIONARY_PAGE, {7: {1: len(column.values), 2: _PLAIN}}, plain
    width = cells.size // len(cells)
    edges = np.concatenate([[0], np.cumsum(rows_of_episode)])
    firsts = np.flatnonzero(np.diff(edges[:-1] * width // _PAGE_VALUES, prepend=-1))
    for first, stop in pairwise([*firsts, len(rows_of_episode)]):
        page = _rows_as_bytes(cells[edges[first] : edges[stop]])
        count = int(edges[stop] - edges[first]) * width
        body = _levels(rows_of_episode[first:stop], width, depth)
        if isinstance(column, Coded):
            # Indices of whole bytes are already bit-packed. A run holds whole groups of eight.
            size = cells.itemsize
            if size == 4 and len(column.values) <= 1 << 24:  # fastparquet misreads 32 bits
                size, page = 3, np.frombuffer(page, np.uint8).reshape(-1, 4)[:, :3].tobytes()
            body += [bytes([8 * size]), varint(-(-count // 8) << 1 | 1), page, bytes(-count % 8 * size)]
        elif cells.dtype == bool:
            body.append(np.packbits(np.frombuffer(page, bool), bitorder="little").tobytes())
        else:
            body.append(page)
        yield _DATA_PAGE, {5: {1: count, 2: encoding, 3: _RLE, 4: _RLE}}, b"".join(body)


def _byte_arrays(texts: pa.Array) -> bytes:
    """Each text after its length in four bytes."""
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1)
    lengths = np.diff(edges).astype("<u4").view(np.uint8)
    return np.insert(np.frombuffer(data, np.uint8, edges[-1]), np.repeat(edges[:-1], 4), lengths).tobytes()


def _rows_as_bytes(cells: Array) -> bytes:
    if cells.ndim == 2 and not cells.flags.c_contiguous:  # padded rows: copy each as one item
        cells = np.ascontiguousarray(cells.view(f"V{cells.shape[1] * cells.itemsize}"))
    return cells.tobytes()


def _levels(rows_of_episode: Array, width: int, depth: int) -> list[bytes]:
    """Repetition levels: 0 starts an episode, 1 a row, 2 goes on with it. Nothing is empty or null."""
    if depth == 0:
        return []
    rows = int(rows_of_episode.sum())
    starts = np.cumsum(rows_of_episode) - rows_of_episode
    if depth == 1:
        continues = np.ones(rows, bool)
        continues[starts] = False
        repetition = varint(-(-rows // 8) << 1 | 1) + np.packbits(continues, bitorder="little").tobytes()
    else:
        row = _run(1, 1) + (_run(width - 1, 2) if width > 1 else b"")
        runs = np.frombuffer(bytearray(row * rows), np.uint8)
        runs[starts * len(row) + 1] = 0
        repetition = runs.tobytes()
    definition = _run(rows * width, depth)
    return [struct.pack("<I", len(repetition)), repetition, struct.pack("<I", len(definition)), definition]


def _run(length: int, level: int) -> bytes:
    return varint(length << 1) + bytes([level])
