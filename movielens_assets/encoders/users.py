"""The user encoder, which gives codes to gender, age, occupation, zip code and `user_columns`."""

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
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.store import JsonArtifact

# A users file lists the few values of these columns in advance.
_SORTED_COLUMNS = ("gender", "age", "occupation")


@dataclass(frozen=True)
class UserEncoder(JsonArtifact):
    """Turns users' labels into codes and back.

    Attributes:
        vocabularies: The labels of each column. The first label has code 1, and code 0 means unknown.

    Example:
        >>> encoder = UserEncoder({"gender": ["F", "M"]})
        >>> encoder.encode("gender", ["M", "X"]).tolist(), encoder.decode("gender", [1, 0])
        ([2, 0], ['F', None])
    """

    vocabularies: dict[str, list[str]]

    @classmethod
    def fit(
        cls,
        users: pa.Table,
        seen: FirstSeen,
        earlier: "UserEncoder | None" = None,
        *,
        is_from_log: bool = False,
    ) -> Self:
        """Number the labels of each column of the users table.

        A users file's genders, ages and occupations are sorted. All other labels are numbered as they first
        appear in the snapshot, so that a later snapshot only appends.

        Args:
            users: The users table.
            seen: The snapshot's users, with the time of each one's first rating.
            earlier: An encoder whose codes are kept.
            is_from_log: Whether the table was taken from the log. Its other users then lie in the future, and
                none of their labels may count.
        """
        kept = earlier.vocabularies if earlier else {}
        vocabularies = {}
        for name in users.column_names:
            if name == "user_id":
                continue
            if name in _SORTED_COLUMNS and not is_from_log:
                labels = sorted(users[name].drop_null().unique().to_pylist(), key=natural_order)
            else:
                labels = _in_order_of_appearance(users, name, seen)
            vocabularies[name] = extended(kept.get(name, []), labels)
        return cls(vocabularies)

    def encode(self, name: str, values: Sequence[str | None]) -> Array:
        """Return the code of each label, or 0 for a label that has none.

        Args:
            name: The column, such as `gender`.
            values: The labels.
        """
        codes: dict[str | None, int] = {value: code for code, value in enumerate(self.vocabularies[name], 1)}
        return np.fromiter((codes.get(value, 0) for value in values), np.int32, len(values))

    def decode(self, name: str, codes: ArrayLike) -> list[str | None]:
        """Return the label of each code, or None for code 0.

        Args:
            name: The column, such as `gender`.
            codes: The codes.
        """
        values = [None, *self.vocabularies[name]]
        return [values[code] for code in checked_codes(codes, len(values) - 1, name).tolist()]

    def transform(self, users: pa.Table) -> pa.Table:
        """Encode a users table. The result has `user_id`, and a column of codes for each vocabulary."""
        codes = {}
        for name in self.vocabularies:
            if name not in users.column_names:
                codes[name] = np.zeros(len(users), np.int32)
                continue
            column = users[name].combine_chunks().dictionary_encode(null_encoding="encode")
            codes[name] = self.encode(name, column.dictionary.to_pylist()).take(to_numpy(column.indices))
        return table_of(user_id=users["user_id"], **codes)


def _in_order_of_appearance(users: pa.Table, name: str, seen: FirstSeen) -> list[str]:
    """List the labels that the seen users have in one column, by the first rating of any such user."""
    rows, listed = find_sorted(id_keys(users["user_id"]), seen.ids)
    raters = table_of(time=seen.times[listed], value=users[name].take(to_arrow(rows[listed])))
    in_order = raters.sort_by([("time", "ascending"), ("value", "ascending")])["value"]
    return list(in_order.drop_null().combine_chunks().dictionary_encode().dictionary.to_pylist())
