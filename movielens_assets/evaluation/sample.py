"""Samples the users that a small model, such as the simulator's, is fitted on."""

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import list_lengths, to_arrow, to_numpy
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, number_users

MOST_STEPS = 2_000_000
# A history is an outlier if it has over 1,000 steps, and is over 20 times as long as the 95th percentile.
_OUTLIER_STEPS = 1000
_OUTLIER_FACTOR = 20


def sampled_histories(space: StateSpace) -> Steps:
    """Return the whole histories of all users or, past two million steps, of a fixed sample of that size.

    Users with outlying histories, such as bots and crawlers, are left out. One of them would otherwise
    decide the model, and its cost.
    """
    random = np.random.default_rng(0)
    share = MOST_STEPS / space.episodes.steps
    tables: list[pa.Table] = []
    for table in space.episodes.history_tables():
        if len(table) == 0:
            continue
        users = number_users(to_numpy(table["user_id"]))
        is_kept = random.random(len(users)) < share
        if not tables:
            is_kept[0] = True  # A log of a few long histories must still leave one.
        tables.append(table.filter(to_arrow(is_kept[users])))
    return space.steps(_without_outliers(pa.concat_tables(tables)).combine_chunks())


def _without_outliers(episodes: pa.Table) -> pa.Table:
    users = number_users(to_numpy(episodes["user_id"]))
    lengths = np.bincount(users, list_lengths(episodes["actions"]))
    longest = max(_OUTLIER_STEPS, _OUTLIER_FACTOR * np.percentile(lengths, 95, method="lower"))
    if lengths.max() <= longest:
        return episodes
    return episodes.filter(to_arrow(lengths[users] <= longest))
