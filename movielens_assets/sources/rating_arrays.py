"""Defines the ratings that the readers give, as NumPy arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import IdTexts

# Among a row's other columns, the name of each column of its context starts with this.
CONTEXT = "context."


@dataclass(frozen=True)
class Ratings:
    """Holds valid ratings, with one array for each column. The arrays may be read-only.

    Each id is held as its int64 key. An optional column is None if the log doesn't have it.

    Attributes:
        user_id: The user's key. In a log without users, it is the second of the row's time.
        movie_id: The movie's key.
        rating: The rating, as float32.
        timestamp: The time, in Unix seconds.
        nanoseconds: The time's fraction of a second. None if all are 0.
        propensity: The chance with which the logging policy chose the movie.
        event: The key of the event's label.
        profile: The key of the row's `profile_columns`, joined into one text.
        details: A non-negative hash of the row's columns that have no role. None if there are no such
            columns, or if duplicates are kept.
        request: A hash of the request that the row was shown in, or 0 if it names none.
        is_offer: Whether the row's event is an offer, if the other events are feedback.
        file: The position of the row's file in the source, once the rows of several files are mixed.
        context: Each of `context_columns` by name. A category has the key of its label, and a number is
            float32. Unknown values are the empty label and NaN.
        texts: The text of each key, for the columns that are text, under the names that `columns` gives.
    """

    user_id: Array
    movie_id: Array
    rating: Array
    timestamp: Array
    nanoseconds: Array | None = None
    propensity: Array | None = None
    event: Array | None = None
    profile: Array | None = None
    details: Array | None = None
    request: Array | None = None
    is_offer: Array | None = None
    file: Array | None = None
    context: Mapping[str, Array] = field(default_factory=dict)
    texts: Mapping[str, IdTexts] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.user_id)

    def columns(self) -> dict[str, Array]:
        """Return the arrays that are present, by name."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return arrays | {CONTEXT + name: column for name, column in self.context.items()}

    @classmethod
    def of(cls, columns: Mapping[str, Array], texts: Mapping[str, IdTexts]) -> Self:
        """Put together ratings from arrays that are named as `columns` names them."""
        own = {name: column for name, column in columns.items() if not name.startswith(CONTEXT)}
        context = {name.removeprefix(CONTEXT): columns[name] for name in columns if name not in own}
        return cls(**own, context=context, texts=texts)

    def take(self, rows: Array | slice) -> Self:
        """Select rows by their positions."""
        if isinstance(rows, slice):
            taken = {name: column[rows] for name, column in self.columns().items()}
        else:
            taken = {name: column.take(rows) for name, column in self.columns().items()}
        return self.of(taken, self.texts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the parts. A column that only some have, such as `nanoseconds`, is 0 in the others."""
        tables = [part.columns() for part in parts]
        types = {name: column.dtype for table in tables for name, column in table.items()}
        columns = {}
        for name, dtype in types.items():
            arrays = [
                table[name] if name in table else np.zeros(len(table["rating"]), dtype) for table in tables
            ]
            columns[name] = np.concatenate(arrays)
        texts = {role: IdTexts.united([part.texts[role] for part in parts]) for role in parts[0].texts}
        return cls.of(columns, texts)
