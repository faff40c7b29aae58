"""What every snapshot needs to know of the ratings, gathered once, so that no fit reads them again."""

from dataclasses import dataclass

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.ordering import mix, run_starts
from movielens_assets.store import Record

# Months since 1970 for each day that a uint32 time can fall on.
_MONTH_OF_DAY = np.arange(2**32 // 86400 + 1).astype("datetime64[D]").astype("datetime64[M]").astype(np.intp)
_MONTHS = int(_MONTH_OF_DAY[-1]) + 1
_RATING_SALT = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class FirstSeen:
    """Sorted ids, and the time of each one's first rating."""

    ids: Array
    times: Array

    def merged(self, other: "FirstSeen") -> "FirstSeen":
        ids = np.concatenate([self.ids, other.ids])
        order = np.argsort(ids, kind="stable")  # two sorted runs, which this sort merges in one pass
        starts = run_starts(ids[order])
        times = np.concatenate([self.times, other.times])[order]
        return FirstSeen(ids[order[starts]], np.minimum.reduceat(times, starts))

    def before(self, end: int) -> "FirstSeen":
        seen = self.times < end
        return FirstSeen(self.ids[seen], self.times[seen])


class Totals(Record):
    """One month's ratings, in sum."""

    ratings: int
    duplicates: int
    content: str  # a hash of the ratings
    tie_order: str  # a hash of the file's order within ties
    lowest: float
    highest: float


@dataclass(frozen=True)
class MonthlyTotals:
    """Arrays over all months. The hashes are sums, so they don't depend on row order or on the buckets."""

    sums: Array  # rows: ratings, duplicates, content hash, hash of the file's order within ties
    lowest: Array
    highest: Array

    def merged(self, other: "MonthlyTotals") -> "MonthlyTotals":
        return MonthlyTotals(
            self.sums + other.sums,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
        )

    def by_month(self) -> dict[str, Totals]:
        return {
            str(np.datetime64(int(month), "M")): Totals(
                ratings=int(self.sums[0, month]),
                duplicates=int(self.sums[1, month]),
                content=f"{self.sums[2, month]:016x}",
                tie_order=f"{self.sums[3, month]:016x}",
                lowest=float(self.lowest[month]),
                highest=float(self.highest[month]),
            )
            for month in np.flatnonzero(self.sums[0])
        }


def first_seen(bucket: Bucket) -> tuple[FirstSeen, FirstSeen]:
    """Of the users, and of the movies."""
    times = np.full(len(bucket.movies.values), 2**32 - 1, np.uint32)
    np.minimum.at(times, bucket.movies.index, bucket.timestamps)
    return (
        FirstSeen(bucket.user_ids, bucket.timestamps[bucket.starts].astype(np.int64)),
        FirstSeen(bucket.movies.values, times.astype(np.int64)),
    )


def monthly_totals(bucket: Bucket, duplicate_times: Array) -> MonthlyTotals:
    rating_bits = mix(bucket.ratings.values.view(np.uint32).astype(np.uint64) + _RATING_SALT)
    hashes = bucket.per_rating(mix(mix(bucket.user_ids.astype(np.uint64)) + _RATING_SALT))
    hashes += mix(bucket.movies.values.astype(np.uint64)).take(bucket.movies.index)
    hashes ^= rating_bits.take(bucket.ratings.index)
    hashes += bucket.timestamps
    hashes = mix(hashes)
    # Which row follows which fixes the order within a tie.
    successions = np.zeros_like(hashes)
    np.multiply(hashes[:-1] >> np.uint64(7), hashes[1:], out=successions[:-1])
    successions[:-1] *= bucket.tied_with_next()

    # A user's ratings are in time order, so months come in runs.
    months = _MONTH_OF_DAY.take(bucket.timestamps // 86400)
    starts = run_starts(months)
    months = months[starts]
    sums = np.zeros((4, _MONTHS), np.uint64)
    np.add.at(sums[0], months, np.diff(starts, append=len(bucket)).astype(np.uint64))
    np.add.at(sums[1], _MONTH_OF_DAY[duplicate_times // 86400], np.uint64(1))
    np.add.at(sums[2], months, np.add.reduceat(hashes, starts))
    np.add.at(sums[3], months, np.add.reduceat(successions, starts))
    ratings = bucket.ratings.decode()
    lowest, highest = np.full(_MONTHS, np.inf, np.float32), np.full(_MONTHS, -np.inf, np.float32)
    np.minimum.at(lowest, months, np.minimum.reduceat(ratings, starts))
    np.maximum.at(highest, months, np.maximum.reduceat(ratings, starts))
    return MonthlyTotals(sums, lowest, highest)
