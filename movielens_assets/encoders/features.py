"""A feature is a column of the users, the movies or the events that enters each state."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

TableName = Literal["users", "movies", "events"]
Kind = Literal["category", "labels", "number"]

GENRE_PREFIX = "genre:"


@dataclass(frozen=True)
class Feature:
    """Names one feature, and says where it comes from and how it is encoded.

    Attributes:
        name: The column's name. All of a movie's labels together are the feature `genres`.
        table: `users`, `movies`, or `events` for the context of a step.
        kind: A `category` is stored as one code, which is 0 if it is unknown. A `number` is stored as it is,
            or as NaN if it is unknown. `labels` are stored as one value for each label.
        labels: The labels, if the feature is of that kind.

    Example:
        >>> Feature("price", "movies", "number").columns, Feature.genres(["Drama", "War"]).columns
        (['price'], ['genre:Drama', 'genre:War'])
    """

    name: str
    table: TableName
    kind: Kind
    labels: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def genres(cls, labels: list[str]) -> Self:
        """Make the feature that holds the movies' labels."""
        return cls("genres", "movies", "labels", tuple(labels))

    @property
    def columns(self) -> list[str]:
        """List the feature's columns in a stored observation, as `observation_names` names them."""
        if self.kind == "labels":
            return [GENRE_PREFIX + label for label in self.labels]
        return [self.name]

    @property
    def unknown(self) -> float:
        """Return the stored value that stands for unknown."""
        return np.nan if self.kind == "number" else 0.0


def observation_names(features: list[Feature]) -> list[str]:
    """Name each column of a stored observation. It can't be empty, so without features it has `constant`."""
    return [name for feature in features for name in feature.columns] or ["constant"]
