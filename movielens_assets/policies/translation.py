"""Translates the codes of some episodes into those that a policy was trained with.

A code means something only within its own encoders. A back-dated rating, a new age in the users file or a
retention rule can renumber the next build's codes. So a policy keeps its encoders, and matches movies by
their ids, features by their names, and labels by their text.
Whatever it has never seen counts as unknown.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.encoders import Encoders, Feature


@dataclass(frozen=True, eq=False)
class Translation:
    """Maps the codes of some episodes to a policy's.

    Attributes:
        actions: The policy's action for each of the episodes' actions, or 0 if it doesn't know the movie.
        codes: For each category that both have, the policy's code for each of the episodes' codes.
        label_columns: For each feature of labels that both have, the episodes' column for each of the
            policy's labels, or -1 if they lack the label.
    """

    actions: Array
    codes: dict[str, Array]
    label_columns: dict[str, Array]

    @classmethod
    def between(cls, episodes: Encoders, policy: Encoders) -> Self:
        """Work out the translation from the episodes' encoders to the policy's."""
        actions = np.append(0, policy.movie_encoder.encode(episodes.movie_encoder.movie_ids))
        codes = {}
        label_columns = {}
        episodes_features = {feature: feature for feature in episodes.features}
        for feature in policy.features:
            if feature not in episodes_features:
                continue
            if feature.kind == "category":
                labels = episodes.of_table(feature.table).vocabularies[feature.name]
                codes[feature.name] = np.append(
                    0, policy.of_table(feature.table).encode(feature.name, labels)
                )
            elif feature.kind == "labels":
                column_of = {label: column for column, label in enumerate(episodes_features[feature].labels)}
                label_columns[feature.name] = np.array([column_of.get(label, -1) for label in feature.labels])
        return cls(actions, codes, label_columns)

    @property
    def keeps_actions(self) -> bool:
        """Tell whether every movie has the same action on both sides."""
        return np.array_equal(self.actions, np.arange(len(self.actions)))

    @cached_property
    def unknown_actions(self) -> Array:
        """List the episodes' actions whose movies the policy doesn't know. Action 0 is no movie."""
        return np.flatnonzero(self.actions[1:] == 0) + 1

    def part(self, feature: Feature, values: Array) -> Array:
        """Translate a part of the episodes' structured observations. Both sides must have the feature."""
        if feature.kind == "category":
            return self.codes[feature.name].take(values)
        if feature.kind == "labels":
            with_column_of_zeros = np.pad(values, [(0, 0), (0, 1)])
            return with_column_of_zeros[:, self.label_columns[feature.name]]
        return values
