"""One seed's saved policy, and the checks that it fits the episodes that it is used on."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import EncoderMismatchError, PolicyError
from movielens_assets.evaluation.options import LEAVE_LAST_OUT, require_movie_actions
from movielens_assets.extras import require_extra
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.layout import Layout
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.store import Manifest, Store

if TYPE_CHECKING:
    from movielens_assets.policies.network import Recommender
    from movielens_assets.policies.rllib import RecommenderModule


class PolicyManifest(Manifest):
    """Its files are `weights.npz` and `log.csv`."""

    asset: str = "policies"
    as_of: str
    seed: int
    options: TrainingOptions
    layout: Layout
    final: dict[str, Any]  # the log's last row


@dataclass(frozen=True)
class Policy:
    """One trained network, with the encoders and the preprocessor that it was trained with."""

    store: Store
    manifest: PolicyManifest

    @classmethod
    def open(cls, store: Store, version: str) -> Self:
        return cls(store, store.manifest("policies", version, PolicyManifest))

    @property
    def name(self) -> str:
        return f"{self.manifest.options.algorithm} policy of {self.manifest.as_of}, seed {self.manifest.seed}"

    @cached_property
    def encoders(self) -> Encoders:
        return Encoders.open(self.store, self.manifest.uses)

    @cached_property
    def preprocessor(self) -> ObservationPreprocessor:
        """It leaves the recent actions as codes, which the network embeds."""
        return ObservationPreprocessor(self.layout.observation_space)

    @cached_property
    def layout(self) -> Layout:
        return self.manifest.layout

    @cached_property
    def network(self) -> "Recommender":
        require_extra("rllib")
        from movielens_assets.policies.network import Recommender

        network = Recommender(self.preprocessor, self.layout.action_count, self.manifest.options.width)
        weights = self.store.read_file(self.manifest.file("weights.npz"))
        network.load_npz(weights.to_pybytes())
        return network

    def score(self, observations: dict[str, Array]) -> Array:
        """Logits over the policy's actions, for a batch of structured observations."""
        return self.network.score(self.preprocessor.transform_batch(observations))

    def to_rl_module(self) -> "RecommenderModule":
        """For serving with RLlib, behind a `PreprocessObservations` connector."""
        weights = self.network.state_dict()
        from gymnasium import spaces

        from movielens_assets.policies.rllib import RecommenderModule

        module = RecommenderModule(
            observation_space=self.preprocessor.output_space,
            action_space=spaces.Discrete(self.layout.action_count),
            model_config={"width": self.manifest.options.width},
        )
        module.network.load_state_dict(weights)
        module.eval()
        return module

    def check(self, episodes: StoredEpisodes) -> None:
        require_movie_actions(episodes)
        try:
            self.encoders.check_extended_by(episodes.encoders)
        except EncoderMismatchError as error:
            raise EncoderMismatchError(
                f"The {self.name}, was trained on episodes {self.manifest.uses['episodes']}, and can't be "
                f"used with {episodes.version}. Train again, or pick its own with --version. {error}"
            ) from None
        if episodes.recipe.history_length != self.layout.history_length:
            raise PolicyError(
                f"The {self.name}, was trained with history_length={self.layout.history_length}, and these "
                f"episodes have {episodes.recipe.history_length}. Train again, or pick its own episodes with "
                f"--version {self.manifest.uses['episodes']}."
            )

    @property
    def trained_on(self) -> str:
        return self.manifest.uses["episodes"]

    def check_test(self, episodes: StoredEpisodes, protocol: str) -> None:
        month = self.manifest.as_of
        if month > episodes.as_of:
            raise PolicyError(
                f"The policies of {month} were trained on ratings that {episodes.as_of} holds out."
            )
        self.check(episodes)
        left_out = self.manifest.options.protocol == LEAVE_LAST_OUT and self.trained_on == episodes.version
        if protocol == LEAVE_LAST_OUT and not left_out:
            raise PolicyError(
                f"The {self.name}, may have seen the last ratings of these episodes. "
                "Run `movielens-assets train --protocol leave-last-out` again."
            )

    def __call__(self, batch: Batch) -> Array:
        """Scores over the batch's actions. Codes that were appended since the training count as unknown."""
        own = self.layout
        parts = batch.observe(own)
        stars = batch.recent(batch.log.ratings, own.history_length)
        is_step = np.arange(-own.history_length, 0) >= (batch.episode_start - batch.stop)[:, None]
        parts["recent_rewards"] = self.encoders.rating_scaler.encode(stars) * is_step
        for name, count in (own.code_counts | {"recent_actions": own.action_count}).items():
            parts[name] = np.where(parts[name] < count, parts[name], 0)
        if own.genre_columns:
            parts["genres"] = parts["genres"][:, : len(own.genre_columns)]
        scores = self.score(parts)
        appended = batch.action_count - own.action_count
        return np.pad(scores, [(0, 0), (0, appended)], constant_values=-np.inf) if appended else scores
