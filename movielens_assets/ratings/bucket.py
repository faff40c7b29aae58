"""A bucket holds the whole histories of a range of users. It is small enough for a core's cache."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import IdTexts
from movielens_assets.common.sorting import distinct_and_index, group_starts
from movielens_assets.sources import CONTEXT, Ratings

NANO = np.int64(10**9)  # typed, so that a product with uint32 seconds can't overflow
_ALL = slice(None)
_LARGEST_TABLED = 1 << 22  # up to here, a table over all values beats a sort


def minutes_as_nanoseconds(minutes: float) -> int:
    """Convert a duration. It is rounded to microseconds, since 4.1 times 60 falls just short of 246."""
    return round(minutes * 60e6) * 1000


def _rows_of(column: Array, rows: Array) -> Array:
    """Select rows by a mask or by positions. For positions, `take` is twice as fast as indexing."""
    return column[rows] if rows.dtype == bool else column.take(rows, axis=0)


@dataclass(frozen=True)
class Coded:
    """Holds a dictionary-encoded column, so that a join costs one look-up for each value, not each row.

    Attributes:
        values: The distinct values.
        index: Each row's position in `values`, in the narrowest unsigned type.
    """

    values: Array
    index: Array

    @classmethod
    def of(cls, column: Array) -> Self:
        """Encode a column of non-negative integers. The values come out sorted."""
        if column.max() > _LARGEST_TABLED:
            values, index = distinct_and_index(column)
            return cls(values.astype(np.int64), index.astype(np.min_scalar_type(len(values) - 1)))
        positions = column.astype(np.intp)
        present = np.zeros(positions.max() + 1, bool)
        present[positions] = True
        values = np.flatnonzero(present)
        numbers = np.empty(len(present), np.min_scalar_type(len(values) - 1))
        numbers[values] = np.arange(len(values))
        return cls(values, numbers.take(positions))

    def decode(self) -> Array:
        """Return each row's value."""
        return self.values.take(self.index)

    def take(self, rows: Array) -> Self:
        """Select rows by a mask or by positions. The values stay as they are."""
        return replace(self, index=_rows_of(self.index, rows))

    def counts(self) -> Array:
        """Count the rows that have each value."""
        return np.bincount(self.index, minlength=len(self.values))

    def compacted(self) -> Self:
        """Drop the values that no row has."""
        used = self.counts() > 0
        renumbered = (np.cumsum(used) - 1).astype(self.index.dtype)
        return type(self)(self.values[used], renumbered.take(self.index))


