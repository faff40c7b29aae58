"""The user encoder, which gives codes to gender, age, occupation, zip code and `user_columns`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, one_array, table_of, to_numpy
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.common.text import natural_order
from movielens_assets.config.log_schema import VALID_FROM
from movielens_assets.encoders.columns import ColumnEncoder, number_columns, numbers_of
from movielens_assets.encoders.dated import is_dated
from movielens_assets.encoders.vocabulary import NEVER, extended, in_order_of_appearance
from movielens_assets.ratings.first_seen import FirstSeen

# An undated users file lists the few values of these columns in advance.
_SORTED_COLUMNS = ("gender", "age", "occupation")


@dataclass(frozen=True)
class UserEncoder(ColumnEncoder):
    """Turns users' labels into codes and back.

    Attributes:
        vocabularies: The labels of each category. The first label has code 1, and code 0 means unknown.
        numbers: The names of the columns that are numbers, and so are stored as they are.

    Example:
        >>> encoder = UserEncoder({"gender": ["F", "M"]})
        >>> encoder.encode("gender", ["M", "X"]).tolist(), encoder.decode("gender", [1, 0])
        ([2, 0], ['F', None])
    """

    table = "users"

    @classmethod
    def fit(
        cls,
        users: pa.Table,
        seen: FirstSeen,
        earlier: "UserEncoder | None" = None,
        *,
        is_from_log: bool = False,
    ) -> Self:
        """Number the labels of each category in the users table.

        An undated users file's genders, ages and occupations are sorted. All other labels are numbered as
        they first appear in the snapshot, so that a later snapshot only appends.

        Args:
            users: The users table, without any row that is dated after the snapshot.
            seen: The snapshot's users, with the time of each one's first rating.
            earlier: An encoder whose codes are kept.
            is_from_log: Whether the table was taken from the log. Its other users then lie in the future, and
                none of their labels may count.
        """
        kept = earlier.vocabularies if earlier else {}
        times = _times_of_appearance(users, seen)
        vocabularies = {}
        for name in users.column_names[1:]:
            if not pa.types.is_string(users[name].type):
                continue
            if name in _SORTED_COLUMNS and not is_from_log and not is_dated(users):
                labels = sorted(users[name].drop_null().unique().to_pylist(), key=natural_order)
            else:
                labels = in_order_of_appearance(one_array(users[name]), times)
            vocabularies[name] = extended(kept.get(name, []), labels)
        return cls(vocabularies, number_columns(users))

    def transform(self, users: pa.Table) -> pa.Table:
        """Encode a users table.

        The result has `user_id`, a column of codes for each vocabulary, the numbers, and `valid_from` if the
        table is dated.
        """
        columns = {}
        for name in self.vocabularies:
            if name not in users.column_names or not pa.types.is_string(users[name].type):
                columns[name] = np.zeros(len(users), np.int32)
                continue
            column = users[name].combine_chunks().dictionary_encode(null_encoding="encode")
            columns[name] = self.encode(name, column.dictionary.to_pylist()).take(to_numpy(column.indices))
        columns |= {name: numbers_of(users, name) for name in self.numbers}
        if is_dated(users):
            columns[VALID_FROM] = users[VALID_FROM]
        return table_of(user_id=users["user_id"], **columns)


def _times_of_appearance(users: pa.Table, seen: FirstSeen) -> Array:
    """Return when each row appears in the snapshot: at its user's first rating, or at its date if later."""
    places, is_seen = find_sorted(seen.ids, id_keys(users["user_id"]))
    times = np.full(len(users), NEVER)
    times[is_seen] = seen.times[places[is_seen]]
    return np.maximum(times, to_numpy(users[VALID_FROM])) if is_dated(users) else times
