"""Sorted runs: ratings by user, then time, then position in the source, and otherwise as they were parsed.

A run's file is a series of blocks that each stand alone, so a range of users is read without the rest.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, spans, table_of, to_arrow, to_numpy
from movielens_assets.common.ids import IdTexts, id_column, id_keys
from movielens_assets.common.sorting import find_sorted, group_starts
from movielens_assets.ratings.bucket import Coded, coded_ratings
from movielens_assets.ratings.merging import merged, merged_by_range, sampled_users
from movielens_assets.sources import Ratings
from movielens_assets.store import Store, StoredFile
from movielens_assets.store.records import damaged
from movielens_assets.store.versions import checksum

ASSET = "rating_runs"
UserRange = tuple[int, int]  # the first key and the last
ALL_USERS = (0, 2**63 - 1)
_BLOCKS_PER_BUCKET = 8
_FEW_RUNS = 4


class Block(NamedTuple):
    first_user: int
    last_user: int
    size: int
    checksum: str


class Run(StoredFile):
    blocks: tuple[Block, ...]
    file: int | None = None  # the position of its source file, unless each row has its own


class SampledRun(Run):
    rows: int
    users: int
    sampled_users: tuple[int, ...]  # of evenly spaced rows


class Slice(NamedTuple):
    """Consecutive blocks of a run."""

    key: str
    offset: int
    blocks: Sequence[Block]
    file: int | None


def write_run(
    store: Store, version: str, name: str, parts: Sequence[Ratings], bucket_rows: int
) -> SampledRun:
    """Of parts that are each in order of user."""
    sink, blocks, size = pa.BufferOutputStream(), [], -(-bucket_rows // _BLOCKS_PER_BUCKET)
    samples, users = [], 0
    for rows in merged_by_range(parts, bucket_rows):
        for start in range(0, len(rows), size):
            block = rows.take(slice(start, start + size))
            sink.write(data := _encoded(block))
            blocks.append(Block(int(block.user_id[0]), int(block.user_id[-1]), len(data), checksum(data)))
        samples += sampled_users(rows, bucket_rows).tolist()
        users += len(group_starts(rows.user_id))
    stored = store.put_file(ASSET, version, f"{name}.arrows", sink.getvalue())
    return SampledRun(
        **vars(stored),
        blocks=tuple(blocks),
        rows=sum(map(len, parts)),
        users=users,
        sampled_users=tuple(samples),
    )


def user_ranges(runs: Sequence[SampledRun], rows: int) -> list[UserRange]:
    """Ranges of about this many rows. None is empty, and no user is left out."""
    samples = np.concatenate([run.sampled_users for run in runs])
    weights = np.concatenate([np.full(len(r.sampled_users), r.rows / len(r.sampled_users)) for r in runs])
    order, total = np.argsort(samples), sum(run.rows for run in runs)
    count = -(-total // rows)
    cuts = np.searchsorted(np.cumsum(weights[order]), np.arange(1, count) * (total / count))
    firsts = sorted(set(samples[order[cuts]].tolist()) - {int(samples.min())})
    return list(zip([ALL_USERS[0], *firsts], [*(first - 1 for first in firsts), ALL_USERS[1]], strict=True))


def slices_of(runs: Sequence[Run], ranges: Sequence[UserRange]) -> list[list[Slice]]:
    """For each range of users, the blocks that may hold some, in the order of the runs."""
    found: list[list[Slice]] = [[] for _ in ranges]
    firsts, lasts = (np.array(keys) for keys in zip(*ranges, strict=True))
    for run in runs:
        offsets = [0, *accumulate(block.size for block in run.blocks)]
        starts = np.searchsorted([block.last_user for block in run.blocks], firsts)
        stops = np.searchsorted([block.first_user for block in run.blocks], lasts, "right")
        for slices, start, stop in zip(found, starts.tolist(), stops.tolist(), strict=True):
            if start < stop:
                slices.append(Slice(run.key, offsets[start], run.blocks[start:stop], run.file))
    return found


def read_slices(
    store: Store, slices: Sequence[Slice], users: UserRange | Array, *, with_files: bool = False
) -> Ratings | None:
    """The sorted rows of a range of users, or of those with these sorted keys. None if they have none."""
    if not (parts := read_parts(store, slices, users, with_files=with_files)):
        return None
    return (
        Ratings.joined(parts)
        if len(slices) == 1
        else merged(parts, is_nearly_sorted=len(slices) <= _FEW_RUNS)
    )


def read_parts(
    store: Store, slices: Sequence[Slice], users: UserRange | Array, *, with_files: bool
) -> list[Ratings]:
    """The same rows, block by block."""
    blocks = ((data, each.file if with_files else None) for each in slices for data in _blocks(store, each))
    return [part for data, file in blocks if (part := _decoded(data, users, file))]


def _blocks(store: Store, where: Slice) -> Iterator[pa.Buffer]:
    data = store.files.read(where.key, range(where.offset, where.offset + sum(b.size for b in where.blocks)))
    if data is None:
        raise damaged(store.url, where.key, "is missing")
    rest = pa.py_buffer(data)
    for block in where.blocks:
        if len(rest) < block.size or checksum(rest[: block.size]) != block.checksum:
            raise damaged(store.url, where.key, "is damaged")
        yield rest[: block.size]
        rest = rest[block.size :]


def _encoded(rows: Ratings) -> pa.Buffer:
    starts = group_starts(rows.user_id)
    ends, users = to_arrow(np.append(starts[1:], len(rows))), rows.user_id[starts]

    def per_user(values: pa.Array) -> pa.Array:
        kind = pa.run_end_encoded(pa.int64(), values.type)
        return pa.Array.from_buffers(kind, len(rows), [None], children=[ends, values])

    def dictionary(column: Coded, texts: IdTexts | None = None) -> pa.Array:
        values = id_column(column.values, texts)
        return pa.DictionaryArray.from_arrays(to_arrow(column.index), values, safe=False)

    columns = rows.columns() | {"user_id": per_user(to_arrow(users))}
    columns["rating"] = dictionary(coded_ratings(rows.rating))
    for name in ("movie_id", "profile", "event", "file"):
        if name in columns and (name != "movie_id" or name in rows.texts):
            columns[name] = dictionary(Coded.of(columns[name]), rows.texts.get(name))
    if "user_id" in rows.texts:
        columns["user_text"] = per_user(id_column(users, rows.texts["user_id"]))
    table, sink = table_of(**columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _decoded(data: pa.Buffer, wanted: UserRange | Array, file: int | None) -> Ratings | None:
    # A bucket of format 1 is one block, as an Arrow file.
    is_file = data[:6].to_pybytes() == b"ARROW1"
    batch = pa.ipc.open_file(data).get_batch(0) if is_file else pa.ipc.open_stream(data).read_next_batch()
    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
    runs = stored.pop("user_id")
    users, edges = to_numpy(runs.values), np.append(0, to_numpy(runs.run_ends))
    is_range = isinstance(wanted, tuple)
    kept = np.flatnonzero(
        (users >= wanted[0]) & (users <= wanted[1]) if is_range else find_sorted(np.asarray(wanted), users)[1]
    )
    if len(kept) == 0:
        return None
    lengths = edges[kept + 1] - edges[kept]
    rows = slice(edges[kept[0]], edges[kept[-1] + 1]) if is_range else spans(edges[kept], lengths)
    columns, texts = {"user_id": np.repeat(users[kept], lengths)}, {}
    if "user_text" in stored:
        texts["user_id"] = IdTexts(users[kept], stored.pop("user_text").values.take(to_arrow(kept)))
    # All is copied out, or a few rows of many runs would each keep their whole block in memory.
    for name, column in stored.items():
        if not pa.types.is_dictionary(column.type):
            columns[name] = to_numpy(column)[rows].copy()
        elif pa.types.is_string(column.type.value_type):
            used = Coded.of(to_numpy(column.indices)[rows])
            distinct = column.dictionary.take(to_arrow(used.values))
            texts[name] = IdTexts(id_keys(distinct), distinct)
            columns[name] = texts[name].keys.take(used.index)
        else:
            columns[name] = to_numpy(column.dictionary).take(to_numpy(column.indices)[rows])
    if file is not None:
        columns["file"] = np.full(len(columns["user_id"]), file, np.int32)
    return Ratings(**columns, texts=texts)
