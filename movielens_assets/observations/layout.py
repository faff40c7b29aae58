"""The structured observation: which parts it has, and their spaces."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import RecipeError
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.reader import EpisodeReader

_LONGEST_HISTORY = 1000
_GENRE = "genre:"


@dataclass(frozen=True)
class Layout:
    """Every count includes code 0, for unknown."""

    stored_names: list[str]
    code_counts: dict[str, int]
    action_count: int
    history_length: int

    @classmethod
    def of(cls, episodes: EpisodeReader, *, zipcode: bool = False, shorten: bool = False) -> Self:
        """A history that is too long to list is refused or, with `shorten`, cut to its latest steps."""
        if episodes.recipe.history_length > _LONGEST_HISTORY and not shorten:
            raise RecipeError(
                f"A structured observation lists the last history_length movies, which can be at most "
                f"{_LONGEST_HISTORY:,}, not {episodes.recipe.history_length:,}. Build with a shorter one."
            )
        return cls(
            episodes.observation_names,
            _code_counts(episodes.encoders, zipcode),
            action_count(episodes),
            min(episodes.recipe.history_length, _LONGEST_HISTORY),
        )

    @property
    def genre_columns(self) -> list[int]:
        return [column for column, name in enumerate(self.stored_names) if name.startswith(_GENRE)]

    @property
    def observation_space(self) -> spaces.Dict:
        history = (self.history_length,)
        parts: dict[str, spaces.Space[Any]] = {
            **{name: spaces.Discrete(count) for name, count in self.code_counts.items()},
            "recent_actions": spaces.Box(0, self.action_count - 1, history, np.int32),
            "recent_rewards": spaces.Box(-np.inf, np.inf, history),
        }
        if self.genre_columns:
            parts["genres"] = spaces.Box(0, 1, (len(self.genre_columns),))
        # Sorted, which is the one order that Gymnasium, RLlib and Minari all keep.
        return spaces.Dict(sorted(parts.items()))

    def parts_of_stored(self, rows: Array) -> dict[str, Array]:
        """The parts of an observation that rows of the stored `obs` hold."""
        parts = {name: rows[:, self.stored_names.index(name)].astype(np.int64) for name in self.code_counts}
        return parts | ({"genres": rows[:, self.genre_columns]} if self.genre_columns else {})


def action_count(episodes: EpisodeReader) -> int:
    is_candidate = episodes.recipe.observation == "candidate"
    return 2 if is_candidate else len(episodes.encoders.movie_encoder.movie_ids) + 1


def stored_space(episodes: EpisodeReader) -> spaces.Box:
    """The space of the stored `obs` rows."""
    counts = _code_counts(episodes.encoders, zipcode=True)
    return spaces.Box(
        0, np.array([counts.get(name, 2) - 1 for name in episodes.observation_names], np.float32)
    )


def _code_counts(encoders: Encoders, zipcode: bool) -> dict[str, int]:
    vocabularies = encoders.user_encoder.vocabularies
    return {name: len(values) + 1 for name, values in vocabularies.items() if zipcode or name != "zipcode"}
