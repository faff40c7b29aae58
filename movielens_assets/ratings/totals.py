"""The totals of each period's ratings, from which a snapshot gets its counts and its version.

A period's content hash is the sum, modulo 2**64, of a hash of each rating. A sum doesn't depend on the order
of rows or on how users fall into buckets, and one user's share of it can be taken out again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import id_keys, mix
from movielens_assets.common.periods import PeriodUnit, period_name, period_numbers
from movielens_assets.common.sorting import group_starts, occurrence_numbers, stable_order
from movielens_assets.ratings.bucket import NANO, Bucket
from movielens_assets.ratings.cleaning import CleanedBucket
from movielens_assets.store import Record

_SALT = np.uint64(0x9E3779B97F4A7C15)
# The columns of `TotalsByPeriod.sums`.
_SUM_COLUMNS = _RATINGS, _DUPLICATES, _REPEATS, _CONTENT, _TIE_ORDER, _REQUESTED = range(6)


class PeriodTotals(Record):
    """Sums up the ratings of one period."""

    ratings: int  # without duplicates
    duplicates: int
    repeats: int = 0  # ratings of a movie that the user had rated before
    content: str  # a hash of the ratings
    tie_order: str  # a hash of the source's order among a user's ratings of one time
    lowest: float
    highest: float
    requested: int = 0  # ratings that name a request
    last_time: int = 0  # of any rating, in nanoseconds since 1970


@dataclass(frozen=True)
class TotalsByPeriod:
    """Holds the `PeriodTotals` of many periods as arrays, so that buckets can be added up quickly.

    Attributes:
        numbers: The periods, as `period_numbers` counts them.
        sums: A uint64 row for each period, with the totals that add up.
        lowest: Each period's lowest rating.
        highest: Each period's highest rating.
        last_times: The time of each period's last rating.
    """

    numbers: Array
    sums: Array
    lowest: Array
    highest: Array
    last_times: Array

    @classmethod
    def of(cls, cleaned: CleanedBucket, unit: PeriodUnit) -> Self:
        """Sum up one bucket."""
        bucket = cleaned.bucket
        # A user's ratings are in order of time, so they are first summed over consecutive rows of a period.
        periods = period_numbers(bucket.timestamps, unit)
        starts = group_starts(periods)
        hashes = _rating_hashes(bucket)
        sums = np.zeros((len(starts), len(_SUM_COLUMNS)), np.uint64)
        sums[:, _RATINGS] = np.diff(starts, append=len(bucket))
        sums[:, _CONTENT] = np.add.reduceat(hashes, starts)
        # Equal ratings are told apart from here on, or the orders A A B A and A B A A would hash alike.
        equal = cleaned.simultaneous
        hashes[equal] += mix(occurrence_numbers(hashes[equal]).astype(np.uint64))
        sums[:, _TIE_ORDER] = np.add.reduceat(_succession_hashes(bucket, hashes), starts)
        if bucket.requests is not None:
            sums[:, _REQUESTED] = np.add.reduceat(bucket.requests != 0, starts, dtype=np.uint64)
        ratings = bucket.ratings.decode()
        lowest = np.minimum.reduceat(ratings, starts)
        highest = np.maximum.reduceat(ratings, starts)
        times = bucket.timestamps if bucket.nanoseconds is None else bucket.times()
        last_times = np.maximum.reduceat(times, starts) * (NANO if bucket.nanoseconds is None else 1)

        totals = cls.merged([cls(periods[starts], sums, lowest, highest, last_times)])
        for column, times in ((_DUPLICATES, cleaned.duplicate_times), (_REPEATS, cleaned.repeat_times)):
            counts = np.bincount(period_numbers(times, unit), minlength=totals.numbers[-1] + 1)
            totals.sums[:, column] = counts[totals.numbers]
        return totals

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Add up the parts, so that each period has one row."""
        numbers = np.concatenate([part.numbers for part in parts])
        order = stable_order(numbers)
        starts = group_starts(numbers[order])
        return cls(
            numbers[order[starts]],
            np.add.reduceat(np.concatenate([part.sums for part in parts])[order], starts),
            np.minimum.reduceat(np.concatenate([part.lowest for part in parts])[order], starts),
            np.maximum.reduceat(np.concatenate([part.highest for part in parts])[order], starts),
            np.maximum.reduceat(np.concatenate([part.last_times for part in parts])[order], starts),
        )

    def negated(self) -> Self:
        """Return totals that take these ratings out of the sums that they are merged with."""
        return replace(self, sums=-self.sums)

    def to_records(self, unit: PeriodUnit) -> dict[str, PeriodTotals]:
        """Return each period's totals by its name, as a manifest stores them."""
        records = {}
        for row, sums in enumerate(self.sums.tolist()):
            records[period_name(int(self.numbers[row]), unit)] = PeriodTotals(
                ratings=sums[_RATINGS],
                duplicates=sums[_DUPLICATES],
                repeats=sums[_REPEATS],
                content=f"{sums[_CONTENT]:016x}",
                tie_order=f"{sums[_TIE_ORDER]:016x}",
                lowest=float(self.lowest[row]),
                highest=float(self.highest[row]),
                requested=sums[_REQUESTED],
                last_time=int(self.last_times[row]),
            )
        return records

    @classmethod
    def from_records(cls, records: dict[str, PeriodTotals]) -> Self:
        """Read what `to_records` gave."""
        sums = [
            (
                each.ratings,
                each.duplicates,
                each.repeats,
                int(each.content, 16),
                int(each.tie_order, 16),
                each.requested,
            )
            for each in records.values()
        ]
        return cls(
            np.array(list(records), "datetime64").astype(np.int64),
            np.array(sums, np.uint64),
            np.array([each.lowest for each in records.values()], np.float32),
            np.array([each.highest for each in records.values()], np.float32),
            np.array([each.last_time for each in records.values()], np.int64),
        )


