"""Structured observations, and the preprocessor that flattens them for a model."""

from movielens_assets.observations.frames import FrameOptions
from movielens_assets.observations.preprocessor import ObservationPreprocessor
from movielens_assets.observations.spaces import SpaceError

__all__ = ["FrameOptions", "ObservationPreprocessor", "SpaceError"]
