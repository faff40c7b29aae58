"""Wraps a trained network as an RLModule, for serving with RLlib."""

import logging
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.inputs import Inputs
from movielens_assets.policies.learner import NETWORKS
from movielens_assets.policies.network import EXCLUDED_LOGIT

# Every RLModule's constructor makes this deprecated object itself, and then warns of it.
logging.getLogger("ray._common.deprecation").addFilter(
    lambda record: "RLModuleConfig" not in record.getMessage()
)


class RecommenderModule(TorchRLModule, ValueFunctionAPI):
    """Scores preprocessed observations, whose recent movies stand for the user's whole history.

    It rules out action 0 and, unless it was trained with repeats, the recent movies. If the batch has a
    boolean mask as `excluded_actions`, it rules out the actions of that mask instead.
    """

    observation_space: spaces.Box
    action_space: "spaces.Discrete[Any]"
    model_config: dict[str, Any]

    def setup(self) -> None:
        """Make the network that `model_config` describes."""
        self._preprocessor = ObservationPreprocessor(self.observation_space)
        make_network = NETWORKS[self.model_config["algorithm"]]
        self.network = make_network(self._preprocessor, int(self.action_space.n), self.model_config["width"])
        if columns := self.model_config.get("number_columns"):
            self.network.add_movie_numbers(np.zeros((int(self.action_space.n), columns), np.float32))

    def _encode(self, batch: dict[str, Any]) -> Tensor:
        obs = batch[Columns.OBS].numpy(force=True)
        return self.network.encode(Inputs.of_flat(obs, self._preprocessor, self.model_config["reads_time"]))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        encoded = self._encode(batch)
        logits = self.network.logits(encoded)
        recent = batch[Columns.OBS][:, self._preprocessor.columns["recent_actions"]].long()
        is_seen = torch.zeros_like(logits, dtype=torch.bool).scatter(1, recent, True)
        if self.model_config["repeats"]:
            logits = logits + is_seen * self.network.repeat_logit()
            is_excluded = torch.zeros_like(is_seen)
        else:
            is_excluded = is_seen
        is_excluded[:, 0] = True
        logits = logits.masked_fill(batch.get("excluded_actions", is_excluded), EXCLUDED_LOGIT)
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: encoded}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        """Return each observation's expected return. Only MARWIL trains these."""
        return self.network.values(self._encode(batch) if embeddings is None else embeddings)
