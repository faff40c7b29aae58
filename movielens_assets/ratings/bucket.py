"""A bucket: the whole histories of a range of users, small enough to work on in a core's cache."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.arrays import Array, table_of, to_arrow, to_numpy
from movielens_assets.store.artifacts import arrow_file, read_arrow_file

_LARGEST_TABLED = 1 << 22  # up to here, a table over all values beats a sort


@dataclass(frozen=True)
class Coded:
    """A column as distinct values and each row's index into them, so a join costs one look-up a value."""

    values: Array
    index: Array

    @classmethod
    def of(cls, column: Array) -> Self:
        """Of non-negative integers. The values come out sorted."""
        if column.max() > _LARGEST_TABLED:
            values, index = np.unique(column, return_inverse=True)
            return cls(values.astype(np.int64), index.astype(np.min_scalar_type(len(values) - 1)))
        positions = column.astype(np.intp)
        present = np.zeros(positions.max() + 1, bool)
        present[positions] = True
        values = np.flatnonzero(present)
        numbers = np.empty(len(present), np.min_scalar_type(len(values) - 1))
        numbers[values] = np.arange(len(values))
        return cls(values, numbers.take(positions))

    def decode(self) -> Array:
        return self.values.take(self.index)

    def take(self, rows: Array) -> Self:
        return replace(self, index=self.index[rows])

    def counts(self) -> Array:
        return np.bincount(self.index, minlength=len(self.values))

    def compacted(self) -> Self:
        """Without the values that no row has."""
        used = self.counts() > 0
        renumbered = (np.cumsum(used) - 1).astype(self.index.dtype)
        return type(self)(self.values[used], renumbered.take(self.index))


@dataclass(frozen=True)
class Bucket:
    """Ratings by user id, then time, then position in the source."""

    user_ids: Array
    lengths: Array  # ratings of each user
    movies: Coded  # with sorted values
    ratings: Coded
    timestamps: Array  # uint32

    def __len__(self) -> int:
        return len(self.timestamps)

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(np.concatenate([[0], self.lengths]))[:-1]

    def per_rating(self, per_user: Array) -> Array:
        return np.repeat(per_user, self.lengths)

    def tied_with_next(self) -> Array:
        """Whether the next row is by the same user in the same second."""
        tied: Array = self.timestamps[1:] == self.timestamps[:-1]
        tied[self.starts[1:] - 1] = False
        return tied

    def where(self, keep: Array) -> "Bucket":
        if keep.all():
            return self
        lengths = np.add.reduceat(keep, self.starts, dtype=np.int64)
        return Bucket(
            self.user_ids[lengths > 0],
            lengths[lengths > 0],
            self.movies.take(keep).compacted(),
            self.ratings.take(keep).compacted(),
            self.timestamps[keep],
        )

    def to_file(self) -> pa.Buffer:
        def dictionary(column: Coded) -> pa.Array:
            return pa.DictionaryArray.from_arrays(to_arrow(column.index), to_arrow(column.values), safe=False)

        ends = to_arrow(np.cumsum(self.lengths))
        users = pa.Array.from_buffers(
            pa.run_end_encoded(pa.int64(), pa.int64()),
            len(self),
            [None],
            children=[ends, to_arrow(self.user_ids)],
        )
        return arrow_file(
            table_of(
                user_id=users,
                movie_id=dictionary(self.movies),
                rating=dictionary(self.ratings),
                timestamp=self.timestamps,
            )
        )

    @classmethod
    def from_file(cls, data: pa.Buffer) -> Self:
        users, movies, ratings, timestamps = (column.chunk(0) for column in read_arrow_file(data).columns)
        return cls(
            to_numpy(users.values),
            np.diff(to_numpy(users.run_ends), prepend=0),
            Coded(to_numpy(movies.dictionary), to_numpy(movies.indices)),
            Coded(to_numpy(ratings.dictionary), to_numpy(ratings.indices)),
            to_numpy(timestamps),
        )
