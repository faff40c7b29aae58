"""The preprocessor as a versioned artifact."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.store import JsonArtifact

if TYPE_CHECKING:
    from movielens_assets.observations.preprocessor import ObservationPreprocessor


@dataclass(frozen=True)
class SavedPreprocessor(JsonArtifact):
    """Its JSON is what `ObservationPreprocessor.from_json` reads."""

    space: dict[str, Any]
    frames: dict[str, Any]

    @classmethod
    def fit(cls, episodes: StoredEpisodes) -> Self:
        from movielens_assets.observations.layout import Layout
        from movielens_assets.observations.preprocessor import ObservationPreprocessor

        return cls(**ObservationPreprocessor(Layout.of(episodes).observation_space).to_state())

    @cached_property
    def preprocessor(self) -> "ObservationPreprocessor":
        from movielens_assets.observations.preprocessor import ObservationPreprocessor

        return ObservationPreprocessor.from_state(self.to_dict())
