"""Defines a flattener for each kind of space, which fills that space's columns of a flat batch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from movielens_assets.common.arrays import Array
from movielens_assets.observations.frames import FRAME_SHAPE, FrameOptions, scale_frames
from movielens_assets.observations.number_scale import SCALED_BOUND, NumberScale
from movielens_assets.observations.pooling import POOLED_BOUND, POOLS, mean_vectors
from movielens_assets.observations.spaces import (
    Numbers,
    SpaceError,
    check_parts,
    child_name,
    is_repeated,
    parts,
    stack,
)

_RAM_SHAPE = (128,)


@dataclass(frozen=True)
class FlattenerOptions:
    """Passes the arguments of `ObservationPreprocessor` down to the flatteners of nested spaces."""

    frames: FrameOptions
    vectors: Mapping[str, Array]


class Flattener(ABC):
    """Checks the values of one space, and writes them as columns of float32.

    Args:
        space: The space.
        name: Its path within the whole observation, such as `user.age`. The whole has the empty name.
        shape: The shape of one result, if the space isn't part of another.
        low: The lower bound of each result, which is broadcast to `shape`.
        high: The upper bound, likewise.
    """

    def __init__(self, space: Any, name: str, shape: tuple[int, ...], low: Any, high: Any) -> None:
        self.space = space
        self.name = name
        self.shape = shape
        self.label = name or "obs"
        self.width = math.prod(shape)
        self.low = np.broadcast_to(low, shape).astype(np.float32).ravel()
        self.high = np.broadcast_to(high, shape).astype(np.float32).ravel()

    @abstractmethod
    def write(self, batch: Any, out: Array) -> None:
        """Fill `out`, which holds zeros and has a row for each observation."""

    def count(self, batch: Any) -> int:
        """Return the number of observations in a batch."""
        try:
            return len(batch)
        except TypeError:
            raise SpaceError(f"{self.label}: expected a batch, found the single value {batch!r}.") from None

    def feature_names(self, name: str) -> list[str]:
        """Name each column, given the name of the space."""
        return _element_names(name or "obs", self.shape)

    def checked(self, batch: Any, low: Any, high: Any, rows: int) -> Array:
        """Return the batch as an array, after checking its shape and that it lies within the bounds."""
        expected = (rows, *self.space.shape)
        try:
            values = np.asarray(batch) if self.count(batch) else np.empty((0, *self.space.shape))
        except ValueError:
            raise SpaceError(f"{self.label}: expected a batch of shape {expected}.") from None
        if values.shape != expected:
            raise SpaceError(f"{self.label}: expected a batch of shape {expected}, found {values.shape}.")
        if values.dtype.kind not in "biuf":
            raise SpaceError(f"{self.label}: expected numbers, found {values.dtype}.")
        if self.space.dtype.kind == "f":
            values = values.astype(self.space.dtype, copy=False)
        if values.size:
            self._check_bounds(values, low, high)
        return values

    def _check_bounds(self, values: Array, low: Any, high: Any) -> None:
        may_be_fractional = values.dtype.kind == "f" and self.space.dtype.kind != "f"
        # Two reductions settle the usual case. NaN fails both comparisons.
        if not may_be_fractional and values.min() >= np.max(low) and values.max() <= np.min(high):
            return
        inside = (values >= low) & (values <= high)
        if may_be_fractional:
            inside &= values == np.floor(values)
        if isinstance(self.space, Numbers):
            inside |= np.isnan(values)
        if not inside.all():
            row, *element = np.argwhere(~inside)[0].tolist()
            raise SpaceError(
                f"{self.label}{element or ''} is {values[row, *element]} in row {row}, outside {self.space}."
            )


class OneHot(Flattener):
    """Flattens Discrete and MultiDiscrete spaces into a column for each value, counting from `start`."""

    def __init__(self, space: spaces.Discrete[Any] | spaces.MultiDiscrete, name: str) -> None:
        self.sizes = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec, np.int64)
        self.starts = np.asarray(space.start, np.int64)
        super().__init__(space, name, (int(self.sizes.sum()),), 0, 1)

    def write(self, batch: Any, out: Array) -> None:
        """Set the column of each value to 1."""
        values = self.checked(batch, self.starts, self.starts + self.sizes - 1, len(out))
        shifts = np.cumsum(self.sizes) - self.sizes.ravel() - self.starts.ravel()
        columns = values.reshape(len(out), self.sizes.size).astype(np.int64, copy=False) + shifts
        out[np.arange(len(out))[:, None], columns] = 1

    def feature_names(self, name: str) -> list[str]:
        """Name each column by the value that sets it, such as `age=3`."""
        elements = _element_names(name or "obs", self.sizes.shape)
        return [
            f"{element}={value}"
            for element, start, size in zip(elements, self.starts.flat, self.sizes.flat, strict=True)
            for value in range(start, start + size)
        ]


class Unchanged(Flattener):
    """Passes on the values of a Box or MultiBinary space as they are."""

    def __init__(self, space: spaces.Box | spaces.MultiBinary, name: str) -> None:
        self.bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)
        super().__init__(space, name, space.shape, *self.bounds)

    def values(self, batch: Any, rows: int) -> Array:
        """Return the checked batch, in its own shape."""
        return self.checked(batch, self.bounds[0], self.bounds[1], rows)

    def write(self, batch: Any, out: Array) -> None:
        """Copy the values."""
        out[:] = self.values(batch, len(out)).reshape(out.shape)


class Scaled(Flattener):
    """Flattens each raw number into two columns: its scaled value, and a flag that is 1 if it is missing."""

    def __init__(self, space: Numbers, name: str, scale: NumberScale) -> None:
        self.scale = scale
        count = math.prod(space.shape)
        super().__init__(space, name, (2 * count,), [-SCALED_BOUND, 0] * count, [SCALED_BOUND, 1] * count)

    def write(self, batch: Any, out: Array) -> None:
        """Write the scaled values and their flags. A missing number is written as 0."""
        numbers = self.checked(batch, self.space.low, self.space.high, len(out))
        out[:] = self.scale.transform(numbers).reshape(out.shape)

    def feature_names(self, name: str) -> list[str]:
        """Name the columns of each number, such as `price` and `price.missing`."""
        shape = () if self.space.shape == (1,) else self.space.shape
        return [
            element + suffix
            for element in _element_names(name or "obs", shape)
            for suffix in ("", ".missing")
        ]


class Pooled(Flattener):
    """Flattens a list of codes, newest last, into two means of their vectors."""

    def __init__(self, space: Any, name: str, vectors: Array) -> None:
        is_codes = (
            isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "iu" and len(space.shape) == 1
        )
        if not is_codes or space.low.min() < 0 or space.high.max() >= len(vectors):
            raise SpaceError(f"{name}: {len(vectors):,} vectors can't stand for the values of {space}.")
        self.vectors = vectors.astype(np.float32)
        super().__init__(space, name, (len(POOLS) * vectors.shape[1],), -POOLED_BOUND, POOLED_BOUND)

    def write(self, batch: Any, out: Array) -> None:
        """Write the decaying mean, and then the plain one."""
        codes = self.checked(batch, self.space.low, self.space.high, len(out))
        out[:] = mean_vectors(codes.astype(np.intp), self.vectors)

    def feature_names(self, name: str) -> list[str]:
        """Name each column by its mean and its component."""
        return [f"{name}.{pool}[{index}]" for pool in POOLS for index in range(self.vectors.shape[1])]


class Ram(Flattener):
    """Scales the 128 bytes of an Atari console's memory."""

    def __init__(self, space: spaces.Box, name: str) -> None:
        super().__init__(space, name, _RAM_SHAPE, -1, 1)

    def write(self, batch: Any, out: Array) -> None:
        """Write each byte as a value from -1 to 1."""
        out[:] = self.checked(batch, self.space.low, self.space.high, len(out)).astype(np.float32) / 128 - 1


