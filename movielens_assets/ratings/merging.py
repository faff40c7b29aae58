"""Puts blocks of ratings in order of user, then time, then position in the source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import IdTexts
from movielens_assets.common.sorting import stable_order
from movielens_assets.ratings.bucket import NANO
from movielens_assets.sources import Ratings

_SAMPLES_PER_BUCKET = 256


def by_user(rows: Ratings) -> Ratings:
    """In order of user, and in the narrow types that runs hold."""
    columns = rows.columns() | {"timestamp": rows.timestamp.astype(np.uint32)}
    for role in ("user_id", "movie_id"):
        if columns[role].max() < 2**31:
            columns[role] = columns[role].astype(np.int32)
    rows = Ratings(**columns, texts=rows.texts)
    return rows.take(stable_order(rows.user_id)) if (rows.user_id[1:] < rows.user_id[:-1]).any() else rows


def merged(parts: Sequence[Ratings], *, is_nearly_sorted: bool = False) -> Ratings:
    rows = Ratings.joined(parts)
    times = rows.timestamp if rows.nanoseconds is None else rows.timestamp * NANO + rows.nanoseconds
    return rows.take(stable_order(rows.user_id, times, is_nearly_sorted=is_nearly_sorted))


def merged_by_range(parts: Sequence[Ratings], bucket_rows: int) -> Iterator[Ratings]:
    """Of parts that are each `by_user`: one range of users after another, so that a sort fits the cache."""
    texts = {role: IdTexts.united([part.texts[role] for part in parts]) for role in parts[0].texts}
    samples = np.sort(np.concatenate([sampled_users(part, bucket_rows) for part in parts]))
    count = -(-sum(map(len, parts)) // bucket_rows)
    firsts = np.unique(samples[np.arange(count) * len(samples) // count])
    bare = [replace(part, texts={}) for part in parts]
    edges = [[*np.searchsorted(part.user_id, firsts), len(part)] for part in parts]
    for number in range(len(firsts)):
        cuts = zip(bare, (slice(*each[number : number + 2]) for each in edges), strict=True)
        yield replace(merged([part.take(cut) for part, cut in cuts if cut.start < cut.stop]), texts=texts)


def sampled_users(rows: Ratings, bucket_rows: int) -> Array:
    """Of evenly spaced rows, from the first on."""
    return rows.user_id[:: -(-bucket_rows // _SAMPLES_PER_BUCKET)]
