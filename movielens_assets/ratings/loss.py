"""Counts the ratings that a source had when it was read before, and now lacks."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import AcceptLoss
from movielens_assets.common.ids import mix
from movielens_assets.common.sorting import group_starts
from movielens_assets.common.threads import map_in_threads
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.raw import BucketPlace, RawRatings
from movielens_assets.store import Record

_TOLERATED_SHARE = 0.05


class Loss(Record):
    """Says that `lost` of the `of` ratings in the raw version `since` are gone."""

    since: str
    lost: int
    of: int

    def __str__(self) -> str:
        return f"The source has lost {self.lost:,} of its {self.of:,} ratings ({self.lost / self.of:.1%})"

    def refuse_if_large(self) -> None:
        """Raise an error if the loss is more than a few corrections would explain."""
        if self.lost > _TOLERATED_SHARE * self.of:
            raise SourceError(
                f"{self} since the last build. Is a file missing or cut short?",
                AcceptLoss("If the loss is meant, accept it"),
            )


def loss_between(before: RawRatings, after: RawRatings) -> Loss:
    """Count the ratings of `before` that `after` lacks.

    A rating is known by its user and movie. So one whose time or value was corrected is not lost, and new
    ratings don't make up for lost ones.
    """
    if _has_every_piece(before, after) or _has_every_period(before, after):
        lost = 0
    elif before.manifest.read_with == after.manifest.read_with:
        lost = _count_lost_pairs(before, after)
    else:
        # Other columns may be the users and movies now, so only counts can be compared. Rows that now count
        # as duplicates are still in the source.
        fewer_ratings = before.count - after.count
        fewer_rows = fewer_ratings + before.duplicates - after.duplicates
        lost = max(0, min(fewer_ratings, fewer_rows))
    return Loss(since=before.version, lost=lost, of=before.count)


def _has_every_piece(before: RawRatings, after: RawRatings) -> bool:
    old = Counter(chain(*before.manifest.pieces))
    new = Counter(chain(*after.manifest.pieces))
    return bool(old) and old <= new


def _has_every_period(before: RawRatings, after: RawRatings) -> bool:
    new = after.periods
    return all(name in new and new[name].content == old.content for name, old in before.periods.items())


class _HashedBucket(NamedTuple):
    last_user: int
    hashes: Array


def _count_lost_pairs(before: RawRatings, after: RawRatings) -> int:
    """Walk through both logs in order of user, as a merge join does, with few buckets in memory."""
    old_buckets = _hashed_buckets(before)
    new_buckets = _hashed_buckets(after)
    old = next(old_buckets, None)
    new = next(new_buckets, None)
    kept = 0
    while old and new:
        both = np.sort(np.concatenate([old.hashes, new.hashes]))
        kept += int(np.count_nonzero(both[1:] == both[:-1]))
        last_user = min(old.last_user, new.last_user)
        if old.last_user == last_user:
            old = next(old_buckets, None)
        if new.last_user == last_user:
            new = next(new_buckets, None)
    return before.count - kept


def _hashed_buckets(raw: RawRatings) -> Iterator[_HashedBucket]:
    def hashed(place: BucketPlace) -> _HashedBucket:
        bucket = place.read(raw.store)
        return _HashedBucket(int(bucket.user_ids[-1]), _pair_hashes(bucket))

    return map_in_threads(hashed, raw.buckets)


def _pair_hashes(bucket: Bucket) -> Array:
    """Hash each rating's user and movie. Each repeat of a pair gets a hash of its own."""
    users = bucket.per_rating(mix(bucket.user_ids.astype(np.uint64)))
    hashes = np.sort(users + mix(~bucket.movies.values.astype(np.uint64)).take(bucket.movies.index))
    starts = group_starts(hashes)
    repeats = np.arange(len(hashes)) - np.repeat(starts, np.diff(starts, append=len(hashes)))
    distinct: Array = hashes + repeats.astype(np.uint64)
    return distinct
