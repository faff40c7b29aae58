"""A slate is the steps of one episode that name one request. They share the state of its first step."""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.sorting import group_starts, stable_order


def slate_starts(requests: Array | None, lengths: Array) -> Array:
    """Find the first step of each step's slate. A step that names no request is a slate of its own.

    Args:
        requests: A hash of each step's request, or 0 for none. None if no step has one.
        lengths: The steps of each episode.
    """
    steps = np.arange(lengths.sum())
    if requests is None:
        return steps
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    order = stable_order(episodes, requests)
    requests = requests.take(order)
    is_first = requests == 0
    is_first[group_starts(requests)] = True
    is_first[group_starts(episodes)] = True
    starts = np.empty_like(steps)
    starts[order] = order.take(np.maximum.accumulate(steps * is_first))
    return starts
