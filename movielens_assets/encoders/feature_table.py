"""The encoded users or movies, and the one look-up that finds a row as of a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, one_array, to_numpy
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted, group_starts
from movielens_assets.config.log_schema import AVAILABLE, VALID_FROM
from movielens_assets.encoders.columns import number_columns
from movielens_assets.encoders.dated import has_availability, is_dated, rows_where
from movielens_assets.encoders.features import GENRE_PREFIX, Feature
from movielens_assets.ratings.bucket import Coded


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Holds the features of users or of movies. In a dated table, an id may have a row for each change.

    `rows` finds the row that holds for an id at a time, and that row indexes `codes`, `labels`, `numbers` and
    `available`. Row 0 is for an id that has none: all its values are unknown, and it is available.

    Attributes:
        features: The features, in the order of the columns of `codes`, `labels` and then `numbers`.
        codes: An int32 column for each category.
        labels: A uint8 column for each label, which is 1 where the row has it.
        numbers: A float32 column for each number.
        available: Whether each row's movie can be offered, or None if the table doesn't say.
        keys: The keys of the ids that have rows, sorted.
        edges: The rows of the n-th key go from `edges[n]` up to, but not including, `edges[n + 1]`.
        starts: The first nanosecond at which each row holds, or None if the table is undated.

    Example:
        >>> prices = pa.table({"movie_id": [7, 7], "valid_from": [10, 20], "price": [5.0, 6.0]})
        >>> table = FeatureTable.of(prices)
        >>> table.values("price")[table.rows(7, times=[9, 10, 20, 21])].tolist()
        [nan, 5.0, 5.0, 6.0]
    """

    features: list[Feature]
    codes: Array
    labels: Array
    numbers: Array
    available: Array | None
    keys: Array
    edges: Array
    starts: Array | None

    @classmethod
    def of(cls, encoded: pa.Table) -> Self:
        """Index a table that the user encoder or the movie encoder has transformed."""
        if encoded.column_names[0] == "movie_id" and "listed" in encoded.column_names:
            encoded = rows_where(encoded, to_numpy(encoded["listed"]))
        features = features_in(encoded)

        def matrix(kind: str, dtype: type[np.generic], unknown: float) -> Array:
            names = [name for feature in features if feature.kind == kind for name in feature.columns]
            columns = np.full((len(names), len(encoded) + 1), unknown, dtype)
            for column, name in zip(columns, names, strict=True):
                column[1:] = to_numpy(encoded[name])
            return np.ascontiguousarray(columns.T)

        keys = id_keys(encoded.column(0))
        firsts = group_starts(keys)
        starts = None
        if is_dated(encoded):
            # A row of a step's own time may be that step's consequence, so it holds from just after its
            # time. An id's first row can't be one, since the step needed the id.
            starts = np.append(0, to_numpy(encoded[VALID_FROM]) + 1)
            starts[firsts + 1] -= 1
        return cls(
            features=features,
            codes=matrix("category", np.int32, 0),
            labels=matrix("labels", np.uint8, 0),
            numbers=matrix("number", np.float32, np.nan),
            available=np.append(True, to_numpy(encoded[AVAILABLE])) if has_availability(encoded) else None,
            keys=keys[firsts],
            edges=np.append(firsts, len(keys)).astype(np.int32) + 1,
            starts=starts,
        )

    @property
    def is_dated(self) -> bool:
        """Tell whether an id's row depends on the time."""
        return self.starts is not None

    def values(self, name: str) -> Array:
        """Return one feature's value in every row. Labels give a matrix.

        Args:
            name: The feature's name.
        """
        kind = {feature.name: feature.kind for feature in self.features}[name]
        if kind == "labels":
            return self.labels
        names = [feature.name for feature in self.features if feature.kind == kind]
        return (self.codes if kind == "category" else self.numbers)[:, names.index(name)]

    def rows(
        self, ids: ArrayLike | pa.Array | pa.ChunkedArray | Coded, times: ArrayLike | None = None
    ) -> Array:
        """Find each id's latest row from strictly before a time, or 0 if it has none.

        An id's first row also counts at its own time.

        Args:
            ids: The ids, or their keys.
            times: Nanoseconds since 1970, which are broadcast with the ids. Without them, or in an undated
                table, each id gets its last row.
        """
        if isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = coded_ids(ids)
        keys = ids.values if isinstance(ids, Coded) else id_keys(ids)
        places, has_rows = find_sorted(self.keys, keys.ravel())
        first = (self.edges[places] * has_rows).reshape(keys.shape)
        last: Array = ((self.edges.take(places + 1, mode="clip") - 1) * has_rows).reshape(keys.shape)
        if self.starts is None or times is None:
            return last.take(ids.index) if isinstance(ids, Coded) else last
        most_rows = int((last - first).max(initial=0)) + 1
        if isinstance(ids, Coded):
            index = ids.index.astype(np.intp)
            first = first.take(index)
            last = last.take(index)
        return _last_started(self.starts, first, last, np.asarray(times, np.int64), most_rows)

    def coded_rows(self, ids: Coded, times: Array | None) -> Coded:
        """Return `rows` dictionary-encoded. An undated table then costs one look-up for each distinct id."""
        if self.is_dated:
            return Coded.of(self.rows(ids, times))
        return Coded(self.rows(ids.values), ids.index)


def features_in(encoded: pa.Table) -> list[Feature]:
    """List the features of an encoded table. The type of each column tells its kind."""
    if encoded.column_names[0] == "user_id":
        categories = [column.name for column in encoded.schema if column.type == pa.int32()]
        features = [Feature(name, "users", "category") for name in categories]
        return features + [Feature(name, "users", "number") for name in number_columns(encoded)]
    labels = [
        column.name.removeprefix(GENRE_PREFIX) for column in encoded.schema if column.type == pa.uint8()
    ]
    features = [Feature.genres(labels)] if labels else []
    return features + [Feature(name, "movies", "number") for name in number_columns(encoded)]


def coded_ids(ids: pa.Array | pa.ChunkedArray) -> Coded:
    """Dictionary-encode a column of ids as their keys, so that each distinct text is hashed once."""
    coded = (one_array(ids) if isinstance(ids, pa.ChunkedArray) else ids).dictionary_encode()
    return Coded(id_keys(coded.dictionary), to_numpy(coded.indices))


def _last_started(starts: Array, first: Array, last: Array, times: Array, most_rows: int) -> Array:
    """Find the last row from `first` to `last` that has started by each time, or 0 if none has.

    This is a binary search for all times at once. Each pass tries to move forward by half as many rows as the
    pass before. It reads only an id's own rows, and so is several times quicker than `np.searchsorted`.
    """
    found = np.broadcast_to(first, np.broadcast_shapes(first.shape, times.shape)).copy()
    for power in reversed(range((most_rows - 1).bit_length())):
        move = np.minimum(last - found, 1 << power)
        found += move * (starts.take(found + move) <= times)
    rows: Array = found * (starts.take(found) <= times)
    return rows
