"""As many users as a small model needs."""

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import to_arrow, to_numpy
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, number_users

MOST_STEPS = 2_000_000


def sampled_histories(space: StateSpace) -> Steps:
    """All users' whole histories or, past two million steps, those of a fixed sample with about that many."""
    random, share = np.random.default_rng(0), MOST_STEPS / space.episodes.steps
    tables: list[pa.Table] = []
    for table in space.episodes.history_tables():
        users = number_users(to_numpy(table["user_id"]))
        is_kept = random.random(len(users)) < share
        is_kept[0] |= not tables  # a log of a few long histories must leave one
        tables.append(table.filter(to_arrow(is_kept[users])))
    return space.steps(pa.concat_tables(tables).combine_chunks())
