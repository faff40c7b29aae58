"""One seed's saved policy, and the checks that it fits the episodes that it is used on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import EncoderMismatchError, PolicyError
from movielens_assets.common.extras import require_extra
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.options import LEAVE_LAST_OUT, require_movie_actions
from movielens_assets.evaluation.ranking import Shortlist
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.layout import Layout
from movielens_assets.observations.state import StateSpace
from movielens_assets.policies import serving
from movielens_assets.policies.inputs import Inputs, StateReader
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.store import Manifest

if TYPE_CHECKING:
    import pandas as pd

    from movielens_assets.policies.network import Network
    from movielens_assets.policies.rllib import RecommenderModule
    from movielens_assets.policies.scorer import Scorer


class PolicyManifest(Manifest):
    """Its files are `weights.npz` and `log.csv`. The defaults describe format 1."""

    asset: str = "policies"
    as_of: str
    seed: int
    options: TrainingOptions
    layout: Layout
    final: dict[str, Any]  # the log's last row
    reads_time: bool = False
    stops_at_episodes: bool = True
    repeats: bool = False
    score: float | None = None  # HR@10
    test: str | None = None  # two scores can be compared if this is the same
    until: str | None = None

    @property
    def flags(self) -> str:
        """The options of `train` that made it."""
        return self.options.flags() + f" --until {self.until}" * bool(self.until)


@dataclass(frozen=True)
class TrainedPolicy:
    """One trained network, opened for some episodes. Call it with a batch of their states for its logits."""

    name: str
    manifest: PolicyManifest
    episodes: EpisodeReader

    def __repr__(self) -> str:
        return f"<{self.title}>"

    @property
    def title(self) -> str:
        return f"{self.name} policy of {self.manifest.as_of}, seed {self.manifest.seed}"

    @property
    def trained_on(self) -> str:
        """The version of the episodes that it learned from."""
        return self.manifest.uses["episodes"]

    @cached_property
    def encoders(self) -> Encoders:
        return Encoders.open(self.episodes.store, self.manifest.uses)

    @property
    def preprocessor(self) -> ObservationPreprocessor:
        return self._reader.preprocessor

    @cached_property
    def _reader(self) -> StateReader:
        saved = self.manifest
        return StateReader(
            saved.layout, self.encoders.rating_scaler, saved.reads_time, saved.stops_at_episodes
        )

    @cached_property
    def network(self) -> "Network":
        require_extra("rllib")
        from movielens_assets.policies.fitting import NETWORKS
        from movielens_assets.policies.network import best_device

        saved = self.manifest
        network = NETWORKS[saved.options.algorithm](
            self.preprocessor, saved.layout.action_count, saved.options.width
        )
        network.load_npz(self.episodes.store.read_file(saved.file("weights.npz")).to_pybytes())
        return network.to(best_device()).eval()

    @cached_property
    def _scorer(self) -> "Scorer":
        network = self.network
        from movielens_assets.policies.scorer import Scorer

        return Scorer(network, self._reader)

    @cached_property
    def _server(self) -> serving.Server:
        return serving.Server(self._scorer, StateSpace(self.episodes))

    def __call__(self, batch: Batch) -> Array:
        return self._scorer(batch)

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        return self._scorer.shortlist(batch, count)

    def recommend(
        self,
        user_ids: Sequence[int | str] | int | str | None = None,
        history: Sequence[int | str] | None = None,
        k: int = 10,
        *,
        ratings: Sequence[float] | None = None,
        profile: Mapping[str, object] | None = None,
    ) -> "pd.DataFrame":
        """The `k` best allowed movies for these users, for all users, or for someone new with this history.

        `history` lists movie ids, oldest first, and may come with their `ratings` and the person's `profile`.
        The columns are `user_id`, `rank`, `movie_id`, `title` and `score`, which is the movie's probability.
        """
        if history is not None and user_ids is not None:
            raise PolicyError("Give either users or a history.")
        if isinstance(history, Mapping):
            raise PolicyError("Give the history as a list of movie ids, and their ratings as `ratings`.")
        if history is not None:
            return self._server.for_newcomer(history, ratings, profile or {}, k)
        if ratings is not None or profile:
            raise PolicyError("Ratings and a profile describe someone new, so they need a history.")
        return self._server.for_everyone(k) if user_ids is None else self._server.for_users(user_ids, k)

    def score(self, observations: dict[str, Array]) -> Array:
        """Logits for a batch of structured observations, whose recent movies stand for the whole history."""
        scorer, obs = self._scorer, self.preprocessor.transform_batch(observations)
        from movielens_assets.policies.network import EXCLUDED_LOGIT

        logits = scorer.of_inputs(Inputs.of_flat(obs, self.preprocessor, self.manifest.reads_time))
        seen = obs[:, self.preprocessor.columns["recent_actions"]].astype(np.int64) * (
            not self.manifest.repeats
        )
        np.put_along_axis(logits, np.pad(seen, [(0, 0), (1, 0)]), EXCLUDED_LOGIT, axis=1)
        return logits

    def to_rl_module(self) -> "RecommenderModule":
        """`score` for serving with RLlib, behind a `PreprocessObservations` connector."""
        require_extra("rllib")
        from gymnasium import spaces

        from movielens_assets.policies.rllib import RecommenderModule

        saved = self.manifest
        module = RecommenderModule(
            observation_space=self.preprocessor.output_space,
            action_space=spaces.Discrete(saved.layout.action_count),
            model_config={
                "algorithm": saved.options.algorithm,
                "width": saved.options.width,
                "reads_time": saved.reads_time,
                "repeats": saved.repeats,
            },
        )
        module.network.load_state_dict(self.network.state_dict())
        module.eval()
        return module

    def check(self, episodes: EpisodeReader) -> None:
        require_movie_actions(episodes)
        try:
            self.encoders.check_extended_by(episodes.encoders)
        except EncoderMismatchError as error:
            raise EncoderMismatchError(
                f"The {self.title}, was trained on episodes {self.trained_on}, and can't be "
                f"used with {episodes.version}. Train again, or pick its own with --version. {error}"
            ) from None

    def check_test(self, episodes: EpisodeReader, protocol: str) -> None:
        month = self.manifest.as_of
        if month > episodes.as_of:
            raise PolicyError(
                f"The policies of {month} were trained on ratings that {episodes.as_of} holds out."
            )
        self.check(episodes)
        left_out = self.manifest.options.protocol == LEAVE_LAST_OUT and self.trained_on == episodes.version
        if protocol == LEAVE_LAST_OUT and not left_out:
            raise PolicyError(
                f"The {self.title}, may have seen the last ratings of these episodes. "
                "Run `movielens-assets train --protocol leave-last-out` again."
            )
