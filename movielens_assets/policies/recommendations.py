"""Makes and stores every user's list: the asset `recommendations`."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from movielens_assets.config.options import Options
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.policies.choice import load_policy
from movielens_assets.store import Committed, Manifest, version_of

if TYPE_CHECKING:
    from movielens_assets.policies.trained_policy import TrainedPolicy

ASSET = "recommendations"


class RecommendationOptions(Options):
    """Holds the options of `recommend`, which are also the config of the asset `recommendations`."""

    policy: str | None = Field(
        default=None, description="A trained policy's name. By default, the promoted one."
    )
    seed: int = Field(default=0, description="Which of the policy's seeds to use.")
    trained_on: str | None = Field(
        default=None,
        description="The policy's snapshot. By default, the latest one up to the users' that has the policy.",
    )
    k: int = Field(default=10, description="How many movies each user gets.")

    def load_policy(self, episodes: EpisodeReader) -> "TrainedPolicy":
        """Open the policy that these options choose, to serve these episodes."""
        return load_policy(episodes, self.policy, self.seed, self.trained_on)


class RecommendationsManifest(Manifest):
    """Describes stored lists. Its one file is `recommendations.parquet`.

    Attributes:
        request: The options that made them, so that a refresh can ask for the same.
        policy: The policy that made them, in words.
    """

    asset: str = ASSET
    request: RecommendationOptions
    policy: str


class Recommendations(Committed[RecommendationsManifest]):
    """Holds the best movies for each user of a snapshot."""

    kind = RecommendationsManifest

    def table(self) -> pa.Table:
        """Read the lists."""
        return pq.ParquetFile(pa.BufferReader(self.store.read_file(self.manifest.files[0]))).read()


def recommendations_version(policy: "TrainedPolicy", options: RecommendationOptions) -> str:
    """Return the version of the lists that this policy gives for its episodes."""
    episodes = policy.episodes
    return version_of(
        ASSET,
        episodes.as_of,
        episodes.version,
        episodes.recipe.repeats,
        # Today's stock, and a profile that changed after the user's last step, are in no episode.
        episodes.record.raw["raw_movies"],
        episodes.record.raw["raw_users"],
        policy.manifest.version,
        policy.name,
        options.model_dump(),
    )


def recommend_to_everyone(episodes: EpisodeReader, options: RecommendationOptions) -> Recommendations:
    """Store every user's list, unless the store already has these very lists."""
    store = episodes.store
    policy = options.load_policy(episodes)
    version = recommendations_version(policy, options)
    if stored := store.find(ASSET, version, RecommendationsManifest):
        return Recommendations(store, stored)
    data = policy.recommend(k=options.k).to_parquet(index=False)
    manifest = RecommendationsManifest(
        version=version,
        files=(store.put_file(ASSET, version, "recommendations.parquet", data),),
        uses={"episodes": episodes.version, "policies": policy.manifest.version},
        request=options,
        policy=policy.title,
    )
    return Recommendations(store, store.commit(manifest))
