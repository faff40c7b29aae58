"""Recent movies as features for a plain network: means of their vectors."""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.encoders.vectors import UNIT

POOLS = ("decaying", "mean")
POOLED_BOUND = 4  # the means are multiplied by this, which brings a component's scale near 1
_DECAY = 0.7
_LEVELS = 32  # in each unit. Few distinct values keep exports small.
_VALUES_AT_ONCE = 1 << 17


def pooled(codes: Array, vectors: Array) -> Array:
    """Each row's decaying mean, then its plain mean, over the codes that aren't 0.

    Weights and components are whole numbers, so the sums are exact, whatever the batch or the machine.
    """
    length, width = codes.shape[1], vectors.shape[1]
    weights = np.array([np.rint(1024 * _DECAY ** np.arange(length)[::-1]), np.ones(length)], np.float32)
    means = np.empty((len(codes), len(POOLS), width), np.float32)
    size = max(1, _VALUES_AT_ONCE // (length * width))
    for first in range(0, len(codes), size):
        some, out = codes[first : first + size], means[first : first + size]
        np.matmul(weights, vectors.take(some, axis=0), out=out)
        totals = np.maximum((some > 0).astype(np.float32) @ weights.T, 1)
        out *= (POOLED_BOUND * _LEVELS / UNIT / totals)[:, :, None]
        np.rint(out, out=out)
        out += 0  # rint gives -0.0, which would be one more distinct value
        out /= _LEVELS
    return means.reshape(len(codes), len(POOLS) * width)
