"""Chooses the steps that a seed learns from, their order, and the steps that it is scored on."""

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
# An epoch takes at most so many steps of one user, and a network reads at most so many of a history. So a
# bot or a crawler neither decides what is learned nor what an update costs.
LONGEST_HISTORY = 10_000
_SCORED_SEGMENT_LENGTH = 20


def sample_users(space: StateSpace, steps: int, random: np.random.Generator) -> Steps:
    """Load whole histories that hold about so many steps, which bounds the memory that a large log takes."""
    share = steps / space.episodes.steps
    kept = []
    for table in space.episodes.history_tables():
        user_of_episode = number_users(to_numpy(table["user_id"]))
        user_count = user_of_episode[-1] + 1
        is_chosen = random.permutation(user_count) < share * user_count
        kept.append(table.filter(to_arrow(is_chosen[user_of_episode])))
    return space.steps(pa.concat_tables(kept))


def training_rows(steps: Steps, options: TrainingOptions) -> tuple[Array, Array]:
    """Return the steps to learn from, and every step's return."""
    if options.protocol != LEAVE_LAST_OUT:
        return steps.rows, steps.returns_to_go(options.discount)
    left_out = last_of_each(steps.user_start)
    if len(left_out) == len(steps):
        raise PolicyError(
            "Every user has a single rating, so leaving the last one out leaves nothing to train on."
        )
    # A return must not give away the rating that is left out.
    rewards = steps.rewards.copy()
    rewards[left_out] = 0
    return np.delete(steps.rows, left_out), replace(steps, rewards=rewards).returns_to_go(options.discount)


def chances_in_an_epoch(steps: Steps, rows: Array) -> Array:
    """Return the chance that an epoch holds each of these rows. It is 1, except in very long histories."""
    users = steps.user[rows]
    chances: Array = np.minimum(1, LONGEST_HISTORY / np.bincount(users)[users])
    return chances


def batches(
    steps: Steps, rows: Array, size: int, segment_length: int, random: np.random.Generator
) -> Iterator[Array]:
    """Yield batches of `size` rows for ever, one epoch after another, each in a new order."""
    waiting = rows[:0]
    while True:
        while len(waiting) < size:
            epoch = _rows_of_an_epoch(steps, rows, random)
            waiting = np.append(waiting, _shuffle_segments(steps, epoch, segment_length, random))
        yield waiting[:size]
        waiting = waiting[size:]


def scored_rows(steps: Steps, rows: Array, count: int) -> Array:
    """Sample up to `count` rows to score, the same for every seed.

    They are drawn in segments, whose states share most of their history and so are quick to read.
    """
    shuffled = _shuffle_segments(steps, rows, _SCORED_SEGMENT_LENGTH, np.random.default_rng(0))
    return np.sort(shuffled[:count])


def _rows_of_an_epoch(steps: Steps, rows: Array, random: np.random.Generator) -> Array:
    """Keep all the rows, but of a very long history only one stretch, which starts at a random step."""
    counts = np.bincount(steps.user[rows])
    is_long = counts > LONGEST_HISTORY
    if not is_long.any():
        return rows
    offsets = np.zeros(len(counts), np.int64)
    offsets[is_long] = random.integers(counts[is_long])
    lengths = np.minimum(counts, LONGEST_HISTORY)
    # A stretch wraps around the end of its history, so that every step has the same chance.
    within_history = spans(offsets, lengths) % np.repeat(counts, lengths)
    first_rows = np.cumsum(counts) - counts
    kept: Array = rows[np.repeat(first_rows, lengths) + within_history]
    return kept


def _shuffle_segments(steps: Steps, rows: Array, length: int, random: np.random.Generator) -> Array:
    """Cut each user's rows into segments of up to `length`, at new places each time, and shuffle those."""
    users = steps.user[rows]
    offset_of_user = random.integers(length, size=len(steps.user_ids))
    segments = (rows + offset_of_user[users]) // length
    starts_segment = (np.diff(segments, prepend=-1) != 0) | (np.diff(users, prepend=-1) != 0)
    starts = np.flatnonzero(starts_segment)
    lengths = np.diff(starts, append=len(rows))
    order = random.permutation(len(starts))
    shuffled: Array = rows[spans(starts[order], lengths[order])]
    return shuffled
