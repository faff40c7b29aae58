"""One preprocessor for training and serving, built from a Gymnasium space."""

import copy
import json
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from gymnasium import Space, spaces

from movielens_assets.common.arrays import Array
from movielens_assets.observations.frames import FrameOptions
from movielens_assets.observations.pieces import Nested, PieceOptions, Unchanged, piece_for
from movielens_assets.observations.spaces import SpaceError, from_state, original, stack, to_state

__all__ = ["FrameOptions", "ObservationPreprocessor", "SpaceError"]

Transitions = TypeVar("Transitions", bound=MutableMapping[str, Any])


class ObservationPreprocessor:
    """Turns observations into the arrays that a model takes, and refuses any outside the space.

    >>> space = spaces.Dict(colour=spaces.Discrete(2, start=1), size=spaces.Box(0, 9, (1,)))
    >>> preprocessor = ObservationPreprocessor(space)
    >>> preprocessor.feature_names
    ['colour=1', 'colour=2', 'size[0]']
    >>> preprocessor.transform_batch({"colour": [2, 1], "size": [[5], [7]]}).tolist()
    [[0.0, 1.0, 5.0], [1.0, 0.0, 7.0]]
    """

    def __init__(
        self,
        space: Space[Any],
        frames: FrameOptions | None = None,
        vectors: Mapping[str, Array] | None = None,
    ) -> None:
        """`vectors` names the parts that list codes, each with an int8 vector of length 127 for each code."""
        self.input_space = original(space)
        self.frames = frames or FrameOptions()
        self.vectors = {name: np.asarray(table, np.int8) for name, table in (vectors or {}).items()}
        self._root = piece_for(self.input_space, "", PieceOptions(self.frames, self.vectors))

    @property
    def is_identity(self) -> bool:
        return isinstance(self._root, Unchanged)

    @cached_property
    def output_space(self) -> Space[Any]:
        """The space of the results. Unless vectors replace codes, its `original_space` is the input's."""
        if self.is_identity:
            return self.input_space
        root = self._root
        space: Any = spaces.Box(root.low.reshape(root.shape), root.high.reshape(root.shape))
        if not self.vectors:  # RLlib's old stack would cut the results up again, to restore the codes
            space.original_space = self.input_space
        flat: Space[Any] = space
        return flat

    @property
    def feature_names(self) -> list[str]:
        """A name for each value of a result, in row-major order."""
        return self._root.feature_names("")

    @property
    def columns(self) -> dict[Any, slice]:
        """Where each part of a Dict or Tuple lies in a result. Empty for other spaces."""
        return dict(self._root.columns) if isinstance(self._root, Nested) else {}

    def transform(self, observation: Any) -> Array:
        single: Array = self.transform_list([observation])[0]
        return single

    def transform_list(self, observations: Sequence[Any]) -> Array:
        return self.transform_batch(stack(self.input_space, observations))

    def transform_batch(self, batch: Any) -> Array:
        """Transform columns: the space's own nesting, with a leading batch axis at each leaf."""
        rows = self._root.count(batch)
        if isinstance(self._root, Unchanged):
            return self._root.values(batch, rows).astype(self.input_space.dtype, copy=False)
        out = np.zeros((rows, self._root.width), np.float32)
        self._root.write(batch, out)
        return out.reshape(rows, *self._root.shape)

    def transform_transitions(self, batch: Transitions) -> Transitions:
        """A shallow copy of a dict or SampleBatch, with `obs` and any `new_obs` transformed."""
        result = copy.copy(batch)
        for key in ("obs", "new_obs") if "new_obs" in batch else ("obs",):
            column = batch[key]
            # A Tuple's columns come as a tuple, so a list or an array of objects holds whole observations.
            whole = isinstance(column, list) or getattr(column, "dtype", None) == np.dtype(object)
            try:
                result[key] = self.transform_list(list(column)) if whole else self.transform_batch(column)
            except SpaceError as error:
                raise SpaceError(f"In {key}: {error}") from None
        return result

    def to_state(self) -> dict[str, Any]:
        vectors = {name: [row.tobytes().hex() for row in table] for name, table in self.vectors.items()}
        return {"space": to_state(self.input_space), "frames": asdict(self.frames), "vectors": vectors}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        vectors = {
            name: np.frombuffer(bytes.fromhex("".join(rows)), np.int8).reshape(len(rows), -1)
            for name, rows in state.get("vectors", {}).items()
        }
        return cls(from_state(state["space"]), FrameOptions(**state["frames"]), vectors)

    def to_json(self) -> str:
        return json.dumps(self.to_state(), indent=1, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.from_state(json.loads(text))
