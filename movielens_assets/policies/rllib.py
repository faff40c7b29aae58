"""The model as an RLModule, and RLlib's BC and MARWIL learners set up to train it."""

import logging
import math
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.marwil import MARWILConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from movielens_assets.arrays import Array
from movielens_assets.errors import PolicyError
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.network import EXCLUDED_LOGIT, Recommender
from movielens_assets.policies.options import TrainingOptions

EXCLUDED = "excluded_actions"
_SIGNALS = {
    "total_loss": "loss",
    "policy_loss": "policy_loss",
    "vf_loss": "value_loss",
    "vf_explained_variance": "value_explained_variance",
}

# Every RLModule's constructor makes this deprecated object itself, and then warns of it.
logging.getLogger("ray._common.deprecation").addFilter(
    lambda record: "RLModuleConfig" not in record.getMessage()
)


class ChosenLogProbability(torch.autograd.Function):
    """`log_softmax(logits)` at the chosen actions. It and its gradient overwrite the logits.

    Autograd's own makes three more arrays of that size in every update.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, actions: Tensor) -> Tensor:
        ctx.log_probabilities = torch.log_softmax(logits.detach(), dim=1, out=logits.detach())
        ctx.actions = actions[:, None]
        chosen: Tensor = ctx.log_probabilities.gather(1, ctx.actions)[:, 0]
        return chosen

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        # Without the floor, exp() takes a slow path wherever it underflows.
        gradient = ctx.log_probabilities.clamp_(min=-40).exp_().mul_(-upstream[:, None])
        return gradient.scatter_add_(1, ctx.actions, upstream[:, None]), None


class _TrainingCategorical(TorchCategorical):
    """Only what the loss needs, which asks once for `logp`."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    def logp(self, value: Any, **kwargs: Any) -> Any:
        return ChosenLogProbability.apply(self.logits, value)  # type: ignore[no-untyped-call]


class RecommenderModule(TorchRLModule, ValueFunctionAPI):
    """Takes preprocessed observations and, optionally, a mask of the actions that are ruled out."""

    observation_space: spaces.Box
    action_space: "spaces.Discrete[Any]"
    model_config: dict[str, Any]

    def setup(self) -> None:
        self.network = Recommender(
            ObservationPreprocessor(self.observation_space),
            int(self.action_space.n),
            self.model_config["width"],
        )

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        encoded = self.network.encode(batch[Columns.OBS])
        logits = self.network.logits(encoded)
        if EXCLUDED in batch:
            # Outside autograd: an action of probability 0 gets no gradient anyway.
            logits.detach().masked_fill_(batch[EXCLUDED], EXCLUDED_LOGIT)
        else:
            logits = self.network.without_recent(logits, batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: encoded}

    def get_train_action_dist_cls(self) -> type[TorchCategorical]:
        return _TrainingCategorical

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.network.values(
            self.network.encode(batch[Columns.OBS]) if embeddings is None else embeddings
        )


class OfflineLearner:
    """RLlib's Learner in this process, fed whole arrays.

    RLlib's own offline reader makes a Python episode of each row, and never sums rewards for MARWIL.
    """

    def __init__(
        self,
        preprocessor: ObservationPreprocessor,
        action_count: int,
        options: TrainingOptions,
        updates: int,
        returns: Array,
    ) -> None:
        variance = float(returns.var()) or 1.0
        config: Any = BCConfig()  # type: ignore[no-untyped-call]
        if options.algorithm == "marwil":
            # RLlib's defaults assume a scale of returns; these take it from the data.
            config = MARWILConfig().training(  # type: ignore[no-untyped-call]
                beta=options.beta,
                vf_coeff=1 / variance,
                moving_average_sqd_adv_norm_start=variance,
                moving_average_sqd_adv_norm_update_rate=0.01,
            )
        module = RLModuleSpec(RecommenderModule, model_config={"width": options.width})
        peak, warm_up = options.learning_rate, 1 + updates // 20
        config.rl_module(rl_module_spec=module)
        config.training(lr=[[0, peak / warm_up], [warm_up, peak], [updates + warm_up, 0]])
        # RLlib would search every gradient for NaN twice a step. `update` looks at the loss instead.
        config.framework(torch_skip_nan_gradients=True)
        self._updates = 0
        self._learner = config.build_learner(
            spaces={DEFAULT_MODULE_ID: (preprocessor.output_space, spaces.Discrete(action_count))}
        )
        self.network: Recommender = self._learner.module[DEFAULT_MODULE_ID].network
        self.network.return_scale.copy_(torch.tensor([float(returns.mean()), variance**0.5]))

    def update(self, obs: Array, actions: Array, excluded: Array, returns: Array) -> dict[str, float]:
        """Take one gradient step, and return its signals."""
        columns = {
            Columns.OBS: obs,
            Columns.ACTIONS: actions,
            EXCLUDED: excluded,
            Columns.VALUE_TARGETS: returns,
        }
        batch = SampleBatch({name: torch.from_numpy(column) for name, column in columns.items()})
        self._updates += 1
        results = self._learner.update(
            batch=MultiAgentBatch({DEFAULT_MODULE_ID: batch}, len(actions)),
            timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: self._updates},  # the clock of the learning rate
        )[DEFAULT_MODULE_ID]
        signals = {ours: float(results[theirs]) for theirs, ours in _SIGNALS.items() if theirs in results}
        if not math.isfinite(signals["loss"]):
            raise PolicyError(f"Training diverged at update {self._updates}. Try a lower learning rate.")
        return signals if "value_loss" in signals else {"loss": signals["loss"]}
