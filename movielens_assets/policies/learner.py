"""Updates one network from a snapshot's steps, a batch at a time."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.layout import Layout
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps
from movielens_assets.policies import sampling
from movielens_assets.policies.inputs import StateReader
from movielens_assets.policies.losses import Marwil, SampledSoftmax
from movielens_assets.policies.network import Network, best_device
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.recommender import Recommender
from movielens_assets.policies.scorer import Scorer
from movielens_assets.policies.transformer import Transformer

# A request may lack some context that the log always has, so training hides this share of its values.
_HIDDEN_CONTEXT = 0.1

# Each algorithm's network, which is made from the preprocessor, the number of actions and the width.
NETWORKS: dict[str, Callable[[ObservationPreprocessor, int, int], Network]] = {
    "bc": Recommender,
    "marwil": Recommender,
    "sasrec": Transformer,
}


class Learner:
    """Holds a new network, with the batches, the loss and the optimizer that train it.

    Args:
        space: The snapshot's states.
        steps: The histories to learn from, which may be a sample of the snapshot's.
        options: How to train.
        random: The source of the batches and the negatives. The weights come from torch's own generator.

    Attributes:
        network: The network.
        reader: How the network reads states.
        updates: The number of updates that the learning rate is scheduled for.
    """

    def __init__(
        self, space: StateSpace, steps: Steps, options: TrainingOptions, random: np.random.Generator
    ) -> None:
        self._space = space
        self._steps = steps
        self._options = options
        self._random = random
        self._updates_done = 0
        self._device = best_device()
        self._in_bfloat16 = _is_fast_in_bfloat16(self._device)

        defaults = options.defaults
        rows, self._returns = sampling.training_rows(steps, options)
        self._batches = sampling.batches(steps, rows, defaults.batch_size, defaults.segment_length, random)
        chances = sampling.chances_in_an_epoch(steps, rows)
        self.updates = options.updates_for(round(space.episodes.steps * chances.mean()))

        counts = np.bincount(steps.actions[rows], chances, space.action_count)
        self._softmax = SampledSoftmax(counts, space.offered, random)
        mean_return = float(self._returns[rows].mean())
        variance = float(self._returns[rows].var()) or 1.0
        self._marwil = Marwil(options.beta, variance) if options.algorithm == "marwil" else None

        self.reader = StateReader(
            Layout.of(space.snapshot, shorten=True),
            space.encoders,
            reads_time=space.hides_same_time,
            longest_history=sampling.LONGEST_HISTORY,
        )
        make_network = NETWORKS[options.algorithm]
        self.network = make_network(self.reader.preprocessor, space.action_count, options.embedding_width)
        self._numbers = None
        if self.reader.layout.movie_numbers:
            self._numbers = self.reader.movie_numbers(space.catalogue)
            self.network.add_movie_numbers(self._numbers.latest)
        self.network.return_scale.copy_(torch.tensor([mean_return, variance**0.5]))
        self.network.start_from(counts, _repeat_share(steps, rows, chances) if space.repeats else None)
        self._optimizer = _make_optimizer(self.network.to(self._device), defaults.weight_decay)

    def update(self) -> dict[str, float]:
        """Take one gradient step, and return its losses."""
        with torch.autocast(self._device.type, torch.bfloat16, self._in_bfloat16):
            losses = self._losses(next(self._batches))
        self._optimizer.zero_grad(set_to_none=False)
        losses["loss"].backward()  # type: ignore[no-untyped-call]
        for group in self._optimizer.param_groups:
            group["lr"] = self._learning_rate()
        self._optimizer.step()
        self._updates_done += 1

        values = {name: value.item() for name, value in losses.items()}
        if not math.isfinite(values["loss"]):
            raise PolicyError(f"Training diverged at update {self._updates_done}. Try a lower learning rate.")
        return values

    def scorer(self) -> Scorer:
        """Return the network as a policy, for use until the next update."""
        return Scorer(self.network.eval(), self.reader, self._space.repeats)

    def _losses(self, rows: Array) -> dict[str, Tensor]:
        network = self.network.train()
        states = self._space.before(self._steps, rows)
        states = states.without_context(self._random.random(states.context.shape) < _HIDDEN_CONTEXT)
        encoded = network.encode(self.reader.read(states))
        chosen = self._softmax.log_probabilities(
            network, encoded, states, self._steps.actions[rows], self._numbers
        )
        if self._marwil is None:
            return {"loss": -chosen.mean()}
        return self._marwil.losses(chosen, network.values(encoded), network.tensor(self._returns[rows]))

    def _learning_rate(self) -> float:
        """Return this update's rate, which rises for the first 5% of the updates and then falls linearly."""
        warm_up = 1 + self.updates // 20
        rising = (self._updates_done + 1) / warm_up
        falling = (self.updates - self._updates_done) / (self.updates - warm_up + 1)
        return self._options.peak_learning_rate * min(rising, falling)


def _repeat_share(steps: Steps, rows: Array, weights: Array) -> float:
    """Return the weighted share of these steps whose movie the user had already seen."""
    first_with_movie = steps.next_step_with(steps.actions[rows], steps.user_start[rows])
    return float(np.average(first_with_movie < steps.known[rows], weights=weights))


def _make_optimizer(network: Network, weight_decay: float) -> torch.optim.AdamW:
    # With this, each look-up adds to one lasting gradient. Otherwise it makes its own, for every movie.
    network.movies.sparse = True
    network.movies.weight.grad = torch.zeros_like(network.movies.weight)
    matrices = [weights for weights in network.parameters() if weights.ndim > 1]
    biases = [weights for weights in network.parameters() if weights.ndim == 1]
    groups = [{"params": matrices, "weight_decay": weight_decay}, {"params": biases, "weight_decay": 0}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _is_fast_in_bfloat16(device: torch.device) -> bool:
    """Tell whether the device has instructions for bfloat16, without which it is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if not hasattr(torch.cpu, "get_capabilities"):  # older releases of torch can't tell
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
