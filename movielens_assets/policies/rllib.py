"""A trained network as an RLModule."""

import logging
from typing import Any

from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.policies.fitting import NETWORKS
from movielens_assets.policies.inputs import Inputs
from movielens_assets.policies.network import EXCLUDED_LOGIT

# Every RLModule's constructor makes this deprecated object itself, and then warns of it.
logging.getLogger("ray._common.deprecation").addFilter(
    lambda record: "RLModuleConfig" not in record.getMessage()
)


class RecommenderModule(TorchRLModule, ValueFunctionAPI):
    """Takes preprocessed observations, whose recent movies stand for the user's history.

    It rules those movies out or, if the batch has a mask as `excluded_actions`, the movies of that mask.
    """

    observation_space: spaces.Box
    action_space: "spaces.Discrete[Any]"
    model_config: dict[str, Any]

    def setup(self) -> None:
        self._preprocessor = ObservationPreprocessor(self.observation_space)
        self.network = NETWORKS[self.model_config["algorithm"]](
            self._preprocessor, int(self.action_space.n), self.model_config["width"]
        )

    def _encode(self, batch: dict[str, Any]) -> Tensor:
        obs = batch[Columns.OBS].numpy(force=True)
        return self.network.encode(Inputs.of_flat(obs, self._preprocessor, self.model_config["reads_time"]))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        encoded = self._encode(batch)
        logits = self.network.logits(encoded)
        if "excluded_actions" in batch:
            logits = logits.masked_fill(batch["excluded_actions"], EXCLUDED_LOGIT)
        else:
            seen = batch[Columns.OBS][:, self._preprocessor.columns["recent_actions"]].long()
            ruled_out = nn.functional.pad(seen * (not self.model_config["repeats"]), (1, 0))
            logits = logits.scatter(1, ruled_out, EXCLUDED_LOGIT)
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: encoded}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.network.values(self._encode(batch) if embeddings is None else embeddings)
