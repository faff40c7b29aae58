"""Describes the structured observation: which parts it has, and their spaces."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import RecipeError
from movielens_assets.common.hints import set_keys
from movielens_assets.encoders import Encoders, Feature
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.number_scale import NumberScale
from movielens_assets.observations.scale_fitting import number_scales
from movielens_assets.observations.spaces import Numbers

_LONGEST_HISTORY = 1000
_ZIP_CODE = Feature("zipcode", "users", "category")


@dataclass(frozen=True)
class Layout:
    """Says which parts a structured observation has, and how large they are.

    It has a part for each feature, and the two parts `recent_actions` and `recent_rewards`.

    Attributes:
        features: The features.
        code_counts: The number of codes of each category, including code 0 for unknown.
        number_scales: How the preprocessor scales each number, and `recent_rewards` if they are raw.
        action_count: The number of actions, including action 0.
        history_length: How many recent steps an observation lists.
    """

    features: list[Feature]
    code_counts: dict[str, int]
    number_scales: dict[str, NumberScale]
    action_count: int
    history_length: int

    @classmethod
    def of(cls, episodes: EpisodeReader, *, zipcode: bool = False, shorten: bool = False) -> Self:
        """Work out the layout of a snapshot's observations.

        Args:
            episodes: The snapshot.
            zipcode: Whether to include the users' zip code, which has thousands of values.
            shorten: Whether to cut a history that is too long to list. Otherwise it is refused.
        """
        history_length = episodes.recipe.history_length
        if history_length > _LONGEST_HISTORY and not shorten:
            raise RecipeError(
                f"A structured observation lists the last history_length movies, which can be at most "
                f"{_LONGEST_HISTORY:,}, not {history_length:,}.",
                set_keys("Build again", f"history_length={_LONGEST_HISTORY}"),
            )
        features = [feature for feature in episodes.features if zipcode or feature != _ZIP_CODE]
        is_candidate = episodes.recipe.observation == "candidate"
        return cls(
            features=features,
            code_counts=_code_counts(episodes.encoders, features),
            number_scales=number_scales(episodes.snapshot),
            action_count=2 if is_candidate else len(episodes.encoders.movie_encoder.movie_ids) + 1,
            history_length=min(history_length, _LONGEST_HISTORY),
        )

    @property
    def has_zipcode(self) -> bool:
        """Tell whether the users' zip code is one of the parts."""
        return _ZIP_CODE in self.features

    @property
    def movie_numbers(self) -> list[Feature]:
        """List the numbers that describe a movie, such as its price."""
        return [each for each in self.features if each.table == "movies" and each.kind == "number"]

    @property
    def observation_space(self) -> spaces.Dict:
        """Return the Gymnasium space of one observation."""
        parts = {feature.name: self._space_of(feature) for feature in self.features}
        parts["recent_actions"] = spaces.Box(0, self.action_count - 1, (self.history_length,), np.int32)
        parts["recent_rewards"] = spaces.Box(-np.inf, np.inf, (self.history_length,))
        if scale := self.number_scales.get("recent_rewards"):
            parts["recent_rewards"] = Numbers(-np.inf, np.inf, (self.history_length,), scale)
        # Sorted is the one order that Gymnasium, RLlib and Minari all keep.
        return spaces.Dict(sorted(parts.items()))

    def _space_of(self, feature: Feature) -> spaces.Space[Any]:
        if feature.kind == "category":
            return spaces.Discrete(self.code_counts[feature.name])
        if feature.kind == "number":
            return Numbers(-np.inf, np.inf, (1,), scale=self.number_scales[feature.name])
        return spaces.Box(0, 1, (len(feature.labels),))

    def parts_of_stored(self, rows: Array, stored_names: list[str]) -> dict[str, Array]:
        """Return the part of each feature, given rows of the stored `obs` and the names of their columns."""
        parts = {}
        for feature in self.features:
            values = rows[:, [stored_names.index(name) for name in feature.columns]]
            parts[feature.name] = values[:, 0].astype(np.int64) if feature.kind == "category" else values
        return parts


def stored_space(episodes: EpisodeReader) -> spaces.Box:
    """Return the space of the stored `obs` rows. A category goes up to its last code, and a label to 1."""
    bounds = dict.fromkeys(episodes.observation_names, (0.0, 1.0))
    for name, count in _code_counts(episodes.encoders, episodes.features).items():
        bounds[name] = (0, count - 1)
    numbers = [feature.name for feature in episodes.features if feature.kind == "number"]
    bounds |= dict.fromkeys(numbers, (-np.inf, np.inf))
    low, high = np.array(list(bounds.values()), np.float32).T
    return Numbers(low, high) if numbers else spaces.Box(low, high)


def _code_counts(encoders: Encoders, features: list[Feature]) -> dict[str, int]:
    return {
        feature.name: len(encoders.of_table(feature.table).vocabularies[feature.name]) + 1
        for feature in features
        if feature.kind == "category"
    }
