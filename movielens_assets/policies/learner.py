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
from movielens_assets.policies.network import Network, best_device
from movielens_assets.policies.objectives import Imitation, Objective, TrainingSet
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.recommender import Recommender
from movielens_assets.policies.scorer import Scorer
from movielens_assets.policies.transformer import Transformer
from movielens_assets.policies.value_network import ValueNetwork
from movielens_assets.policies.value_regression import ValueRegression

# A request may lack some context that the log always has, so training hides this share of its values.
_HIDDEN_CONTEXT = 0.1

# Each algorithm's network, which is made from the preprocessor, the number of actions and the width.
NETWORKS: dict[str, Callable[[ObservationPreprocessor, int, int], Network]] = {
    "bc": Recommender,
    "marwil": Recommender,
    "sasrec": Transformer,
    "q": ValueNetwork,
}


class Learner:
    """Holds a new network, with the batches, the objective and the optimizer that train it.

    Args:
        space: The snapshot's states.
        steps: The histories to learn from, which may be a sample of the snapshot's.
        options: How to train.
        random: The source of the batches and the negatives. The weights come from torch's own generator.

    Attributes:
        reader: How the network reads states.
        updates: The number of updates that the learning rate is scheduled for.
        batch_size: The number of steps in an update.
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
        # The network of `q` is too small to gain from bfloat16.
        self._in_bfloat16 = options.algorithm != "q" and _is_fast_in_bfloat16(self._device)

        defaults = options.defaults
        rows, returns = sampling.training_rows(steps, options)
        chances = sampling.chances_in_an_epoch(steps, rows)
        epoch_steps = round(space.episodes.steps * chances.mean())
        self.updates = options.updates_for(epoch_steps)
        self.batch_size = options.batch_size_for(epoch_steps)
        self._batches = sampling.batches(steps, rows, self.batch_size, defaults.segment_length, random)

        self.reader = StateReader(
            Layout.of(space.snapshot, shorten=True),
            space.encoders,
            reads_time=space.hides_same_time,
            longest_history=sampling.LONGEST_HISTORY,
        )
        data = TrainingSet(space, self.reader, steps, rows, chances, returns)
        network = NETWORKS[options.algorithm](
            self.reader.preprocessor, space.action_count, options.embedding_width
        )
        if data.numbers is not None:
            network.add_movie_numbers(data.numbers.latest)
        self._objective = _make_objective(network, data, options, random).to(self._device)
        self._optimizer = _make_optimizer(self._objective, defaults.weight_decay)

    @property
    def network(self) -> Network:
        """Return the network as it scores now."""
        return self._objective.scoring_network()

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
        return Scorer(self.network, self.reader, self._space.repeats)

    def _losses(self, rows: Array) -> dict[str, Tensor]:
        states = self._space.before(self._steps, rows)
        states = states.without_context(self._random.random(states.context.shape) < _HIDDEN_CONTEXT)
        return self._objective.train().losses(states, rows)

    def _learning_rate(self) -> float:
        """Return this update's rate, which rises for the first 5% of the updates and then falls linearly."""
        warm_up = 1 + self.updates // 20
        rising = (self._updates_done + 1) / warm_up
        falling = (self.updates - self._updates_done) / (self.updates - warm_up + 1)
        return self._options.peak_learning_rate * min(rising, falling)


def _make_objective(
    network: Network, data: TrainingSet, options: TrainingOptions, random: np.random.Generator
) -> Objective:
    if isinstance(network, ValueNetwork):
        return ValueRegression(network, data)
    return Imitation(network, data, random, options.beta if options.algorithm == "marwil" else None)


def _make_optimizer(objective: Objective, weight_decay: float) -> torch.optim.AdamW:
    matrices = [weights for weights in objective.parameters() if weights.ndim > 1]
    biases = [weights for weights in objective.parameters() if weights.ndim == 1]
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