class Frames(Flattener):
    """Transforms Atari frames as `FrameOptions` says."""

    def __init__(self, space: spaces.Box, name: str, options: FrameOptions) -> None:
        self.options = options
        super().__init__(space, name, options.shape, -1 if options.zero_mean else 0, 1)

    def write(self, batch: Any, out: Array) -> None:
        """Write the cropped, shrunk and scaled frames."""
        frames = self.checked(batch, self.space.low, self.space.high, len(out))
        out[:] = scale_frames(frames, self.options).reshape(out.shape)


class Nested(Flattener):
    """Puts the parts of a Dict or Tuple space end to end, in the space's own order."""

    def __init__(self, space: spaces.Dict | spaces.Tuple, name: str, options: FlattenerOptions) -> None:
        self.children = {
            key: flattener_for(child, child_name(name, key), options) for key, child in parts(space)
        }
        if not self.children:
            raise SpaceError(f"{name or 'obs'}: {space} is empty.")
        low = np.concatenate([child.low for child in self.children.values()])
        high = np.concatenate([child.high for child in self.children.values()])
        super().__init__(space, name, low.shape, low, high)
        self.columns: dict[Any, slice] = {}
        start = 0
        for key, child in self.children.items():
            self.columns[key] = slice(start, start + child.width)
            start += child.width

    def count(self, batch: Any) -> int:
        """Return the number of observations, on which all the parts must agree."""
        check_parts(self.space, batch, self.name)
        counts = {child.label: child.count(batch[key]) for key, child in self.children.items()}
        if len(set(counts.values())) > 1:
            raise SpaceError(f"{self.label}: the parts of the batch differ in length: {counts}.")
        return next(iter(counts.values()))

    def write(self, batch: Any, out: Array) -> None:
        """Let each part fill its own columns."""
        for key, child in self.children.items():
            child.write(batch[key], out[:, self.columns[key]])

    def feature_names(self, name: str) -> list[str]:
        """List the names of each part's columns."""
        return [
            feature
            for key, child in self.children.items()
            for feature in child.feature_names(child_name(name, key))
        ]


