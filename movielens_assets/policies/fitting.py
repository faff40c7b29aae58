"""Training one seed."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.metrics import Tally
from movielens_assets.evaluation.options import LEAVE_LAST_OUT
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.layout import Layout
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each
from movielens_assets.policies import sampling
from movielens_assets.policies.inputs import StateReader
from movielens_assets.policies.losses import Marwil, SampledSoftmax
from movielens_assets.policies.network import Network, best_device, torch_threads
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.recommender import Recommender
from movielens_assets.policies.scorer import Scorer
from movielens_assets.policies.transformer import Transformer

NETWORKS: dict[str, Callable[[ObservationPreprocessor, int, int], Network]] = {
    "bc": Recommender,
    "marwil": Recommender,
    "sasrec": Transformer,
}
ITERATIONS = 20
MONITORED_STEPS = 10_000
_SCORED_STEPS = 100_000
_SCORED_LAST_STEPS = 10_000

Log = list[dict[str, float | None]]


class Learner:
    """A network, and what updates it from a snapshot's steps."""

    def __init__(
        self, space: StateSpace, steps: Steps, options: TrainingOptions, random: np.random.Generator
    ) -> None:
        self._space, self._steps, self._options, regimen = space, steps, options, options.regimen
        self.updates, self._done = options.updates_for(space.episodes.steps), 0
        rows, self._returns = sampling.training_rows(steps, options)
        self._batches = sampling.batches(steps, rows, regimen.batch_size, regimen.run_length, random)
        counts = np.bincount(steps.actions[rows], minlength=space.action_count)
        self._softmax = SampledSoftmax(counts, space.offered, random)
        mean, variance = float(self._returns[rows].mean()), float(self._returns[rows].var()) or 1.0
        self._marwil = Marwil(options.beta, variance) if options.algorithm == "marwil" else None

        layout = Layout.of(space.snapshot, shorten=True)
        self.reader = StateReader(layout, space.encoders.rating_scaler, space.hides_same_time)
        self.network = NETWORKS[options.algorithm](
            self.reader.preprocessor, space.action_count, options.width
        )
        self.network.return_scale.copy_(torch.tensor([mean, variance**0.5]))
        # A start at popularity, from which a rare movie needs no update to rank low.
        self.network.movie_bias.detach().copy_(torch.from_numpy(np.log1p(counts) / 2))
        self._device = best_device()
        self._in_bfloat16 = _is_fast_in_bfloat16(self._device)
        weights = list(self.network.to(self._device).parameters())
        # Lookups then add to one lasting gradient. Each would otherwise make its own, for every movie.
        self.network.movies.sparse = True
        self.network.movies.weight.grad = torch.zeros_like(self.network.movies.weight)
        groups = [
            {"params": [each for each in weights if each.ndim > 1], "weight_decay": regimen.weight_decay},
            {"params": [each for each in weights if each.ndim == 1], "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

    def update(self) -> dict[str, float]:
        """Take one gradient step, and return its signals."""
        rows, network, warm_up = next(self._batches), self.network.train(), 1 + self.updates // 20
        states = self._space.before(self._steps, rows)
        with torch.autocast(self._device.type, torch.bfloat16, self._in_bfloat16):
            encoded = network.encode(self.reader.read(states))
            chosen = self._softmax.log_probabilities(network, encoded, states, self._steps.actions[rows])
            losses = {"loss": -chosen.mean()}
            if self._marwil:
                losses = self._marwil.losses(
                    chosen, network.values(encoded), network.tensor(self._returns[rows])
                )
        self._optimizer.zero_grad(set_to_none=False)
        losses["loss"].backward()  # type: ignore[no-untyped-call]
        left = (self.updates - self._done) / (self.updates - warm_up + 1)
        self._done += 1
        for group in self._optimizer.param_groups:
            group["lr"] = self._options.learning_rate * min(self._done / warm_up, left)
        self._optimizer.step()
        signals = {name: value.item() for name, value in losses.items()}
        if not math.isfinite(signals["loss"]):
            raise PolicyError(f"Training diverged at update {self._done}. Try a lower learning rate.")
        return signals

    def measure(self, space: StateSpace, steps: Steps, rows: Array) -> dict[str, float | None]:
        tally = Tally(Scorer(self.network.eval(), self.reader), space, [10])
        tally.add(steps, rows)
        return tally.means()


def _is_fast_in_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Older releases of torch can't tell.
    abilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))


@dataclass(frozen=True)
class Fitted:
    network: Network
    reader: StateReader
    repeats: bool
    log: Log
    score: float | None  # HR@10 on the protocol's test, if it has steps


def fit(episodes: EpisodeReader, holdout: EpisodeReader, options: TrainingOptions, seed: int) -> Fitted:
    """The result is the network after the last update. The test is only watched, and chooses nothing."""
    space, test_space, random = StateSpace(episodes), StateSpace(holdout), np.random.default_rng(seed)
    wanted = options.updates_for(episodes.steps) * options.regimen.batch_size
    steps = sampling.of_some_users(space, max(sampling.STEPS_IN_MEMORY, wanted), random)
    later = None
    if options.protocol != LEAVE_LAST_OUT and holdout.steps:
        later = sampling.of_some_users(test_space, sampling.STEPS_IN_MEMORY // 10, np.random.default_rng(0))

    log: Log = []
    with torch_threads(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        learner, started = Learner(space, steps, options, random), time.perf_counter()
        for numbers in np.array_split(np.arange(1, learner.updates + 1), min(ITERATIONS, learner.updates)):
            signals = []
            for number in numbers.tolist():
                signals.append(learner.update())
                report(f"Training {options.algorithm}, seed {seed}", number, learner.updates)
            row: dict[str, float | None] = {"iteration": len(log) + 1}
            row["steps"] = number * options.regimen.batch_size
            row["seconds"] = round(time.perf_counter() - started, 3)
            row |= {f"train/{name}": float(np.mean([each[name] for each in signals])) for name in signals[0]}
            if later:
                watched = sampling.watched_rows(later, later.rows, MONITORED_STEPS)
                row |= {
                    f"holdout/{name}": value
                    for name, value in learner.measure(test_space, later, watched).items()
                }
            log.append(row)
    if not all(weights.isfinite().all() for weights in learner.network.parameters()):
        raise PolicyError("Training diverged at the last update. Try a lower learning rate.")

    scores = {}
    if later:
        scores = learner.measure(test_space, later, sampling.watched_rows(later, later.rows, _SCORED_STEPS))
    elif options.protocol == LEAVE_LAST_OUT:
        lasts = last_of_each(steps.user_start)
        scores = learner.measure(space, steps, sampling.watched_rows(steps, lasts, _SCORED_LAST_STEPS))
    return Fitted(learner.network, learner.reader, space.repeats, log, scores.get("hr_at_10"))
