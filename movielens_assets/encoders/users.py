"""Codes for gender, age, occupation, zip code and the recipe's `user_columns`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, table_of, to_arrow, to_numpy
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.common.text import natural_order
from movielens_assets.encoders.vocabulary import checked_codes, extended
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class UserEncoder(JsonArtifact):
    """
    >>> encoder = UserEncoder({"gender": ["F", "M"]})
    >>> encoder.encode("gender", ["M", "X"]).tolist(), encoder.decode("gender", [1, 0])
    ([2, 0], ['F', None])
    """

    vocabularies: dict[str, list[str]]

    @classmethod
    def fit(cls, users: pa.Table, seen: FirstSeen, earlier: "UserEncoder | None" = None) -> Self:
        kept = earlier.vocabularies if earlier else {}
        return cls(
            {
                name: extended(kept.get(name, []), _values(users, name, seen))
                for name in users.column_names
                if name != "user_id"
            }
        )

    def encode(self, name: str, values: Sequence[str | None]) -> Array:
        codes: dict[str | None, int] = {value: code for code, value in enumerate(self.vocabularies[name], 1)}
        return np.fromiter((codes.get(value, 0) for value in values), np.int32, len(values))

    def decode(self, name: str, codes: ArrayLike) -> list[str | None]:
        values = [None, *self.vocabularies[name]]
        return [values[code] for code in checked_codes(codes, len(values) - 1, name).tolist()]

    def transform(self, users: pa.Table) -> pa.Table:
        """`user_id`, and a column of codes for each vocabulary."""
        codes = {}
        for name in self.vocabularies:
            if name not in users.column_names:
                codes[name] = np.zeros(len(users), np.int32)
                continue
            column = users[name].combine_chunks().dictionary_encode(null_encoding="encode")
            codes[name] = self.encode(name, column.dictionary.to_pylist()).take(to_numpy(column.indices))
        return table_of(user_id=users["user_id"], **codes)


def _values(users: pa.Table, name: str, seen: FirstSeen) -> list[str]:
    if name in ("gender", "age", "occupation"):
        return sorted(users[name].drop_null().unique().to_pylist(), key=natural_order)
    # Other values keep coming, so they are numbered as they first appear: a later snapshot only appends.
    rows, listed = find_sorted(id_keys(users["user_id"]), seen.ids)
    raters = table_of(time=seen.times[listed], value=users[name].take(to_arrow(rows[listed])))
    in_order = raters.sort_by([("time", "ascending"), ("value", "ascending")])["value"]
    return list(in_order.drop_null().combine_chunks().dictionary_encode().dictionary.to_pylist())