class Padded(Flattener):
    """Flattens RLlib's Repeated space, whose values are lists of up to `max_len` items."""

    def __init__(self, space: Any, name: str, options: FlattenerOptions) -> None:
        self.item = flattener_for(space.child_space, f"{name or 'obs'}[]", options)
        low = np.append(0, np.tile(np.minimum(self.item.low, 0), space.max_len))
        high = np.append(space.max_len, np.tile(np.maximum(self.item.high, 0), space.max_len))
        super().__init__(space, name, low.shape, low, high)

    def write(self, batch: Any, out: Array) -> None:
        """Write each list's length, then its items, then zeros."""
        limit = self.space.max_len
        for row, items in enumerate(batch):
            if not isinstance(items, list | np.ndarray) or len(items) > limit:
                raise SpaceError(f"{self.label} in row {row} is not a list of at most {limit} items.")
        lengths = np.fromiter(map(len, batch), np.int64, len(out))
        flat = np.zeros((lengths.sum(), self.item.width), np.float32)
        items = [item for items in batch for item in items]
        self.item.write(stack(self.item.space, items, self.item.name), flat)
        slots = np.zeros((len(out), limit, self.item.width), np.float32)
        slots[np.arange(limit) < lengths[:, None]] = flat
        out[:, 0] = lengths
        out[:, 1:] = slots.reshape(len(out), self.width - 1)

    def feature_names(self, name: str) -> list[str]:
        """Name the length, and then the columns of each place in the list."""
        names = [child_name(name, "length")]
        for place in range(self.space.max_len):
            names += self.item.feature_names(f"{name or 'obs'}[{place}]")
        return names


class ByGymnasium(Flattener):
    """Lets Gymnasium flatten Text and OneOf spaces, whose values are Python objects."""

    def __init__(self, space: spaces.Text | spaces.OneOf, name: str) -> None:
        flat: Any = spaces.flatten_space(space)
        super().__init__(space, name, flat.shape, flat.low, flat.high)

    def write(self, batch: Any, out: Array) -> None:
        """Flatten the values one at a time."""
        for row, value in enumerate(batch):
            if value not in self.space:
                raise SpaceError(f"{self.label} is {value!r} in row {row}, outside {self.space}.")
            out[row] = spaces.flatten(self.space, value)


def flattener_for(space: Space[Any], name: str, options: FlattenerOptions) -> Flattener:
    """Choose the flattener of a space, and refuse a space that has no fixed width."""
    if name in options.vectors:
        return Pooled(space, name, options.vectors[name])
    if is_repeated(space):
        return Padded(space, name, options)
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            return OneHot(space, name)
        case Numbers() if space.scale:
            return Scaled(space, name, space.scale)
        case spaces.Box() if space.dtype == np.uint8 and space.shape == FRAME_SHAPE:
            return Frames(space, name, options.frames)
        case spaces.Box() if space.dtype == np.uint8 and space.shape == _RAM_SHAPE:
            return Ram(space, name)
        case spaces.Box() | spaces.MultiBinary():
            return Unchanged(space, name)
        case spaces.Dict() | spaces.Tuple():
            return Nested(space, name, options)
        case spaces.Text() | spaces.OneOf() if space.is_np_flattenable:
            return ByGymnasium(space, name)
    raise SpaceError(f"{name or 'obs'}: {space} has no fixed width. For a list, use RLlib's Repeated.")


def _element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Name each element of an array, such as `size[0, 1]`. A scalar has just the name."""
    return [f"{name}{list(index) or ''}" for index in np.ndindex(*shape)]
