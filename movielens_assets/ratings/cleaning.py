"""Turns the sorted rows of some users into their bucket, and notes what was found on the way."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.sorting import equals_a_neighbour, group_starts, stable_order
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.ratings.bucket import NANO, Bucket
from movielens_assets.ratings.duplicates import find_duplicates
from movielens_assets.sources import Ratings


@dataclass(frozen=True)
class CleaningRules:
    """Says how a log's rows become steps.

    Attributes:
        has_users: Whether the log has a user column. Without one, each row is a user of its own.
        drops_duplicates: Whether rows that say the same count once.
        table_numbers: For each ratings file, a number that the parts of one table share.
    """

    has_users: bool = True
    drops_duplicates: bool = True
    table_numbers: tuple[int, ...] = ()

    @classmethod
    def of(cls, schema: LogSchema, table_numbers: tuple[int, ...]) -> Self:
        """Take the rules from the schema that a log is read with."""
        return cls(schema.has_users, schema.drops_duplicates, table_numbers)

    @property
    def needs_files(self) -> bool:
        """Tell whether each row must say which file it came from."""
        return self.drops_duplicates and len(set(self.table_numbers)) > 1


class SharedPairs(NamedTuple):
    """Lists the rows that share their user and movie with another row, by that pair and then by time."""

    rows: Array  # their positions
    pairs: Array  # a number for each one's user and movie

    def count_overlap(self, file_of_row: Array) -> Counter[tuple[int, int]]:
        """Count the rows whose pair an earlier file has too, by the positions of that file and their own."""
        if len(self.rows) == 0:
            return Counter()
        files = file_of_row[self.rows].astype(np.int64)
        starts = group_starts(self.pairs)
        earliest = np.repeat(np.minimum.reduceat(files, starts), np.diff(starts, append=len(files)))
        packed, counts = np.unique((earliest << 32 | files)[files != earliest], return_counts=True)
        file_pairs = [divmod(both, 1 << 32) for both in packed.tolist()]
        return Counter(dict(zip(file_pairs, counts.tolist(), strict=True)))


@dataclass(frozen=True)
class CleanedBucket:
    """Holds a bucket, and what the log's statistics need to know of the rows that it was made from.

    Attributes:
        bucket: The ratings that become steps.
        shared_pairs: The given rows that share their user and movie with another.
        duplicate_times: The seconds of the rows that were dropped.
        repeat_times: The seconds of the ratings whose user had rated the movie before.
        simultaneous: The positions in the bucket of all ratings that may share their user, movie and time.
        profiles: The profile of each user's first row, if the rows have profiles.
        has_duplicates: For each user, whether a row was dropped.
    """

    bucket: Bucket
    shared_pairs: SharedPairs
    duplicate_times: Array
    repeat_times: Array
    simultaneous: Array
    profiles: Array | None
    has_duplicates: Array


def clean_bucket(rows: Ratings, rules: CleaningRules) -> CleanedBucket:
    """Drop duplicate ratings from one bucket. The rows must be sorted by user and time."""
    bucket = Bucket.of(rows)
    shared = _shared_pairs(bucket)
    if not rules.has_users:
        return _one_user_per_row(bucket, rows, shared)

    simultaneous, moments = _simultaneous(bucket, shared)
    dropped = np.zeros(0, np.intp)
    if rules.drops_duplicates and len(simultaneous):
        dropped = np.sort(find_duplicates(rows, simultaneous, moments, _tables(rows, simultaneous, rules)))
    is_kept = np.ones(len(bucket), bool)
    is_kept[dropped] = False
    kept = bucket.where(is_kept)

    repeats = _repeats(bucket, shared)
    simultaneous = simultaneous[is_kept[simultaneous]]
    return CleanedBucket(
        bucket=kept,
        shared_pairs=shared,
        duplicate_times=rows.timestamp[dropped],
        repeat_times=rows.timestamp[repeats[is_kept[repeats]]],
        simultaneous=simultaneous - np.searchsorted(dropped, simultaneous),
        profiles=_first_profiles(bucket, rows),
        has_duplicates=kept.lengths < bucket.lengths,
    )


def _shared_pairs(bucket: Bucket) -> SharedPairs:
    pairs = bucket.pair_numbers()
    order = stable_order(pairs)
    pairs = pairs.take(order)
    shared = np.flatnonzero(equals_a_neighbour(pairs[1:] == pairs[:-1]))
    return SharedPairs(order[shared], pairs[shared])


def _repeats(bucket: Bucket, shared: SharedPairs) -> Array:
    """Find the rows whose user had the movie before. Feedback on an offer doesn't count."""
    rows, pairs = shared
    if bucket.is_offer is not None:
        pairs = pairs[bucket.is_offer[rows]]
        rows = rows[bucket.is_offer[rows]]
    repeats: Array = rows[1:][pairs[1:] == pairs[:-1]]
    return repeats


def _simultaneous(bucket: Bucket, shared: SharedPairs) -> tuple[Array, Array]:
    """Find the rows that share their user, movie and time, and give each such group a number."""
    if len(shared.rows) == 0:
        return shared.rows, shared.rows
    times = bucket.times(shared.rows)
    equals_next = (shared.pairs[1:] == shared.pairs[:-1]) & (times[1:] == times[:-1])
    found = np.flatnonzero(equals_a_neighbour(equals_next))
    starts_a_group = ~np.append(False, equals_next)[found]
    return shared.rows[found], np.cumsum(starts_a_group)


def _tables(rows: Ratings, positions: Array, rules: CleaningRules) -> Array:
    """Return the number of the table that each of these rows came from."""
    if rules.needs_files and rows.file is not None:
        return np.take(rules.table_numbers, rows.file[positions])
    return np.zeros(len(positions), np.intp)


def _first_profiles(bucket: Bucket, rows: Ratings) -> Array | None:
    """Return each user's first profile. If rows tie for first, the smallest key wins, in any order."""
    if rows.profile is None:
        return None
    is_first = bucket.times() == bucket.per_rating(bucket.times(bucket.starts))
    return np.minimum.reduceat(np.where(is_first, rows.profile, np.iinfo(np.int64).max), bucket.starts)


def _one_user_per_row(bucket: Bucket, rows: Ratings, shared: SharedPairs) -> CleanedBucket:
    """Make each row of a log without users a user of its own.

    The reader gave each row its second as its user. The new id is that second times 10**9, plus the row's
    place in that second. Places go by the rows' values, so they don't depend on the source's order.
    """
    keys = [rows.profile, *bucket.tie_breakers(), rows.movie_id, bucket.times()]
    order = np.lexsort([key for key in keys if key is not None])
    places = np.arange(len(bucket)) - bucket.per_rating(bucket.starts)
    apart = replace(bucket.take(order), user_ids=rows.timestamp * NANO + places, lengths=np.ones_like(places))
    return CleanedBucket(
        bucket=apart,
        shared_pairs=shared,
        duplicate_times=rows.timestamp[:0],
        repeat_times=rows.timestamp[:0],
        simultaneous=order[:0],
        profiles=None if rows.profile is None else rows.profile[order],
        has_duplicates=np.zeros(len(apart), bool),
    )
