"""Which steps a seed learns from, in which order, and which are watched meanwhile."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, spans, to_arrow, to_numpy
from movielens_assets.common.errors import PolicyError
from movielens_assets.evaluation.options import LEAVE_LAST_OUT
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each, number_users
from movielens_assets.policies.options import TrainingOptions

STEPS_IN_MEMORY = 3_000_000
_WATCHED_RUN = 20


def of_some_users(space: StateSpace, steps: int, random: np.random.Generator) -> Steps:
    """Whole histories that hold about so many steps, which bounds the memory that a large log takes."""
    kept, share = [], steps / space.episodes.steps
    for table in space.episodes.history_tables():
        user = number_users(to_numpy(table["user_id"]))
        is_chosen = random.permutation(user[-1] + 1) < share * (user[-1] + 1)
        kept.append(table.filter(to_arrow(is_chosen[user])))
    return space.steps(pa.concat_tables(kept))


def training_rows(steps: Steps, options: TrainingOptions) -> tuple[Array, Array]:
    """The steps to learn from, and every step's return."""
    if options.protocol != LEAVE_LAST_OUT:
        return steps.rows, steps.returns_to_go(options.gamma)
    left_out = last_of_each(steps.user_start)
    if len(left_out) == len(steps):
        raise PolicyError(
            "Every user has a single rating, so leaving the last one out leaves nothing to train on."
        )
    rewards = steps.rewards.copy()
    rewards[left_out] = 0
    return np.delete(steps.rows, left_out), replace(steps, rewards=rewards).returns_to_go(options.gamma)


def batches(
    steps: Steps, rows: Array, size: int, run_length: int, random: np.random.Generator
) -> Iterator[Array]:
    """Pass after pass over the rows, each in a new order."""
    waiting = rows[:0]
    while True:
        while len(waiting) < size:
            waiting = np.append(waiting, _shuffled_runs(steps, rows, run_length, random))
        yield waiting[:size]
        waiting = waiting[size:]


def watched_rows(steps: Steps, rows: Array, count: int) -> Array:
    """The same sample for every seed. It is drawn in runs, whose states share most of their history."""
    return np.sort(_shuffled_runs(steps, rows, _WATCHED_RUN, np.random.default_rng(0))[:count])


def _shuffled_runs(steps: Steps, rows: Array, length: int, random: np.random.Generator) -> Array:
    """The rows in runs of up to `length` steps of one user, cut at new places each time."""
    users = steps.user[rows]
    run = (rows + random.integers(length, size=len(steps.user_ids))[users]) // length
    starts = np.flatnonzero(np.diff(run, prepend=-1) | np.diff(users, prepend=-1))
    order = random.permutation(len(starts))
    shuffled: Array = rows[spans(starts[order], np.diff(starts, append=len(rows))[order])]
    return shuffled
