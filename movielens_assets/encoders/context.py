"""The context encoder, which gives codes to what was known before each step, such as the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.ids import id_column
from movielens_assets.encoders.columns import ColumnEncoder
from movielens_assets.encoders.vocabulary import in_order_of_appearance
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.sources.labels import category_key


@dataclass(frozen=True)
class ContextEncoder(ColumnEncoder):
    """Turns the labels of `context_columns` into codes and back. All spellings of a label share its code.

    Attributes:
        vocabularies: The labels of each category. The first label has code 1, and code 0 means unknown.
        numbers: The names of the columns that are numbers, and so are stored as they are.

    Example:
        >>> encoder = ContextEncoder({"device": ["phone", "TV"]}, numbers=["cart_value"])
        >>> encoder.encode("device", ["tv", "watch"]).tolist(), encoder.decode("device", [1, 0])
        ([2, 0], ['phone', None])
    """

    table = "events"

    @classmethod
    def fit(
        cls, seen: Mapping[str, FirstSeen], numbers: list[str], earlier: "ContextEncoder | None" = None
    ) -> Self:
        """Number each category's labels as they first appear, so that a later snapshot only appends.

        Args:
            seen: For each category, its labels in the snapshot, with the time at which each first appears.
            numbers: The names of the columns that are numbers.
            earlier: An encoder whose codes are kept.
        """
        kept = earlier.vocabularies if earlier else {}
        vocabularies = {}
        for name, labels in seen.items():
            in_order = in_order_of_appearance(id_column(labels.ids, labels.texts), labels.times)
            first_spellings: dict[str, str] = {}
            for text in [*kept.get(name, []), *in_order]:
                first_spellings.setdefault(category_key(text), text)
            first_spellings.pop("", None)  # the empty label stands for unknown
            vocabularies[name] = list(first_spellings.values())
        return cls(vocabularies, numbers)

    def encode(self, name: str, values: Sequence[object]) -> Array:
        """Return the code of each label, or 0 for a label that has none.

        Args:
            name: The category, such as `device`.
            values: The labels. The number 14 and the text `"14"` are one label, and None is unknown.
        """
        codes = {category_key(label): code for code, label in enumerate(self.vocabularies[name], 1)}
        keys = ("" if value is None else category_key(str(value)) for value in values)
        return np.fromiter((codes.get(key, 0) for key in keys), np.int32, len(values))
