"""Opens one stored seed as a policy, and checks that it may be used as asked."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError, StoreError
from movielens_assets.common.extras import require_extra
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.evaluation.options import LEAVE_LAST_OUT, SIMULATOR, require_movie_actions
from movielens_assets.evaluation.ranking import Shortlist
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.layout import Layout
from movielens_assets.policies.inputs import Inputs, StateReader
from movielens_assets.policies.options import TrainingOptions, name_and_protocol, train_command
from movielens_assets.policies.serving import ListMaker, Recommending, WithChances
from movielens_assets.policies.training_record import TrainingRecord
from movielens_assets.ratings.bucket import NANO
from movielens_assets.store import Manifest

if TYPE_CHECKING:
    from movielens_assets.policies.network import Network
    from movielens_assets.policies.rllib import RecommenderModule
    from movielens_assets.policies.scorer import Scorer

WEIGHTS_FILE = "weights.npz"
RECORD_FILE = "training_record.json"


class PolicyManifest(Manifest):
    """Describes one seed. Its files are its weights, its training record and its log.

    It uses the encoders that it was trained with.

    Attributes:
        as_of: The snapshot that it was trained on.
        seed: Its seed.
        options: How it was trained.
        layout: The observation that it reads.
        final: The last row of its log.
        reads_time: See `StateReader`.
        longest_history: See `StateReader`.
        stops_at_episodes: See `StateReader`.
        repeats: Whether it was trained to recommend movies that the user has seen.
        score: Its score, if it had steps to be tested on.
        metric: The metric of that score: `auc` on a log of offers, and otherwise `hr_at_10`.
        test: What it was scored on. Two scores can be compared if this is the same.
        until: The last period of the holdout that it was scored on, if that was cut short.
    """

    asset: str = "policies"
    as_of: str
    seed: int
    options: TrainingOptions
    layout: Layout
    final: dict[str, Any]
    reads_time: bool
    longest_history: int | None
    stops_at_episodes: bool
    repeats: bool
    score: float | None
    metric: str = "hr_at_10"
    test: str | None
    until: str | None

    @property
    def flags(self) -> str:
        """Return the flags of `train` that made it."""
        flags = self.options.flags()
        return f"{flags} --until {self.until}" if self.until else flags


@dataclass(frozen=True)
class TrainedPolicy(Recommending):
    """Scores states and recommends movies with one trained network.

    It carries its own encoders and its own rule on repeats, so the episodes that it is used with needn't be
    those that it was trained on. Call it with a batch of states for a score for each of their actions: a
    logit or, for `q`, an expected reward.

    Attributes:
        name: The name that it is kept under.
        manifest: How it was trained.
        episodes: The snapshot whose users and movies `recommend` serves.

    Example:
        ```python
        policy = load_episodes("movielens-store/demo").policy("bc")
        policy.recommend([1, 2], k=5)
        ```
    """

    name: str
    manifest: PolicyManifest
    episodes: EpisodeReader

    def __repr__(self) -> str:
        return f"<{self.title}>"

    @property
    def title(self) -> str:
        """Name the policy in words."""
        return f"{self.name} policy of {self.manifest.as_of}, seed {self.manifest.seed}"

    @property
    def trained_on(self) -> str:
        """Return the version of the episodes that it learned from."""
        return self.manifest.uses["episodes"]

    @property
    def gives_chances(self) -> bool:
        """Tell whether the scores of its lists are probabilities. Those of `q` are expected rewards."""
        return self.manifest.options.algorithm != "q"

    @cached_property
    def encoders(self) -> Encoders:
        """Return the encoders that it was trained with."""
        return Encoders.open(self.episodes.store, self.manifest.uses)

    @property
    def preprocessor(self) -> ObservationPreprocessor:
        """Return the preprocessor of its observations, which leaves the recent actions as codes."""
        return self._reader.preprocessor

    @cached_property
    def network(self) -> "Network":
        """Load the torch network."""
        require_extra("rllib")
        from movielens_assets.policies.learner import NETWORKS
        from movielens_assets.policies.network import best_device

        options = self.manifest.options
        make_network = NETWORKS[options.algorithm]
        network = make_network(self.preprocessor, self.manifest.layout.action_count, options.embedding_width)
        network.load_npz(self._read(WEIGHTS_FILE))
        return network.to(best_device()).eval()

    @cached_property
    def training_record(self) -> TrainingRecord:
        """Return the record of the steps that it was trained on."""
        if any(file.name == RECORD_FILE for file in self.manifest.files):
            return TrainingRecord.from_json(self._read(RECORD_FILE))
        # Formats 1 and 2 stored no record, but they keep the episodes that a policy was trained on.
        store = self.episodes.store
        try:
            return TrainingRecord.of(EpisodeReader(store, find_episodes(store, version=self.trained_on)))
        except StoreError as error:
            raise PolicyError(
                f"The {self.title}, can't be tested without the episodes that it was trained on. "
                f"{error.problem}",
                *error.hints,
            ) from None

    def __call__(self, batch: Batch) -> Array:
        """Return a score for each state and action. A movie that the policy doesn't know gets -inf."""
        return self._scorer(batch)

    def score_offers(self, batch: Batch, actions: Array) -> Array:
        """Return the score of one action in each state, whether or not it is allowed."""
        return self._scorer.score_offers(batch, actions)

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        """Return each state's `count` best allowed actions and their scores, in no order."""
        return self._scorer.shortlist(batch, count)

    def score(self, observations: dict[str, Array]) -> Array:
        """Return logits for bare structured observations, whose recent movies stand for the whole history.

        Args:
            observations: A batch in the policy's own codes. The logits are for its own actions too.
        """
        scorer = self._scorer
        from movielens_assets.policies.network import EXCLUDED_LOGIT

        obs = self.preprocessor.transform_batch(observations)
        logits = scorer.of_inputs(Inputs.of_flat(obs, self.preprocessor, self.manifest.reads_time))
        recent = obs[:, self.preprocessor.columns["recent_actions"]].astype(np.int64)
        seen = (np.arange(len(obs))[:, None], recent)
        if self.manifest.repeats:
            logits[seen] += self.network.repeat_logit().item()
        else:
            logits[seen] = EXCLUDED_LOGIT
        logits[:, 0] = EXCLUDED_LOGIT
        return logits

    def to_rl_module(self) -> "RecommenderModule":
        """Wrap `score` as an RLModule, which serves behind a `PreprocessObservations` connector."""
        require_extra("rllib")
        from gymnasium import spaces

        from movielens_assets.policies.rllib import RecommenderModule

        manifest = self.manifest
        module = RecommenderModule(
            observation_space=self.preprocessor.output_space,
            action_space=spaces.Discrete(manifest.layout.action_count),
            model_config={
                "algorithm": manifest.options.algorithm,
                "width": manifest.options.embedding_width,
                "reads_time": manifest.reads_time,
                "repeats": manifest.repeats,
                "number_columns": self.network.by_number.out_features if self.network.by_number else 0,
            },
        )
        module.network.load_state_dict(self.network.state_dict())
        module.eval()
        return module

    def check(self, episodes: EpisodeReader) -> None:
        """Refuse episodes for which the policy has nothing to recommend."""
        require_movie_actions(episodes)
        if not self._reader.translation(episodes.encoders).actions.any():
            raise PolicyError(
                f"The {self.title}, knows none of the movies of {episodes.as_of}. {self._retrain(episodes)}"
            )

    def check_test(self, episodes: EpisodeReader, protocol: str) -> None:
        """Refuse a test that holds steps which the policy was trained on.

        Args:
            episodes: The snapshot that the test belongs to.
            protocol: The test's protocol.
        """
        if self.manifest.as_of > episodes.as_of:
            raise PolicyError(
                f"The policies of {self.manifest.as_of} were trained on ratings that {episodes.as_of} "
                "holds out."
            )
        self.check(episodes)
        is_own_snapshot = self.trained_on == episodes.version
        if protocol == LEAVE_LAST_OUT:
            if not (is_own_snapshot and self.manifest.options.protocol == LEAVE_LAST_OUT):
                raise PolicyError(
                    f"The {self.title}, may have seen the last ratings of these episodes. "
                    + self._retrain(episodes, LEAVE_LAST_OUT)
                )
        elif protocol != SIMULATOR and not is_own_snapshot:  # simulated visits are in no log
            self._check_holdout(episodes)

    def _check_holdout(self, episodes: EpisodeReader) -> None:
        """Refuse a holdout that begins before the last step that the policy was trained on."""
        last_second = self.training_record.trained_until(episodes)
        if last_second is None:
            raise PolicyError(
                f"The log has changed so much that the {self.title}, may have been trained on "
                f"steps that {episodes.as_of} now holds out. {self._retrain(episodes)}"
            )
        if last_second * NANO >= episodes.end_time:
            moment = f"{datetime.fromtimestamp(last_second, UTC):%Y-%m-%d %H:%M} UTC"
            raise PolicyError(
                f"The {self.title}, was trained on steps that {episodes.as_of} now holds out: their times "
                f"have moved, and the last is now at {moment}. {self._retrain(episodes)}"
            )

    def _retrain(self, episodes: EpisodeReader, protocol: str | None = None) -> str:
        """Advise training the same policy on these episodes, and for this protocol if one is given."""
        options = self.manifest.options
        if protocol:
            options = options.model_copy(update={"protocol": protocol})
        name, _ = name_and_protocol(self.name)
        flags = [options.flags()]
        if name != options.algorithm:
            flags.append(f"--name {name}")
        return f"Train it again with `{train_command(episodes.store, episodes.as_of, *flags)}`."

    def _read(self, name: str) -> bytes:
        data: bytes = self.episodes.store.read_file(self.manifest.file(name)).to_pybytes()
        return data

    @cached_property
    def _reader(self) -> StateReader:
        return StateReader(
            self.manifest.layout,
            self.encoders,
            reads_time=self.manifest.reads_time,
            longest_history=self.manifest.longest_history,
            stops_at_episodes=self.manifest.stops_at_episodes,
        )

    @cached_property
    def _scorer(self) -> "Scorer":
        require_extra("rllib")
        from movielens_assets.policies.scorer import Scorer

        return Scorer(self.network, self._reader, self.manifest.repeats)

    @cached_property
    def _lists(self) -> ListMaker:
        return ListMaker(WithChances(self._scorer), self.episodes, self.manifest.repeats)