def _rating_hashes(bucket: Bucket) -> Array:
    """Hash each rating's user, movie, value and time, and all else that the log says of it.

    A fraction of 0 adds nothing, so a rating keeps its hash when later rows bring fractions of a second.
    """
    value_hashes = mix(bucket.ratings.values.view(np.uint32).astype(np.uint64) + _SALT)
    hashes = bucket.per_rating(mix(mix(bucket.user_ids.astype(np.uint64)) + _SALT))
    hashes += mix(bucket.movies.values.astype(np.uint64)).take(bucket.movies.index)
    hashes ^= value_hashes.take(bucket.ratings.index)
    hashes += bucket.timestamps
    if bucket.nanoseconds is not None:
        hashes += bucket.nanoseconds.astype(np.uint64) << np.uint64(32)
    if bucket.propensities is not None:
        hashes ^= mix(bucket.propensities.view(np.uint64))
    if bucket.requests is not None:
        hashes += bucket.requests.view(np.uint64)
    if bucket.is_offer is not None:
        hashes += bucket.is_offer * _SALT
    for name, labels in bucket.categories.items():
        hashes += _salted(name, labels.values).take(labels.index)
    for name, numbers in bucket.numbers.items():
        hashes += _salted(name, numbers.view(np.uint32))
    return mix(hashes)


def _salted(name: str, values: Array) -> Array:
    """Hash the values of one column of the context, so that they differ from those of another."""
    return mix(values.astype(np.uint64) + mix(id_keys([name]).view(np.uint64) + _SALT))


def _succession_hashes(bucket: Bucket, hashes: Array) -> Array:
    """Hash each rating with the next one of the same user and time, or give 0 if there is none.

    Which rating follows which fixes their order. The shift makes the product differ if the two are swapped.
    """
    successions = np.zeros_like(hashes)
    np.multiply(hashes[:-1] >> np.uint64(7), hashes[1:], out=successions[:-1])
    successions[:-1] *= bucket.tied_with_next()
    return successions
