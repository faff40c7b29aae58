"""Ratings that an earlier reading of a source had, and a later one lacks."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import SourceError
from movielens_assets.common.ids import mix
from movielens_assets.common.sorting import group_starts
from movielens_assets.common.threads import map_in_threads
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.raw import BucketPlace, RawRatings
from movielens_assets.store import Record

_TOLERATED_SHARE = 0.05


class Loss(Record):
    """How many of the ratings of the version `since` are gone."""

    since: str
    lost: int
    of: int

    def __str__(self) -> str:
        return f"The source has lost {self.lost:,} of its {self.of:,} ratings ({self.lost / self.of:.1%})"

    def refuse_if_large(self) -> None:
        if self.lost > _TOLERATED_SHARE * self.of:
            raise SourceError(
                f"{self} since the last build. Is a file missing or cut short? "
                "If the loss is meant, accept it with --source-shrank."
            )


def loss_between(before: RawRatings, after: RawRatings) -> Loss:
    """A rating whose time or stars were corrected is not lost, and new ratings make up for none."""
    old, new = before.periods, after.periods
    pieces, kept = (Counter(chain(*raw.manifest.pieces)) for raw in (before, after))
    if (pieces and pieces <= kept) or all(
        name in new and new[name].content == totals.content for name, totals in old.items()
    ):
        lost = 0
    elif before.manifest.read_with == after.manifest.read_with:
        lost = _pairs_lost(before, after)
    else:  # other columns are the users and movies now, so only the count compares
        lost = max(0, before.count - after.count)
    return Loss(since=before.version, lost=lost, of=before.count)


def _pairs_lost(before: RawRatings, after: RawRatings) -> int:
    """Both come in order of user, so only a few buckets are in memory at a time."""
    olds, news = _hashed_buckets(before), _hashed_buckets(after)
    old, new, kept = next(olds, None), next(news, None), 0
    while old and new:
        both = np.sort(np.concatenate([old[1], new[1]]))
        kept += int(np.count_nonzero(both[1:] == both[:-1]))
        last_user = min(old[0], new[0])
        old = next(olds, None) if old[0] == last_user else old
        new = next(news, None) if new[0] == last_user else new
    return before.count - kept


def _hashed_buckets(raw: RawRatings) -> Iterator[tuple[int, Array]]:
    """Each bucket's last user, and its pairs."""

    def hashed(place: BucketPlace) -> tuple[int, Array]:
        bucket = place.read(raw.store)
        return int(bucket.user_ids[-1]), _pairs(bucket)

    return map_in_threads(hashed, raw.buckets)


def _pairs(bucket: Bucket) -> Array:
    """A hash of each rating's user and movie, which differs for each repeat of the pair."""
    users = bucket.per_rating(mix(bucket.user_ids.astype(np.uint64)))
    hashes = np.sort(users + mix(~bucket.movies.values.astype(np.uint64)).take(bucket.movies.index))
    starts = group_starts(hashes)
    repeats = np.arange(len(hashes)) - np.repeat(starts, np.diff(starts, append=len(hashes)))
    distinct: Array = hashes + repeats.astype(np.uint64)
    return distinct
