"""Stores the preprocessor as a version of the asset `obs_preprocessor`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from movielens_assets.store import JsonArtifact

if TYPE_CHECKING:
    from movielens_assets.observations.preprocessor import ObservationPreprocessor


@dataclass(frozen=True)
class SavedPreprocessor(JsonArtifact):
    """Holds a preprocessor's state. Its JSON is what `ObservationPreprocessor.from_json` reads."""

    space: dict[str, Any]
    frames: dict[str, Any]
    vectors: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def preprocessor(self) -> "ObservationPreprocessor":
        """Rebuild the preprocessor."""
        from movielens_assets.observations.preprocessor import ObservationPreprocessor

        return ObservationPreprocessor.from_state(self.to_dict())
