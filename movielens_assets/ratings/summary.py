"""First times and monthly totals, which are gathered once, so that no fit reads the ratings again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, one_array, table_of, to_numpy
from movielens_assets.common.ids import IdTexts, id_column, keys_and_texts, mix
from movielens_assets.common.periods import PeriodUnit, period_name, period_numbers
from movielens_assets.common.sorting import group_starts, stable_order
from movielens_assets.ratings.bucket import NANO, Bucket
from movielens_assets.ratings.cleaning import Cleaned
from movielens_assets.store import Record

_RATING_SALT = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class FirstSeen:
    """Sorted ids, as keys, and the time of each one's first rating, in nanoseconds since 1970."""

    ids: Array
    times: Array
    texts: IdTexts | None = None

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        ids, times = np.concatenate([part.ids for part in parts]), np.concatenate([p.times for p in parts])
        order = np.argsort(ids, kind="stable")  # sorted runs, which this sort merges
        starts = group_starts(ids[order])
        texts = [part.texts for part in parts if part.texts]
        first_times = np.minimum.reduceat(times[order], starts)
        return cls(ids[order[starts]], first_times, IdTexts.united(texts) if texts else None)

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


class PeriodTotals(Record):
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
    """Arrays over months or days. The hashes are sums, so they depend on no order of rows or buckets."""

    numbers: Array  # of the months
    sums: Array  # columns: ratings, duplicates, repeats, content hash, hash of the file's order within ties
    lowest: Array
    highest: Array

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """With each month once."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        numbers, sums, lowest, highest = map(np.concatenate, columns)
        order = stable_order(numbers)
        starts = group_starts(numbers[order])
        return cls(
            numbers[order[starts]],
            np.add.reduceat(sums[order], starts),
            np.minimum.reduceat(lowest[order], starts),
            np.maximum.reduceat(highest[order], starts),
        )

    def negated(self) -> Self:
        return replace(self, sums=-self.sums)

    def by_month(self, period: PeriodUnit) -> dict[str, PeriodTotals]:
        rows = zip(*(column.tolist() for column in vars(self).values()), strict=True)
        return {
            period_name(number, period): PeriodTotals(
                ratings=ratings,
                duplicates=duplicates,
                repeats=repeats,
                content=f"{content:016x}",
                tie_order=f"{tie_order:016x}",
                lowest=lowest,
                highest=highest,
            )
            for number, (ratings, duplicates, repeats, content, tie_order), lowest, highest in rows
        }

    @classmethod
    def from_months(cls, months: dict[str, PeriodTotals]) -> Self:
        totals = months.values()
        sums = [
            (t.ratings, t.duplicates, t.repeats, int(t.content, 16), int(t.tie_order, 16)) for t in totals
        ]
        ends = np.array([(month.lowest, month.highest) for month in totals], np.float32)
        return cls(np.array(list(months), "datetime64").astype(np.int64), np.array(sums, np.uint64), *ends.T)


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


def monthly_totals(cleaned: Cleaned, period: PeriodUnit) -> MonthlyTotals:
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
    starts = group_starts(months)
    sums = np.zeros((len(starts), 5), np.uint64)
    sums[:, 0] = np.diff(starts, append=len(bucket))
    sums[:, 3], sums[:, 4] = np.add.reduceat(hashes, starts), np.add.reduceat(successions, starts)
    ratings = bucket.ratings.decode()
    extremes = np.minimum.reduceat(ratings, starts), np.maximum.reduceat(ratings, starts)
    totals = MonthlyTotals.merged([MonthlyTotals(months[starts], sums, *extremes)])
    for column, times in enumerate((cleaned.duplicate_times, cleaned.repeat_times), 1):
        counts = np.bincount(period_numbers(times, period), minlength=totals.numbers[-1] + 1)
        totals.sums[:, column] = counts[totals.numbers]
    return totals
