"""What the encoders of users and of context share: a vocabulary for each category, and a list of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, one_array, to_numpy
from movielens_assets.encoders.features import Feature, TableName
from movielens_assets.encoders.vocabulary import checked_codes
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class ColumnEncoder(JsonArtifact):
    """Turns the labels of some columns into codes and back.

    Attributes:
        vocabularies: The labels of each category. The first label has code 1, and code 0 means unknown.
        numbers: The names of the columns that are numbers, and so are stored as they are.
    """

    table: ClassVar[TableName]
    vocabularies: dict[str, list[str]]
    numbers: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[Feature]:
        """List the categories and then the numbers, which is their order in an observation."""
        categories = [Feature(name, self.table, "category") for name in self.vocabularies]
        return categories + [Feature(name, self.table, "number") for name in self.numbers]

    def encode(self, name: str, values: Sequence[str | None]) -> Array:
        """Return the code of each label, or 0 for a label that has none.

        Args:
            name: The category, such as `gender`.
            values: The labels.
        """
        codes: dict[str | None, int] = {value: code for code, value in enumerate(self.vocabularies[name], 1)}
        return np.fromiter((codes.get(value, 0) for value in values), np.int32, len(values))

    def decode(self, name: str, codes: ArrayLike) -> list[str | None]:
        """Return the label of each code, or None for code 0.

        Args:
            name: The category, such as `gender`.
            codes: The codes.
        """
        values = [None, *self.vocabularies[name]]
        return [values[code] for code in checked_codes(codes, len(values) - 1, name).tolist()]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields to store."""
        return without_empty_numbers(super().to_dict())


def without_empty_numbers(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out an empty list of numbers, because stored versions hash an encoder's fields."""
    return {name: value for name, value in fields.items() if name != "numbers" or value}


def number_columns(table: pa.Table) -> list[str]:
    """List the columns of a users or movies table that are numbers."""
    return [column.name for column in table.schema if pa.types.is_floating(column.type)]


def numbers_of(table: pa.Table, name: str) -> Array:
    """Return a column of numbers, with NaN where a value is missing or the table lacks the column."""
    numbers = np.full(len(table), np.nan, np.float32)
    if name in number_columns(table):
        column = one_array(table[name])
        numbers[to_numpy(column.is_valid())] = to_numpy(column.drop_null())
    return numbers
