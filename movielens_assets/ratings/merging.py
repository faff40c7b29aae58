"""Puts parsed ratings in order of user, then time, then position in the source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import IdTexts
from movielens_assets.common.sorting import stable_order
from movielens_assets.ratings.bucket import NANO
from movielens_assets.sources import Ratings

_SAMPLES_PER_BUCKET = 256


def sort_by_user(rows: Ratings) -> Ratings:
    """Sort rows by user alone, and narrow their columns to the types that sorted runs store."""
    columns = rows.columns() | {"timestamp": rows.timestamp.astype(np.uint32)}
    for role in ("user_id", "movie_id"):
        if columns[role].max() < 2**31:
            columns[role] = columns[role].astype(np.int32)
    rows = Ratings.of(columns, rows.texts)
    if (rows.user_id[1:] < rows.user_id[:-1]).any():
        return rows.take(stable_order(rows.user_id))
    return rows


def merge(parts: Sequence[Ratings], *, is_nearly_sorted: bool = False) -> Ratings:
    """Join the parts and sort them by user and time. Rows that tie keep their order."""
    rows = Ratings.joined(parts)
    times = rows.timestamp if rows.nanoseconds is None else rows.timestamp * NANO + rows.nanoseconds
    return rows.take(stable_order(rows.user_id, times, is_nearly_sorted=is_nearly_sorted))


def merge_by_range(parts: Sequence[Ratings], bucket_rows: int) -> Iterator[Ratings]:
    """Merge parts that are each in order of user, and yield one range of users after another.

    A range has about `bucket_rows` rows, so that its sort fits in a core's cache.
    """
    texts = {role: IdTexts.united([part.texts[role] for part in parts]) for role in parts[0].texts}
    samples = np.sort(np.concatenate([sample_users(part, bucket_rows) for part in parts]))
    count = ceil(sum(map(len, parts)) / bucket_rows)
    first_users = np.unique(samples[np.arange(count) * len(samples) // count])
    edges_of_parts = [[*np.searchsorted(part.user_id, first_users), len(part)] for part in parts]
    # The texts are united once, above, and not again for each range.
    without_texts = [replace(part, texts={}) for part in parts]
    for number in range(len(first_users)):
        in_range = []
        for part, edges in zip(without_texts, edges_of_parts, strict=True):
            if edges[number] < edges[number + 1]:
                in_range.append(part.take(slice(edges[number], edges[number + 1])))
        yield replace(merge(in_range), texts=texts)


def sample_users(rows: Ratings, bucket_rows: int) -> Array:
    """Return the users of evenly spaced rows, starting with the first."""
    return rows.user_id[:: ceil(bucket_rows / _SAMPLES_PER_BUCKET)]
