"""Defines the preprocessor that training and serving share, which is built from a Gymnasium space."""

import copy
import json
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from gymnasium import Space, spaces

from movielens_assets.common.arrays import Array
from movielens_assets.observations.flatteners import FlattenerOptions, Nested, Unchanged, flattener_for
from movielens_assets.observations.frames import FrameOptions
from movielens_assets.observations.spaces import SpaceError, from_state, original, stack, to_state

__all__ = ["FrameOptions", "ObservationPreprocessor", "SpaceError"]

Transitions = TypeVar("Transitions", bound=MutableMapping[str, Any])


class ObservationPreprocessor:
    """Turns observations into the arrays that a model takes, and refuses any outside the space.

    Args:
        space: Any Gymnasium space of a fixed width. If it has an `original_space`, that is used.
        frames: How to transform Atari frames.
        vectors: A table for each part that lists codes, by the part's name. It has an int8 vector of norm
            127 for each code. Such a part becomes two means of its codes' vectors.

    Example:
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
        self.input_space = original(space)
        self.frames = frames or FrameOptions()
        self.vectors = {name: np.asarray(table, np.int8) for name, table in (vectors or {}).items()}
        self._root = flattener_for(self.input_space, "", FlattenerOptions(self.frames, self.vectors))

    @property
    def is_identity(self) -> bool:
        """Tell whether observations are only checked, and come out as they went in."""
        return isinstance(self._root, Unchanged)

    @cached_property
    def output_space(self) -> Space[Any]:
        """Return the results' space. Unless vectors replace codes, its `original_space` is the input's."""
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
        """Return a name for each value of a result, in row-major order."""
        return self._root.feature_names("")

    @property
    def columns(self) -> dict[Any, slice]:
        """Return the slice of a result that each part of a Dict or Tuple fills. Other spaces have none."""
        return dict(self._root.columns) if isinstance(self._root, Nested) else {}

    def transform(self, observation: Any) -> Array:
        """Transform one observation."""
        single: Array = self.transform_list([observation])[0]
        return single

    def transform_list(self, observations: Sequence[Any]) -> Array:
        """Transform a list of observations into an array with a row for each."""
        return self.transform_batch(stack(self.input_space, observations))

    def transform_batch(self, batch: Any) -> Array:
        """Transform many observations at once, which is the fast way.

        Args:
            batch: Columns in the space's own nesting, with a leading batch axis at each leaf.
        """
        rows = self._root.count(batch)
        if isinstance(self._root, Unchanged):
            return self._root.values(batch, rows).astype(self.input_space.dtype, copy=False)
        out = np.zeros((rows, self._root.width), np.float32)
        self._root.write(batch, out)
        return out.reshape(rows, *self._root.shape)

    def transform_transitions(self, batch: Transitions) -> Transitions:
        """Return a shallow copy of a dict or SampleBatch, with `obs` and any `new_obs` transformed."""
        result = copy.copy(batch)
        result["obs"] = self._transform_column("obs", batch["obs"])
        if "new_obs" in batch:
            result["new_obs"] = self._transform_column("new_obs", batch["new_obs"])
        return result

    def _transform_column(self, key: str, column: Any) -> Array:
        # A Tuple's columns come as a tuple, so a list or an array of objects holds whole observations.
        holds_observations = isinstance(column, list) or getattr(column, "dtype", None) == np.dtype(object)
        try:
            if holds_observations:
                return self.transform_list(list(column))
            return self.transform_batch(column)
        except SpaceError as error:
            raise SpaceError(f"In {key}: {error.problem}", *error.hints) from None

    def to_state(self) -> dict[str, Any]:
        """Describe the preprocessor, with any vectors, as data that JSON can hold."""
        vectors = {name: [row.tobytes().hex() for row in table] for name, table in self.vectors.items()}
        return {"space": to_state(self.input_space), "frames": asdict(self.frames), "vectors": vectors}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild the preprocessor that `to_state` described."""
        vectors = {
            name: np.frombuffer(bytes.fromhex("".join(rows)), np.int8).reshape(len(rows), -1)
            for name, rows in state.get("vectors", {}).items()
        }
        return cls(from_state(state["space"]), FrameOptions(**state["frames"]), vectors)

    def to_json(self) -> str:
        """Write the preprocessor's state as JSON."""
        return json.dumps(self.to_state(), indent=1, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Rebuild the preprocessor that `to_json` wrote."""
        return cls.from_state(json.loads(text))
