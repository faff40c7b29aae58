"""Describes the structured observation: which parts it has, and their spaces."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import RecipeError
from movielens_assets.common.hints import set_keys
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.reader import EpisodeReader

_LONGEST_HISTORY = 1000
_GENRE_PREFIX = "genre:"


@dataclass(frozen=True)
class Layout:
    """Says which parts a structured observation has, and how large they are.

    Attributes:
        stored_names: The names of the columns of the stored `obs` rows.
        code_counts: The number of codes of each user field, including code 0 for unknown.
        action_count: The number of actions, including action 0.
        history_length: How many recent steps an observation lists.
    """

    stored_names: list[str]
    code_counts: dict[str, int]
    action_count: int
    history_length: int

    @classmethod
    def of(cls, episodes: EpisodeReader, *, zipcode: bool = False, shorten: bool = False) -> Self:
        """Work out the layout of a snapshot's observations.

        Args:
            episodes: The snapshot.
            zipcode: Whether to include the zip code, which has thousands of values.
            shorten: Whether to cut a history that is too long to list. Otherwise it is refused.
        """
        history_length = episodes.recipe.history_length
        if history_length > _LONGEST_HISTORY and not shorten:
            raise RecipeError(
                f"A structured observation lists the last history_length movies, which can be at most "
                f"{_LONGEST_HISTORY:,}, not {history_length:,}.",
                set_keys("Build again", f"history_length={_LONGEST_HISTORY}"),
            )
        is_candidate = episodes.recipe.observation == "candidate"
        return cls(
            stored_names=episodes.observation_names,
            code_counts=_code_counts(episodes.encoders, zipcode=zipcode),
            action_count=2 if is_candidate else len(episodes.encoders.movie_encoder.movie_ids) + 1,
            history_length=min(history_length, _LONGEST_HISTORY),
        )

    @property
    def genre_columns(self) -> list[int]:
        """List the columns of the stored `obs` rows that hold genres."""
        return [column for column, name in enumerate(self.stored_names) if name.startswith(_GENRE_PREFIX)]

    @property
    def observation_space(self) -> spaces.Dict:
        """Return the Gymnasium space of one observation."""
        parts: dict[str, spaces.Space[Any]] = {
            name: spaces.Discrete(count) for name, count in self.code_counts.items()
        }
        parts["recent_actions"] = spaces.Box(0, self.action_count - 1, (self.history_length,), np.int32)
        parts["recent_rewards"] = spaces.Box(-np.inf, np.inf, (self.history_length,))
        if self.genre_columns:
            parts["genres"] = spaces.Box(0, 1, (len(self.genre_columns),))
        # Sorted is the one order that Gymnasium, RLlib and Minari all keep.
        return spaces.Dict(sorted(parts.items()))

    def parts_of_stored(self, rows: Array) -> dict[str, Array]:
        """Return the parts of an observation that rows of the stored `obs` hold."""
        parts = {name: rows[:, self.stored_names.index(name)].astype(np.int64) for name in self.code_counts}
        if self.genre_columns:
            parts["genres"] = rows[:, self.genre_columns]
        return parts


def stored_space(episodes: EpisodeReader) -> spaces.Box:
    """Return the space of the stored `obs` rows. A user field goes up to its last code, and a genre to 1."""
    counts = _code_counts(episodes.encoders, zipcode=True)
    highest = [counts[name] - 1 if name in counts else 1 for name in episodes.observation_names]
    return spaces.Box(0, np.array(highest, np.float32))


def _code_counts(encoders: Encoders, *, zipcode: bool) -> dict[str, int]:
    vocabularies = encoders.user_encoder.vocabularies
    return {name: len(values) + 1 for name, values in vocabularies.items() if zipcode or name != "zipcode"}
