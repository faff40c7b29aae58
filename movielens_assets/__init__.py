"""Point-in-time, leak-free, versioned offline-RL episodes from MovieLens rating logs."""

from importlib import import_module
from typing import TYPE_CHECKING

from movielens_assets.errors import MovieLensError

if TYPE_CHECKING:
    from movielens_assets.dataset import EpisodeDataset, load_episodes

__all__ = ["EpisodeDataset", "MovieLensError", "load_episodes"]


def __getattr__(name: str) -> object:
    # On demand, so that `--help` and Ray's workers don't pay for the reader's imports.
    if name in __all__:
        return getattr(import_module("movielens_assets.dataset"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
