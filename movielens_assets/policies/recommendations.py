"""Makes and stores every user's list: the asset `recommendations`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.config.options import Options
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.options import BASELINES, ORACLE, require_movie_actions
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.policies.choice import PolicyChooser, load_policy
from movielens_assets.policies.serving import ListMaker, Recommending
from movielens_assets.store import Committed, Manifest, version_of
from movielens_assets.store.versions import checksum

if TYPE_CHECKING:
    from movielens_assets.policies.trained_policy import TrainedPolicy

ASSET = "recommendations"


@dataclass(frozen=True)
class ExternalPolicy(Recommending):
    """Recommends with a policy that the store doesn't hold: a baseline, or a user's own `module:function`."""

    name: str
    policy: Policy
    episodes: EpisodeReader

    @property
    def title(self) -> str:
        """Name the policy in words."""
        return f"policy {self.name}"

    @cached_property
    def _lists(self) -> ListMaker:
        return ListMaker(self.policy, self.episodes, self.episodes.allows_repeats)


class RecommendationOptions(Options):
    """Holds the options of `recommend`, which are also the config of the asset `recommendations`."""

    policy: str | None = Field(
        default=None,
        description="A trained policy, a baseline, or your own as module:function. "
        "By default, the promoted policy.",
    )
    seed: int = Field(default=0, description="Which of the policy's seeds to use.")
    trained_on: str | None = Field(
        default=None,
        description="The policy's snapshot. By default, the latest one up to the users' that has the policy.",
    )
    k: int = Field(default=10, description="How many movies each user gets.")

    @property
    def is_external(self) -> bool:
        """Tell whether the policy is one that the store doesn't hold."""
        return self.policy is not None and (self.policy in (*BASELINES, ORACLE) or ":" in self.policy)

    def load_policy(self, episodes: EpisodeReader) -> "TrainedPolicy | ExternalPolicy":
        """Open the policy that these options choose, to serve these episodes."""
        if not (self.policy and self.is_external):
            return load_policy(episodes, self.policy, self.seed, self.trained_on)
        if self.policy == ORACLE:
            raise PolicyError(f"The {ORACLE} knows only simulated users, so it can't recommend.")
        if self.seed or self.trained_on:
            raise PolicyError(f"{self.policy} is no trained policy, so it has no seed and no snapshot.")
        require_movie_actions(episodes)
        (policy,) = PolicyChooser(episodes).seeds(self.policy)
        # An RLlib module is callable, but not with a batch of states.
        if not callable(policy) or hasattr(policy, "forward_inference"):
            raise PolicyError(
                f"{self.policy} must name a callable from a batch to scores, not a {type(policy).__name__}."
            )
        return ExternalPolicy(self.policy, policy, episodes)


class RecommendationsManifest(Manifest):
    """Describes stored lists. Its one file is `recommendations.parquet`.

    Attributes:
        request: The options that made them, so that a refresh can ask for the same.
        policy: The policy that made them, in words.
        inputs: Their `inputs_version`. Lists of formats 1 and 2 have none.
    """

    asset: str = ASSET
    request: RecommendationOptions
    policy: str
    inputs: str | None = None


class Recommendations(Committed[RecommendationsManifest]):
    """Holds the best movies for each user of a snapshot."""

    kind = RecommendationsManifest

    def table(self) -> pa.Table:
        """Read the lists."""
        return pq.ParquetFile(pa.BufferReader(self.store.read_file(self.manifest.files[0]))).read()


def inputs_version(
    episodes: EpisodeReader, options: RecommendationOptions, policy: "TrainedPolicy | ExternalPolicy | None"
) -> str:
    """Name all that decides the lists, except an external policy's code. That policy needn't be loaded."""
    trained = None
    if policy and not isinstance(policy, ExternalPolicy):
        trained = [policy.manifest.version, policy.name]
    return version_of(
        ASSET,
        episodes.as_of,
        episodes.version,
        episodes.recipe.repeats,
        # Today's stock, and a profile that changed after the user's last step, are in no episode.
        episodes.record.raw["raw_movies"],
        episodes.record.raw["raw_users"],
        trained,
        options.model_dump(),
    )


def recommend_to_everyone(episodes: EpisodeReader, options: RecommendationOptions) -> Recommendations:
    """Store every user's list, unless the store already has these very lists.

    An external policy is always asked again, since its code may have changed.
    """
    store = episodes.store
    policy = options.load_policy(episodes)
    version = inputs = inputs_version(episodes, options, policy)
    uses = {"episodes": episodes.version}
    if not isinstance(policy, ExternalPolicy):
        uses["policies"] = policy.manifest.version
        if stored := store.find(ASSET, version, RecommendationsManifest):
            return Recommendations(store, stored)

    data = policy.recommend(k=options.k).to_parquet(index=False)
    if isinstance(policy, ExternalPolicy):
        version = version_of(ASSET, inputs, checksum(data))
    manifest = RecommendationsManifest(
        version=version,
        files=(store.put_file(ASSET, version, "recommendations.parquet", data),),
        uses=uses,
        request=options,
        policy=policy.title,
        inputs=inputs,
    )
    return Recommendations(store, store.commit(manifest))
