"""Trains one seed's network, and logs how it does along the way."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.metrics import AUC, Tally
from movielens_assets.evaluation.options import LEAVE_LAST_OUT
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each
from movielens_assets.policies import sampling
from movielens_assets.policies.inputs import StateReader
from movielens_assets.policies.learner import Learner
from movielens_assets.policies.network import Network, torch_threads
from movielens_assets.policies.options import TrainingOptions

ITERATIONS = 20
MONITORED_STEPS = 10_000
_SCORED_STEPS = 100_000
_SCORED_LAST_STEPS = 10_000
_HIT_RATE = "hr_at_10"

LogRow = dict[str, float | None]


@dataclass(frozen=True)
class FitResult:
    """Holds what training one seed gave.

    Attributes:
        network: The network after its last update.
        reader: How the network reads states.
        log: A row of losses and held-out metrics for each iteration.
        metric: The metric that suits the log.
        score: That metric on the protocol's test, or None if that has no steps to average.
    """

    network: Network
    reader: StateReader
    log: list[LogRow]
    metric: str
    score: float | None


@dataclass(frozen=True)
class _Test:
    """Holds steps to score a network on."""

    space: StateSpace
    steps: Steps
    rows: Array

    def metrics(self, learner: Learner, most_steps: int) -> LogRow:
        """Score the learner's network on a fixed sample of the steps."""
        tally = Tally(learner.scorer(), self.space, [10])
        tally.add(self.steps, sampling.scored_rows(self.steps, self.rows, most_steps))
        return tally.means()


def fit(episodes: EpisodeReader, holdout: EpisodeReader, options: TrainingOptions, seed: int) -> FitResult:
    """Train a network on a snapshot. The holdout is only monitored, and changes no weight."""
    space = StateSpace(episodes)
    random = np.random.default_rng(seed)
    steps_needed = options.updates_for(episodes.steps) * options.defaults.batch_size
    steps = sampling.sample_users(space, max(sampling.STEPS_IN_MEMORY, steps_needed), random)
    leaves_last_out = options.protocol == LEAVE_LAST_OUT
    held_out = None if leaves_last_out else _sample_holdout(holdout)

    with torch_threads(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        learner = Learner(space, steps, options, random)
        log = _train(learner, held_out, f"Training {options.algorithm}, seed {seed}")

    final: LogRow = {}
    if leaves_last_out:
        last_steps = _Test(space, steps, last_of_each(steps.user_start))
        final = last_steps.metrics(learner, _SCORED_LAST_STEPS)
    elif held_out:
        final = held_out.metrics(learner, _SCORED_STEPS)
    # A test in which every offer was rewarded has no AUC, and is judged as a log of choices is.
    has_only_rewarded_offers = final.get(AUC) is None and final.get(_HIT_RATE) is not None
    metric = AUC if episodes.log_kind == "offers" and not has_only_rewarded_offers else _HIT_RATE
    return FitResult(learner.network, learner.reader, log, metric, final.get(metric))


def _sample_holdout(holdout: EpisodeReader) -> _Test | None:
    """Load the same held-out users for every seed, or return None if nothing is held out."""
    if holdout.steps == 0:
        return None
    space = StateSpace(holdout)
    steps = sampling.sample_users(space, sampling.STEPS_IN_MEMORY // 10, np.random.default_rng(0))
    return _Test(space, steps, steps.rows)


def _train(learner: Learner, held_out: _Test | None, label: str) -> list[LogRow]:
    """Make all the updates, and return a row of the log for each iteration of them."""
    started = time.perf_counter()
    iterations = np.array_split(np.arange(1, learner.updates + 1), min(ITERATIONS, learner.updates))
    log = []
    for iteration, updates in enumerate(iterations, 1):
        losses = []
        for update in updates.tolist():
            losses.append(learner.update())
            report(label, update, learner.updates)
        row: LogRow = {
            "iteration": iteration,
            "steps": int(updates[-1]) * learner.batch_size,
            "seconds": round(time.perf_counter() - started, 3),
        }
        for name in losses[0]:
            row[f"train/{name}"] = float(np.mean([each[name] for each in losses]))
        if held_out:
            for name, value in held_out.metrics(learner, MONITORED_STEPS).items():
                row[f"holdout/{name}"] = value
        log.append(row)
    if not all(weights.isfinite().all() for weights in learner.network.parameters()):
        raise PolicyError("Training diverged at the last update. Try a lower learning rate.")
    return log
