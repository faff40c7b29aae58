"""Turns a list of recent movies into features for a plain network: two means of their vectors."""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.encoders.vectors import UNIT

POOLS = ("decaying", "mean")
# The means are multiplied by this, which brings a component's scale near 1.
POOLED_BOUND = 4
_DECAY = 0.7
_NEWEST_WEIGHT = 1024
# Results are rounded to so many levels in each unit, since few distinct values keep exports small.
_LEVELS = 32
_VALUES_AT_ONCE = 1 << 17


def mean_vectors(codes: Array, vectors: Array) -> Array:
    """Return each row's decaying mean of its codes' vectors, followed by their plain mean.

    In the decaying mean, a code that is n places before the newest has the weight 0.7ⁿ. Code 0 doesn't count.
    Weights and components are whole numbers, so the sums are exact, whatever the batch or the machine.

    Args:
        codes: A row of codes for each observation, newest last.
        vectors: A row of whole-number components for each code.
    """
    length = codes.shape[1]
    width = vectors.shape[1]
    decaying = np.rint(_NEWEST_WEIGHT * _DECAY ** np.arange(length)[::-1])
    weights = np.array([decaying, np.ones(length)], np.float32)

    means = np.empty((len(codes), len(POOLS), width), np.float32)
    rows_at_once = max(1, _VALUES_AT_ONCE // (length * width))
    for first in range(0, len(codes), rows_at_once):
        chunk = codes[first : first + rows_at_once]
        out = means[first : first + rows_at_once]
        np.matmul(weights, vectors.take(chunk, axis=0), out=out)
        total_weights = np.maximum((chunk > 0).astype(np.float32) @ weights.T, 1)
        out *= (POOLED_BOUND * _LEVELS / UNIT / total_weights)[:, :, None]
        np.rint(out, out=out)
        out += 0  # rint gives -0.0, which would be one more distinct value
        out /= _LEVELS
    return means.reshape(len(codes), len(POOLS) * width)
