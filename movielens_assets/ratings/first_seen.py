"""The time at which each user and movie first appears, so that no fit has to read the ratings again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, one_array, table_of, to_numpy
from movielens_assets.common.ids import IdTexts, id_column, keys_and_texts
from movielens_assets.common.sorting import group_starts
from movielens_assets.ratings.bucket import NANO, Bucket, Coded


@dataclass(frozen=True)
class FirstSeen:
    """Holds users, movies or a category's labels, each with the time of its first rating.

    Attributes:
        ids: The keys of their ids, sorted.
        times: The times, in nanoseconds since 1970.
        texts: The ids themselves, if they are text.
    """

    ids: Array
    times: Array
    texts: IdTexts | None = None

    @classmethod
    def users_of(cls, bucket: Bucket) -> Self:
        """Find the first rating of each user in a bucket."""
        return cls(bucket.user_ids, bucket.times(bucket.starts), bucket.user_texts)

    @classmethod
    def movies_of(cls, bucket: Bucket) -> Self:
        """Find the first rating of each movie in a bucket."""
        return cls.values_of(bucket, bucket.movies, bucket.movie_texts)

    @classmethod
    def values_of(cls, bucket: Bucket, column: Coded, texts: IdTexts | None) -> Self:
        """Find the first rating with each value of one of a bucket's columns."""
        # Whole seconds are quicker, if they are all that there is.
        in_seconds = bucket.nanoseconds is None
        times = bucket.timestamps if in_seconds else bucket.times()
        first = np.full(len(column.values), np.iinfo(times.dtype).max, times.dtype)
        np.minimum.at(first, column.index, times)
        return cls(column.values, first * NANO if in_seconds else first, texts)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Combine the parts. An id that is in several keeps its earliest time."""
        ids = np.concatenate([part.ids for part in parts])
        times = np.concatenate([part.times for part in parts])
        order = np.argsort(ids, kind="stable")  # this kind of sort only has to merge the sorted parts
        starts = group_starts(ids[order])
        first_times = np.minimum.reduceat(times[order], starts)
        texts = [part.texts for part in parts if part.texts]
        return cls(ids[order[starts]], first_times, IdTexts.united(texts) if texts else None)

    def before(self, end: int) -> "FirstSeen":
        """Keep those that first appear before a Unix second."""
        is_seen = self.times < end * NANO
        return FirstSeen(self.ids[is_seen], self.times[is_seen], self.texts)

    def to_table(self, name: str) -> pa.Table:
        """Make a table to store, with the ids in a first column of this name."""
        seconds, nanoseconds = np.divmod(self.times, NANO)
        ids = id_column(self.ids, self.texts)
        return table_of(**{name: ids}, first_time=seconds, nanoseconds=nanoseconds)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Read a table that `to_table` made."""
        ids, texts = keys_and_texts(one_array(table.column(0)))
        times = to_numpy(table["first_time"]) * NANO
        if "nanoseconds" in table.column_names:  # format 1 had whole seconds only
            times += to_numpy(table["nanoseconds"])
        return cls(ids, times, texts)
