"""Relates the times of stored steps: which are the same, and which begin a visit."""

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, list_values
from movielens_assets.ratings.bucket import NANO

VISIT_GAP_SECONDS = 30 * 60


def step_times(episodes: pa.Table) -> Array:
    """Return the time of every step of these episodes, in nanoseconds since 1970."""
    times: Array = list_values(episodes["timestamps"]) * NANO + list_values(episodes["nanoseconds"])
    return times


def state_times(episodes: pa.Table) -> Array:
    """Return the time of every step's state. In a slate that is its first step's time, and else its own."""
    if "state_times" in episodes.column_names:
        return list_values(episodes["state_times"])
    return step_times(episodes)


def first_of_time(tied: Array) -> Array:
    """Find, for each step, the first one with the same time. `tied` marks those that tie with the last."""
    return np.maximum.accumulate(np.arange(len(tied)) * ~tied)
