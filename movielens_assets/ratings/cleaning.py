"""From a range of users' rows to their bucket: without duplicates, and with its repeats counted."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import SourceError
from movielens_assets.common.ids import id_column
from movielens_assets.common.sorting import equals_a_neighbour, group_starts, stable_order
from movielens_assets.ratings.bucket import NANO, Bucket
from movielens_assets.sources import Ratings


@dataclass(frozen=True)
class Cleaned:
    bucket: Bucket
    duplicate_times: Array  # of the rows that were left out
    repeat_times: Array  # of the ratings whose user had rated the movie before
    profiles: Array | None  # of each user's first row
    has_duplicates: Array  # for each user
    # Rows whose user and movie an earlier file has too, by the positions of that file and their own.
    overlap: Counter[tuple[int, int]] = field(default_factory=Counter)


def clean_bucket(rows: Ratings, has_users: bool) -> Cleaned:
    """Of sorted rows."""
    bucket, none = Bucket.of(rows), rows.timestamp[:0]
    # The rows that share their user and movie with another, by that pair and then by time.
    related, pairs = _related(bucket)
    overlap = Counter[tuple[int, int]]()
    if rows.file is not None and len(related):
        overlap = _overlap(rows.file[related].astype(np.int64), pairs)
    if not has_users:
        apart, profiles = _row_by_row(bucket, rows)
        return Cleaned(apart, none, none, profiles, np.zeros(len(apart), bool), overlap)
    keep = np.ones(len(bucket), bool)
    keep[_duplicates(bucket, rows, related, pairs)] = False
    again, kept = related[1:][pairs[1:] == pairs[:-1]], bucket.where(keep)
    return Cleaned(
        kept,
        rows.timestamp[~keep],
        rows.timestamp[again[keep[again]]],
        _first_profiles(bucket, rows),
        kept.lengths < bucket.lengths,
        overlap,
    )


def _related(bucket: Bucket) -> tuple[Array, Array]:
    firsts = np.arange(len(bucket.lengths)) * len(bucket.movies.values)
    pairs = bucket.per_rating(firsts.astype(np.min_scalar_type(firsts[-1] + len(bucket.movies.values))))
    pairs += bucket.movies.index
    by_pair = stable_order(pairs)
    pairs = pairs.take(by_pair)
    shared = np.flatnonzero(equals_a_neighbour(pairs[1:] == pairs[:-1]))
    return by_pair[shared], pairs[shared]


def _overlap(files: Array, pairs: Array) -> Counter[tuple[int, int]]:
    starts = group_starts(pairs)
    earliest = np.repeat(np.minimum.reduceat(files, starts), np.diff(starts, append=len(pairs)))
    both, counts = np.unique((earliest << 32 | files)[files != earliest], return_counts=True)
    return Counter({divmod(key, 1 << 32): n for key, n in zip(both.tolist(), counts.tolist(), strict=True)})


def _duplicates(bucket: Bucket, rows: Ratings, related: Array, pairs: Array) -> Array:
    """The rows that say what an earlier row says. Refuses rows that differ in their rating alone."""
    times = bucket.times(related)
    tied = equals_a_neighbour((pairs[1:] == pairs[:-1]) & (times[1:] == times[:-1]))[: len(related)]
    related = related[tied]
    further = [column[related] for column in (rows.event, rows.propensity) if column is not None]
    identity = [*further, times[tied], pairs[tied]]
    order = np.lexsort(identity)
    same = np.all([column[order[1:]] == column[order[:-1]] for column in identity], axis=0)
    earlier, later = related[order[:-1]][same], related[order[1:]][same]
    for conflict in np.flatnonzero(rows.rating[earlier] != rows.rating[later])[:1]:
        both = np.array([earlier[conflict], later[conflict]])
        user = id_column(rows.user_id[both], bucket.user_texts)[0]
        movie = id_column(rows.movie_id[both], bucket.movie_texts)[0]
        first, second = rows.rating[both]
        raise SourceError(
            f"User {user} gave movie {movie} two different ratings, {first:g} and {second:g}, in the same "
            f"second ({rows.timestamp[both[0]]}). Remove the wrong one from the ratings files."
        )
    found: Array = later
    return found


def _first_profiles(bucket: Bucket, rows: Ratings) -> Array | None:
    """Among rows that share the user's first time the smallest key wins, so their order doesn't matter."""
    if rows.profile is None:
        return None
    is_first = bucket.times() == bucket.per_rating(bucket.times(bucket.starts))
    return np.minimum.reduceat(np.where(is_first, rows.profile, 2**63 - 1), bucket.starts)


def _row_by_row(bucket: Bucket, rows: Ratings) -> tuple[Bucket, Array | None]:
    """A user for each row: its second times 10**9, plus its place in that second, in any order of rows."""
    keys = [rows.profile, rows.propensity, rows.rating, rows.movie_id, bucket.times()]
    order = np.lexsort([key for key in keys if key is not None])
    places = np.arange(len(bucket)) - bucket.per_rating(bucket.starts)
    apart = replace(bucket.take(order), user_ids=rows.timestamp * NANO + places, lengths=np.ones_like(places))
    return apart, None if rows.profile is None else rows.profile[order]
