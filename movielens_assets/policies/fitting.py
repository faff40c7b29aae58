"""Training one seed."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from movielens_assets.arrays import Array, to_arrow, to_numpy
from movielens_assets.episodes.holdout import Holdout
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import PolicyError
from movielens_assets.evaluation.metrics import Tally
from movielens_assets.evaluation.options import LEAVE_LAST_OUT
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each
from movielens_assets.policies.network import Recommender, one_core_free
from movielens_assets.policies.options import BATCH_SIZE, TrainingOptions
from movielens_assets.policies.rllib import OfflineLearner
from movielens_assets.progress import report

ITERATIONS = 20
MONITORED_STEPS = 10_000
_STEPS_IN_MEMORY = 3_000_000

Log = list[dict[str, float | None]]


def fit(
    episodes: StoredEpisodes,
    holdout: Holdout,
    options: TrainingOptions,
    seed: int,
) -> tuple[Recommender, Log]:
    """The result is the network after the last update. The holdout is only watched, and chooses nothing."""
    space, test_space, random = StateSpace(episodes), StateSpace(holdout), np.random.default_rng(seed)
    layout = space.layout
    preprocessor = ObservationPreprocessor(layout.observation_space)
    updates = options.updates_for(episodes.steps)
    share = max(_STEPS_IN_MEMORY, updates * BATCH_SIZE) / episodes.steps
    steps = _of_some_users(space, share, random)
    rows, returns = _training_rows(steps, options)
    monitored = _monitored(test_space) if options.protocol != LEAVE_LAST_OUT and holdout.steps else None

    def observe(states: Batch) -> Array:
        return preprocessor.transform_batch(states.observations)

    log: Log = []
    with one_core_free(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        learner = OfflineLearner(preprocessor, layout.action_count, options, updates, returns[rows])
        batches, started = _batches(rows, random), time.perf_counter()
        for numbers in np.array_split(np.arange(1, updates + 1), min(ITERATIONS, updates)):
            signals = []
            for number in numbers.tolist():
                batch = next(batches)
                actions = steps.actions[batch].astype(np.int64)
                # The choice is learned among the movies that were open to the user, as it is later ranked.
                states = space.before(steps, batch)
                excluded = ~states.allowed
                excluded[np.arange(len(batch)), actions] = False
                signals.append(learner.update(observe(states), actions, excluded, returns[batch]))
                report(f"Training {options.algorithm}, seed {seed}", number, updates)
            row: dict[str, float | None] = {"iteration": len(log) + 1, "steps": number * BATCH_SIZE}
            row["seconds"] = round(time.perf_counter() - started, 3)
            row |= {f"train/{name}": float(np.mean([each[name] for each in signals])) for name in signals[0]}
            if monitored:
                tally = Tally(lambda states: learner.network.score(observe(states)), test_space, [10])
                tally.add(*monitored)
                row |= {f"holdout/{name}": value for name, value in tally.means().items()}
            log.append(row)
    return learner.network, log


def _training_rows(steps: Steps, options: TrainingOptions) -> tuple[Array, Array]:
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


def _monitored(space: StateSpace) -> tuple[Steps, Array]:
    """The same sample of held-out steps for every seed and iteration."""
    random = np.random.default_rng(0)
    steps = _of_some_users(space, _STEPS_IN_MEMORY / space.episodes.steps, random)
    return steps, np.sort(random.permutation(steps.rows)[:MONITORED_STEPS])


def _of_some_users(space: StateSpace, share: float, random: np.random.Generator) -> Steps:
    """Whole histories of a share of the users, which bounds the memory that a large log takes."""
    kept = []
    for table in space.episodes.history_tables():
        users, user_of_episode = np.unique(to_numpy(table["user_id"]), return_inverse=True)
        is_chosen = random.permutation(len(users)) < share * len(users)
        kept.append(table.filter(to_arrow(is_chosen[user_of_episode])))
    return space.steps(pa.concat_tables(kept))


def _batches(rows: Array, random: np.random.Generator) -> Iterator[Array]:
    """Pass after pass over the rows, each in a new order."""
    waiting = rows[:0]
    while True:
        while len(waiting) < BATCH_SIZE:
            waiting = np.append(waiting, random.permutation(rows))
        yield waiting[:BATCH_SIZE]
        waiting = waiting[BATCH_SIZE:]
