"""Crops, shrinks and scales Atari frames, a batch at a time."""

from dataclasses import dataclass

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.spaces import SpaceError

FRAME_SHAPE = (210, 160, 3)
_BORDER = 25
_USUAL_SIDE = 84
_FRAMES_AT_ONCE = 64


@dataclass(frozen=True)
class FrameOptions:
    """Says how Atari frames are transformed. These are RLlib's model options, with its defaults.

    Attributes:
        dim: The side of the resulting square, in pixels.
        grayscale: Whether to average the three colours.
        zero_mean: Whether values go from -1 to 1. Otherwise they go from 0 to 1.
    """

    dim: int = _USUAL_SIDE
    grayscale: bool = False
    zero_mean: bool = True

    def __post_init__(self) -> None:
        if not 1 <= self.dim <= FRAME_SHAPE[1]:
            raise SpaceError(f"dim must be from 1 to {FRAME_SHAPE[1]}, not {self.dim}.")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Return the shape of a transformed frame."""
        return (self.dim, self.dim, 1 if self.grayscale else 3)


def scale_frames(frames: Array, options: FrameOptions) -> Array:
    """Transform a batch of uint8 frames into float32 ones of `options.shape`."""
    scaled = np.empty((len(frames), *options.shape), np.float32)
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        chunk = slice(start, start + _FRAMES_AT_ONCE)
        planes = frames[chunk, _BORDER:-_BORDER].transpose(0, 3, 1, 2).astype(np.float32, order="C")
        if options.dim < _USUAL_SIDE:  # RLlib also shrinks in two stages, and rounds in between
            planes = _shrink(planes, _USUAL_SIDE)
        planes = _shrink(planes, options.dim)
        if options.grayscale:
            planes = planes.mean(axis=1, keepdims=True)
        scaled[chunk] = planes.transpose(0, 2, 3, 1)
    return (scaled - 128) / 128 if options.zero_mean else scaled / 255


def _shrink(planes: Array, side: int) -> Array:
    """Give each new pixel the mean of the area that it covers, rounded to a whole level."""
    edges = np.linspace(0, planes.shape[-1], side + 1)[:, None]
    covered = np.diff(np.clip(edges - np.arange(planes.shape[-1]), 0, 1), axis=0)
    weights = (covered / covered.sum(axis=1, keepdims=True)).astype(np.float32)
    shrunk: Array = np.rint(weights @ planes @ weights.T)
    return shrunk
