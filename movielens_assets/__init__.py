"""Point-in-time, leak-free, versioned offline-RL episodes from MovieLens rating logs."""

from importlib import import_module
from typing import TYPE_CHECKING

from movielens_assets.common.errors import MovieLensError

if TYPE_CHECKING:
    from movielens_assets.builds import build
    from movielens_assets.dataset import EpisodeDataset, load_episodes
    from movielens_assets.scoring import evaluate

__all__ = ["EpisodeDataset", "MovieLensError", "build", "evaluate", "load_episodes"]
_MODULES = {"EpisodeDataset": "dataset", "build": "builds", "evaluate": "scoring", "load_episodes": "dataset"}


def __getattr__(name: str) -> object:
    # On demand, so that `--help` and Ray's workers don't pay for the reader's imports.
    if name in _MODULES:
        return getattr(import_module(f"movielens_assets.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
