"""Encodes and decodes one block of a sorted run. A block is an Arrow IPC stream with a single batch.

The rows are sorted by user, so the user column is run-end encoded: it holds each user once. Columns with few
distinct values are dictionary-encoded. Text ids are stored as text, and hashed into keys again when read.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, spans, strings, table_of, to_arrow, to_numpy
from movielens_assets.common.ids import IdTexts, id_column, id_keys
from movielens_assets.common.sorting import find_sorted, group_starts
from movielens_assets.ratings.bucket import Coded, coded_ratings
from movielens_assets.sources import CONTEXT, Ratings

UserRange = tuple[int, int]  # the keys of the first user and the last
# A range of users, or the sorted keys of some users.
WantedUsers = UserRange | Array
_FEW_LABELS = 64


def encode_block(rows: Ratings) -> pa.Buffer:
    """Encode rows that are sorted by user."""
    starts = group_starts(rows.user_id)
    users = rows.user_id[starts]
    ends = to_arrow(np.append(starts[1:], len(rows)))

    def run_end_encoded(per_user: pa.Array) -> pa.Array:
        kind = pa.run_end_encoded(pa.int64(), per_user.type)
        return pa.Array.from_buffers(kind, len(rows), [None], children=[ends, per_user])

    columns = rows.columns()
    columns["user_id"] = run_end_encoded(to_arrow(users))
    columns["rating"] = _dictionary(coded_ratings(rows.rating))
    if "movie_id" in rows.texts:
        columns["movie_id"] = _dictionary(Coded.of(rows.movie_id), rows.texts["movie_id"])
    categories = [name for name in rows.texts if name.startswith(CONTEXT)]
    for name in ("profile", "event", "file", *categories):
        if name in columns:
            columns[name] = _dictionary(Coded.of(columns[name]), rows.texts.get(name))
    if "user_id" in rows.texts:
        columns["user_text"] = run_end_encoded(id_column(users, rows.texts["user_id"]))

    table = table_of(**columns)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _dictionary(column: Coded, texts: IdTexts | None = None) -> pa.Array:
    values = id_column(column.values, texts)
    return pa.DictionaryArray.from_arrays(to_arrow(column.index), values, safe=False)


def decode_block(data: pa.Buffer, wanted: WantedUsers, file: int | None) -> Ratings | None:
    """Decode the rows of the wanted users, or return None if the block has none.

    Args:
        data: The block.
        wanted: The users whose rows to keep.
        file: If given, each row gets the position of its source file, counted on from this one.
    """
    stored = _stored_columns(data)
    user_column = stored.pop("user_id")
    users = to_numpy(user_column.values)
    edges = np.append(0, to_numpy(user_column.run_ends))
    if isinstance(wanted, tuple):
        kept = np.flatnonzero((users >= wanted[0]) & (users <= wanted[1]))
    else:
        kept = np.flatnonzero(find_sorted(wanted, users)[1])
    if len(kept) == 0:
        return None
    lengths = edges[kept + 1] - edges[kept]
    # The rows of a range of users lie together, and a slice is quicker than their positions.
    is_range = isinstance(wanted, tuple)
    rows = slice(edges[kept[0]], edges[kept[-1] + 1]) if is_range else spans(edges[kept], lengths)

    columns = {"user_id": np.repeat(users[kept], lengths)}
    texts = {}
    if "user_text" in stored:
        texts["user_id"] = IdTexts(users[kept], stored.pop("user_text").values.take(to_arrow(kept)))
    # Everything is copied out. Otherwise a few rows would keep their whole block in memory.
    for name, column in stored.items():
        if not pa.types.is_dictionary(column.type):
            columns[name] = to_numpy(column)[rows].copy()
        elif name.startswith(CONTEXT) and len(column.dictionary) <= _FEW_LABELS:
            texts[name] = _hashed_labels(tuple(column.dictionary.to_pylist()))
            columns[name] = texts[name].keys.take(to_numpy(column.indices)[rows])
        elif pa.types.is_string(column.type.value_type):
            used = Coded.of(to_numpy(column.indices)[rows])
            distinct = column.dictionary.take(to_arrow(used.values))
            texts[name] = IdTexts(id_keys(distinct), distinct)
            columns[name] = texts[name].keys.take(used.index)
        else:
            columns[name] = to_numpy(column.dictionary).take(to_numpy(column.indices)[rows])
    if file is not None:
        columns["file"] = np.full(len(columns["user_id"]), file, np.int32) + columns.get("file", 0)
    return Ratings.of(columns, texts)


@lru_cache(maxsize=256)
def _hashed_labels(labels: tuple[str, ...]) -> IdTexts:
    """Hash a category's few labels. Nearly all blocks have the same ones, so the result is cached."""
    texts = strings(labels)
    return IdTexts(id_keys(texts), texts)


def _stored_columns(data: pa.Buffer) -> dict[str, pa.Array]:
    if data[:6].to_pybytes() == b"ARROW1":  # a bucket of format 1 is one block, in Arrow's file format
        batch = pa.ipc.open_file(data).get_batch(0)
    else:
        batch = pa.ipc.open_stream(data).read_next_batch()
    return dict(zip(batch.schema.names, batch.columns, strict=True))
