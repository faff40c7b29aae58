"""Writes and reads sorted runs, as an external merge sort has them.

A sorted run is a file of ratings in order of user, then time, then position in the source. Its rows are
otherwise as they were parsed, with their duplicates. The file is a series of blocks that each stand alone,
so a range of users can be read without the rest.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from movielens_assets.common.sorting import group_starts
from movielens_assets.ratings.blocks import UserRange, WantedUsers, decode_block, encode_block
from movielens_assets.ratings.merging import merge, merge_by_range, sample_users
from movielens_assets.sources import Ratings
from movielens_assets.store import Store, StoredFile
from movielens_assets.store.records import damaged
from movielens_assets.store.versions import checksum

ASSET = "rating_runs"
ALL_USERS = (0, 2**63 - 1)
_BLOCKS_PER_BUCKET = 8
_FEW_SORTED_RUNS = 4  # up to this many, merging them is quicker than sorting their rows from scratch


class Block(NamedTuple):
    """Describes one block of a sorted run. One user's rows may go on in the next block."""

    first_user: int
    last_user: int
    size: int
    checksum: str


class SortedRun(StoredFile):
    """Describes the file of one sorted run."""

    blocks: tuple[Block, ...]
    # The position of its first source file. If it has several, each row stores how much later its own is.
    file: int | None = None


class SampledSortedRun(SortedRun):
    """Adds what is needed to cut the users of many sorted runs into ranges of equal size."""

    rows: int
    users: int
    sampled_users: tuple[int, ...]  # the users of evenly spaced rows


class BlockSpan(NamedTuple):
    """Locates consecutive blocks of one sorted run, which one request can read."""

    key: str
    offset: int
    blocks: Sequence[Block]
    file: int | None


def write_sorted_run(
    store: Store, version: str, name: str, parts: Sequence[Ratings], bucket_rows: int
) -> SampledSortedRun:
    """Merge parts that are each in order of user, and store them as one sorted run."""
    block_rows = ceil(bucket_rows / _BLOCKS_PER_BUCKET)
    sink = pa.BufferOutputStream()
    blocks = []
    samples = []
    users = 0
    for rows in merge_by_range(parts, bucket_rows):
        for start in range(0, len(rows), block_rows):
            block = rows.take(slice(start, start + block_rows))
            data = encode_block(block)
            sink.write(data)
            blocks.append(Block(int(block.user_id[0]), int(block.user_id[-1]), len(data), checksum(data)))
        samples += sample_users(rows, bucket_rows).tolist()
        users += len(group_starts(rows.user_id))
    stored = store.put_file(ASSET, version, f"{name}.arrows", sink.getvalue())
    return SampledSortedRun(
        **vars(stored),
        blocks=tuple(blocks),
        rows=sum(map(len, parts)),
        users=users,
        sampled_users=tuple(samples),
    )


def user_ranges(sorted_runs: Sequence[SampledSortedRun], rows: int) -> list[UserRange]:
    """Cut all possible users into ranges of about this many rows. No range is empty.

    Each sampled user stands for an equal share of its sorted run's rows, so the cuts are weighted quantiles.
    """
    samples = np.concatenate([each.sampled_users for each in sorted_runs])
    sample_counts = [len(each.sampled_users) for each in sorted_runs]
    row_counts = [each.rows for each in sorted_runs]
    weights = np.repeat(np.divide(row_counts, sample_counts), sample_counts)
    order = np.argsort(samples)
    total = sum(row_counts)
    count = ceil(total / rows)
    cuts = np.searchsorted(np.cumsum(weights[order]), np.arange(1, count) * (total / count))
    # A cut at the very first user would leave the range before it empty.
    cut_users = sorted(set(samples[order[cuts]].tolist()) - {int(samples.min())})
    firsts = [ALL_USERS[0], *cut_users]
    lasts = [*(user - 1 for user in cut_users), ALL_USERS[1]]
    return list(zip(firsts, lasts, strict=True))


def locate_ranges(sorted_runs: Sequence[SortedRun], ranges: Sequence[UserRange]) -> list[list[BlockSpan]]:
    """List the blocks that may hold the rows of each range of users, in the order of the sorted runs."""
    located: list[list[BlockSpan]] = [[] for _ in ranges]
    first_users = np.array([first for first, _ in ranges])
    last_users = np.array([last for _, last in ranges])
    for sorted_run in sorted_runs:
        blocks = sorted_run.blocks
        offsets = [0, *accumulate(block.size for block in blocks)]
        starts = np.searchsorted([block.last_user for block in blocks], first_users)
        stops = np.searchsorted([block.first_user for block in blocks], last_users, "right")
        for spans, start, stop in zip(located, starts.tolist(), stops.tolist(), strict=True):
            if start < stop:
                spans.append(BlockSpan(sorted_run.key, offsets[start], blocks[start:stop], sorted_run.file))
    return located


def read_sorted_rows(
    store: Store, spans: Sequence[BlockSpan], users: WantedUsers, *, with_files: bool = False
) -> Ratings | None:
    """Read some users' rows, and merge them into the order of a sorted run. Return None if there are none.

    With `with_files`, each row also tells which source file it came from.
    """
    parts = read_blocks(store, spans, users, with_files=with_files)
    if not parts:
        return None
    if len(spans) == 1:
        return Ratings.joined(parts)
    return merge(parts, is_nearly_sorted=len(spans) <= _FEW_SORTED_RUNS)


def read_blocks(
    store: Store, spans: Sequence[BlockSpan], users: WantedUsers, *, with_files: bool
) -> list[Ratings]:
    """Read some users' rows block by block, without merging them."""
    parts = []
    for span in spans:
        for data in _verified_blocks(store, span):
            part = decode_block(data, users, span.file if with_files else None)
            if part is not None:
                parts.append(part)
    return parts


def _verified_blocks(store: Store, span: BlockSpan) -> Iterator[pa.Buffer]:
    size = sum(block.size for block in span.blocks)
    data = store.files.read(span.key, range(span.offset, span.offset + size))
    if data is None:
        raise damaged(store.url, span.key, "is missing")
    rest = pa.py_buffer(data)
    for block in span.blocks:
        if len(rest) < block.size or checksum(rest[: block.size]) != block.checksum:
            raise damaged(store.url, span.key, "is damaged")
        yield rest[: block.size]
        rest = rest[block.size :]
