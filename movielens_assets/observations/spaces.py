"""Adds a space for numbers, writes Gymnasium spaces as JSON, and gathers their values into columns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import MovieLensError
from movielens_assets.observations.number_scale import NumberScale


class SpaceError(MovieLensError, ValueError):
    """A value lies outside its space, or a space can't be flattened."""


class Numbers(spaces.Box):
    """This Box of float32 holds raw numbers, in which NaN stands for unknown.

    Args:
        low: The lower bounds, as for a Box.
        high: The upper bounds.
        shape: The shape, unless the bounds have it.
        scale: How the preprocessor scales the numbers. Without one, it passes them on as they are.
    """

    def __init__(
        self, low: Any, high: Any, shape: Sequence[int] | None = None, scale: NumberScale | None = None
    ) -> None:
        super().__init__(low, high, shape)
        self.scale = scale

    def contains(self, x: Any) -> bool:
        """Tell whether a value lies in the Box, apart from its unknown numbers."""
        if isinstance(x, np.ndarray) and x.shape == self.shape and x.dtype.kind == "f":
            x = np.where(np.isnan(x), self.low, x)
        return super().contains(x)


@batch_space.register(Numbers)
def _batch_of_numbers(space: Numbers, n: int = 1) -> Numbers:
    """Let the observations of a vector environment be unknown too."""
    return Numbers(np.stack([space.low] * n), np.stack([space.high] * n), scale=space.scale)


def original(space: Space[Any]) -> Space[Any]:
    """Return the structured space behind one that a preprocessor has flattened."""
    return getattr(space, "original_space", space)


def is_repeated(space: Space[Any]) -> bool:
    """Recognise RLlib's Repeated without importing RLlib."""
    return hasattr(space, "child_space") and hasattr(space, "max_len")


def child_name(name: str, key: object) -> str:
    """Name a part of a nested space, such as `user.age`. The whole space has the empty name."""
    return f"{name}.{key}" if name else str(key)


def parts(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, Space[Any]]]:
    """List the key or index of each sub-space, in the space's own order."""
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def check_parts(space: spaces.Dict | spaces.Tuple, value: Any, name: str) -> None:
    """Refuse a value that doesn't have exactly the parts of a Dict or Tuple space."""
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            found = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
            raise SpaceError(f"{name or 'obs'}: expected the keys {list(space.spaces)}, found {found}.")
    elif not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space.spaces):
        raise SpaceError(f"{name or 'obs'}: expected a tuple of {len(space.spaces)} parts.")


def stack(space: Space[Any], values: Sequence[Any], name: str = "") -> Any:
    """Turn a list of observations into one batch: the same nesting, with a column at each leaf."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return values
    for value in values:
        check_parts(space, value, name)
    columns = {
        key: stack(child, [value[key] for value in values], child_name(name, key))
        for key, child in parts(space)
    }
    return columns if isinstance(space, spaces.Dict) else tuple(columns.values())


def to_state(space: Any) -> dict[str, Any]:
    """Describe a space as data that JSON can hold."""
    if is_repeated(space):
        return {"type": "Repeated", "child": to_state(space.child_space), "max_len": int(space.max_len)}
    match space:
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Box():
            bounds = {"low": _bound_to_state(space.low), "high": _bound_to_state(space.high)}
            box = {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
            if not isinstance(space, Numbers):
                return box
            scale = space.scale and {name: list(values) for name, values in asdict(space.scale).items()}
            return box | {"type": "Numbers", "scale": scale}
        case spaces.Text():
            lengths = {"min_length": space.min_length, "max_length": space.max_length}
            return {"type": "Text", "characters": "".join(space.character_list), **lengths}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"type": kind, "spaces": [to_state(child) for child in space.spaces]}
        case spaces.Dict():
            # Pairs, because the order of the keys is the order of the features.
            return {"type": "Dict", "spaces": [[key, to_state(child)] for key, child in parts(space)]}
    raise SpaceError(f"{space} can't be stored as JSON.")


def from_state(state: Mapping[str, Any]) -> Space[Any]:
    """Rebuild the space that `to_state` described."""
    match state["type"]:
        case "Repeated":
            from ray.rllib.utils.spaces.repeated import Repeated

            return Repeated(from_state(state["child"]), state["max_len"])
        case "Discrete":
            return spaces.Discrete(state["n"], start=state["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(state["nvec"], start=state["start"])
        case "MultiBinary":
            return spaces.MultiBinary(state["n"])
        case "Box" | "Numbers":
            low = np.broadcast_to(np.array(state["low"], state["dtype"]), state["shape"])
            high = np.broadcast_to(np.array(state["high"], state["dtype"]), state["shape"])
            if state["type"] == "Box":
                return spaces.Box(low, high, dtype=state["dtype"])
            scale = state["scale"] and NumberScale(**{name: tuple(v) for name, v in state["scale"].items()})
            return Numbers(low, high, scale=scale)
        case "Text":
            return spaces.Text(
                state["max_length"], min_length=state["min_length"], charset=state["characters"]
            )
        case "Tuple":
            return spaces.Tuple([from_state(child) for child in state["spaces"]])
        case "OneOf":
            return spaces.OneOf([from_state(child) for child in state["spaces"]])
        case "Dict":
            return spaces.Dict([(key, from_state(child)) for key, child in state["spaces"]])
    raise SpaceError(f"Unknown type of space: {state['type']!r}.")


def _bound_to_state(bound: Array) -> Any:
    """Write a Box's bound, as one number if all are alike. JSON has no infinity, so that becomes text."""
    values = bound.astype(object)
    values[bound == np.inf] = "inf"
    values[bound == -np.inf] = "-inf"
    return values.flat[0] if len(np.unique(bound)) == 1 else values.tolist()
