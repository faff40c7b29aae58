"""How the times of stored steps relate: which are the same, and which begin a visit."""

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, list_values

VISIT_GAP_SECONDS = 30 * 60


def pauses(episodes: pa.Table, user_starts: Array) -> Array:
    """The seconds since the user's previous step: 0 at the same time, and infinite at the user's first."""
    seconds: Array = np.diff(list_values(episodes["timestamps"]), prepend=0).astype(np.float64)
    seconds += np.diff(list_values(episodes["nanoseconds"]), prepend=0) / 1e9
    seconds[user_starts] = np.inf
    return seconds


def first_of_time(tied: Array) -> Array:
    """For each step, the index of the first one with its time, given which are tied with the one before."""
    return np.maximum.accumulate(np.arange(len(tied)) * ~tied)