@dataclass(frozen=True)
class Bucket:
    """Holds ratings in order of user, then time, then position in the source.

    Ids appear as their int64 keys, which `common.ids` explains.

    Attributes:
        user_ids: The users, sorted.
        lengths: How many ratings each user has.
        movies: Each rating's movie. The distinct values are sorted.
        ratings: Each rating's value.
        timestamps: Each rating's Unix second, as uint32.
        nanoseconds: Each rating's fraction of a second, or None if all are 0.
        propensities: Each rating's propensity, or None if the log has none.
        user_texts: The users' ids, or None if they are whole numbers.
        movie_texts: The movies' ids, or None if they are whole numbers.
        requests: A hash of each rating's request, which is 0 if it has none. None if no rating has one.
        is_offer: Whether each row is an offer, if the others are feedback that is yet to be credited.
        categories: For each category of the context, the key of each rating's label.
        category_texts: The labels of those keys.
        numbers: For each number of the context, each rating's value.
    """

    user_ids: Array
    lengths: Array
    movies: Coded
    ratings: Coded
    timestamps: Array
    nanoseconds: Array | None = None
    propensities: Array | None = None
    user_texts: IdTexts | None = None
    movie_texts: IdTexts | None = None
    requests: Array | None = None
    is_offer: Array | None = None
    categories: Mapping[str, Coded] = field(default_factory=dict)
    category_texts: Mapping[str, IdTexts] = field(default_factory=dict)
    numbers: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.timestamps)

    @cached_property
    def starts(self) -> Array:
        """Return the position of each user's first rating."""
        return np.cumsum(np.concatenate([[0], self.lengths]))[:-1]

    def per_rating(self, per_user: Array) -> Array:
        """Repeat each user's value once for each of that user's ratings."""
        return np.repeat(per_user, self.lengths)

    def times(self, rows: Array | slice = _ALL) -> Array:
        """Return the times of these rows, or of all, in nanoseconds since 1970."""
        times: Array = self.timestamps[rows] * NANO
        return times if self.nanoseconds is None else times + self.nanoseconds[rows]

    def tied_with_next(self) -> Array:
        """Tell, for each row but the last, whether the next is by the same user at the same time."""
        tied: Array = self.timestamps[1:] == self.timestamps[:-1]
        if self.nanoseconds is not None:
            tied &= self.nanoseconds[1:] == self.nanoseconds[:-1]
        tied[self.starts[1:] - 1] = False
        return tied

    def pair_numbers(self) -> Array:
        """Number each row's user and movie as a cell of a users-by-movies grid."""
        movie_count = len(self.movies.values)
        first_cells = np.arange(len(self.lengths)) * movie_count
        pairs = self.per_rating(first_cells.astype(np.min_scalar_type(first_cells[-1] + movie_count)))
        pairs += self.movies.index
        return pairs

    def tie_breakers(self) -> list[Array]:
        """List the columns that can tell apart rows of one user, movie and time. The last one counts most."""
        context = {name: column.decode() for name, column in self.categories.items()} | dict(self.numbers)
        columns = [
            *(context[name] for name in sorted(context)),
            self.requests,
            self.is_offer,
            self.propensities,
        ]
        return [*(column for column in columns if column is not None), self.ratings.decode()]

    def where(self, keep: Array) -> "Bucket":
        """Keep the ratings that a mask selects, and drop the users and movies that have none left."""
        if keep.all():
            return self
        lengths = np.add.reduceat(keep, self.starts, dtype=np.int64)
        kept = self.take(keep)
        return replace(
            kept,
            user_ids=self.user_ids[lengths > 0],
            lengths=lengths[lengths > 0],
            movies=kept.movies.compacted(),
            ratings=kept.ratings.compacted(),
            categories={name: column.compacted() for name, column in kept.categories.items()},
        )

    def take(self, rows: Array) -> "Bucket":
        """Select or reorder the ratings. `user_ids` and `lengths` stay as they are."""
        return replace(
            self,
            movies=self.movies.take(rows),
            ratings=self.ratings.take(rows),
            timestamps=_rows_of(self.timestamps, rows),
            nanoseconds=None if self.nanoseconds is None else _rows_of(self.nanoseconds, rows),
            propensities=None if self.propensities is None else _rows_of(self.propensities, rows),
            requests=None if self.requests is None else _rows_of(self.requests, rows),
            is_offer=None if self.is_offer is None else _rows_of(self.is_offer, rows),
            categories={name: column.take(rows) for name, column in self.categories.items()},
            numbers={name: _rows_of(column, rows) for name, column in self.numbers.items()},
        )

    @classmethod
    def of(cls, rows: Ratings) -> Self:
        """Make a bucket of all these rows. They must be sorted by user and time."""
        starts = group_starts(rows.user_id)
        texts = {name: rows.texts[CONTEXT + name] for name in rows.context if CONTEXT + name in rows.texts}
        return cls(
            rows.user_id[starts].astype(np.int64),
            np.diff(starts, append=len(rows)),
            Coded.of(rows.movie_id),
            coded_ratings(rows.rating),
            rows.timestamp,
            rows.nanoseconds,
            rows.propensity,
            rows.texts.get("user_id"),
            rows.texts.get("movie_id"),
            rows.request,
            rows.is_offer,
            categories={name: Coded.of(rows.context[name]) for name in texts},
            category_texts=texts,
            numbers={name: column for name, column in rows.context.items() if name not in texts},
        )


def coded_ratings(ratings: Array) -> Coded:
    """Dictionary-encode float32 ratings, by treating their bits as integers."""
    bits = (ratings + np.float32(0)).view(np.uint32)  # adding 0 turns -0.0 into 0.0
    # Stars need only a float's upper half, and such small integers are encoded without a sort.
    unused = 0 if (bits & 0xFFFF).any() else 16
    coded = Coded.of(bits >> unused)
    return Coded((coded.values.astype(np.uint32) << unused).view(np.float32), coded.index)
