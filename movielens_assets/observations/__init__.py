"""Structured observations, and the preprocessor that flattens them for a model."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from movielens_assets.observations.preprocessor import FrameOptions, ObservationPreprocessor, SpaceError

__all__ = ["FrameOptions", "ObservationPreprocessor", "SpaceError"]


def __getattr__(name: str) -> object:
    # On demand, so that loading the asset graph doesn't import Gymnasium.
    if name in __all__:
        return getattr(import_module("movielens_assets.observations.preprocessor"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
