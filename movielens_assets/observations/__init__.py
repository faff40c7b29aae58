"""Turns steps into states, states into observations, and observations into the arrays that a model takes.

| To learn how | Start at |
|---|---|
| Episodes become states | `state.py`, which makes the `Batch` of `batch.py` |
| A state is kept from its future | `feedback.py` for late feedback, and `catalogue.py` for dated movies |
| A state becomes a structured observation | `Batch.observe`, in the layout of `layout.py` |
| An observation is flattened | `preprocessor.py`, then `flatteners.py` |
| A number is scaled | `number_scale.py`, and `scale_fitting.py` for the values that it is fitted on |
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from movielens_assets.observations.preprocessor import FrameOptions, ObservationPreprocessor, SpaceError

__all__ = ["FrameOptions", "ObservationPreprocessor", "SpaceError"]


def __getattr__(name: str) -> object:
    """Import the preprocessor only when it is used, so that loading the asset graph needs no Gymnasium."""
    if name in __all__:
        return getattr(import_module("movielens_assets.observations.preprocessor"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
