"""What every snapshot needs to know of the ratings, gathered once, so that no fit reads them again."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.arrays import Array, one_array, table_of, to_numpy
from movielens_assets.ids import IdTexts, id_column, keys_and_texts, mix
from movielens_assets.months import Period, period_name, period_numbers
from movielens_assets.ratings.bucket import NANO, Bucket
from movielens_assets.ratings.cleaning import Cleaned
from movielens_assets.ratings.ordering import run_starts
from movielens_assets.store import Record

_RATING_SALT = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class FirstSeen:
    """Sorted ids, as keys, and the time of each one's first rating, in nanoseconds since 1970."""

    ids: Array
    times: Array
    texts: IdTexts | None = None

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of consecutive ranges of ids."""
        ids, times = np.concatenate([part.ids for part in parts]), np.concatenate([p.times for p in parts])
        return cls(ids, times, parts[0].texts)

    def merged(self, other: "FirstSeen") -> "FirstSeen":
        both = self.joined([self, other])
        order = np.argsort(both.ids, kind="stable")  # two sorted runs, which this sort merges in one pass
        starts = run_starts(both.ids[order])
        return FirstSeen(both.ids[order[starts]], np.minimum.reduceat(both.times[order], starts), self.texts)

    def before(self, end: int) -> "FirstSeen":
        seen = self.times < end * NANO
        return FirstSeen(self.ids[seen], self.times[seen], self.texts)

    def to_table(self, name: str) -> pa.Table:
        seconds, nanoseconds = np.divmod(self.times, NANO)
        return table_of(
            **{name: id_column(self.ids, self.texts)}, first_time=seconds, nanoseconds=nanoseconds
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        ids, texts = keys_and_texts(one_array(table.column(0)))
        fractions = to_numpy(table["nanoseconds"]) if "nanoseconds" in table.column_names else 0
        return cls(ids, to_numpy(table["first_time"]) * NANO + fractions, texts)


class Totals(Record):
    """One month's or day's ratings, in sum."""

    ratings: int
    duplicates: int
    repeats: int = 0  # ratings of a movie that the user had rated before
    content: str  # a hash of the ratings
    tie_order: str  # a hash of the file's order within ties
    lowest: float
    highest: float


@dataclass(frozen=True)
class MonthlyTotals:
    """Arrays over all months or days. The hashes are sums, so they depend on no order of rows or buckets."""

    sums: Array  # rows: ratings, duplicates, content hash, hash of the file's order within ties, repeats
    lowest: Array
    highest: Array

    def merged(self, other: "MonthlyTotals") -> "MonthlyTotals":
        return MonthlyTotals(
            self.sums + other.sums,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
        )

    def by_month(self, period: Period) -> dict[str, Totals]:
        return {
            period_name(int(month), period): Totals(
                ratings=int(self.sums[0, month]),
                duplicates=int(self.sums[1, month]),
                repeats=int(self.sums[4, month]),
                content=f"{self.sums[2, month]:016x}",
                tie_order=f"{self.sums[3, month]:016x}",
                lowest=float(self.lowest[month]),
                highest=float(self.highest[month]),
            )
            for month in np.flatnonzero(self.sums[0])
        }


def first_seen(bucket: Bucket) -> tuple[FirstSeen, FirstSeen]:
    """Of the users, and of the movies."""
    # Whole seconds are quicker, where they are all that there is.
    times, unit = (bucket.timestamps, NANO) if bucket.nanoseconds is None else (bucket.times(), 1)
    first = np.full(len(bucket.movies.values), np.iinfo(times.dtype).max, times.dtype)
    np.minimum.at(first, bucket.movies.index, times)
    return (
        FirstSeen(bucket.user_ids, times[bucket.starts] * unit, bucket.user_texts),
        FirstSeen(bucket.movies.values, first * unit, bucket.movie_texts),
    )


def monthly_totals(cleaned: Cleaned, period: Period) -> MonthlyTotals:
    bucket = cleaned.bucket
    rating_bits = mix(bucket.ratings.values.view(np.uint32).astype(np.uint64) + _RATING_SALT)
    hashes = bucket.per_rating(mix(mix(bucket.user_ids.astype(np.uint64)) + _RATING_SALT))
    hashes += mix(bucket.movies.values.astype(np.uint64)).take(bucket.movies.index)
    hashes ^= rating_bits.take(bucket.ratings.index)
    hashes += bucket.timestamps
    if bucket.nanoseconds is not None:
        hashes += bucket.nanoseconds.astype(np.uint64) << np.uint64(32)
    if bucket.propensities is not None:
        hashes ^= mix(bucket.propensities.view(np.uint64))
    hashes = mix(hashes)
    # Which row follows which fixes the order within a tie.
    successions = np.zeros_like(hashes)
    np.multiply(hashes[:-1] >> np.uint64(7), hashes[1:], out=successions[:-1])
    successions[:-1] *= bucket.tied_with_next()

    # A user's ratings are in time order, so months come in runs.
    months = period_numbers(bucket.timestamps, period)
    starts = run_starts(months)
    months = months[starts]
    size = 1 + int(period_numbers(np.array(2**32 - 1), period))
    sums = np.zeros((5, size), np.uint64)
    np.add.at(sums[0], months, np.diff(starts, append=len(bucket)).astype(np.uint64))
    sums[1] = np.bincount(period_numbers(cleaned.duplicate_times, period), minlength=size)
    sums[4] = np.bincount(period_numbers(cleaned.repeat_times, period), minlength=size)
    np.add.at(sums[2], months, np.add.reduceat(hashes, starts))
    np.add.at(sums[3], months, np.add.reduceat(successions, starts))
    ratings = bucket.ratings.decode()
    lowest, highest = np.full(size, np.inf, np.float32), np.full(size, -np.inf, np.float32)
    np.minimum.at(lowest, months, np.minimum.reduceat(ratings, starts))
    np.maximum.at(highest, months, np.maximum.reduceat(ratings, starts))
    return MonthlyTotals(sums, lowest, highest)
