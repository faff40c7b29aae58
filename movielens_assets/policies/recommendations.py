"""Every user's list, as an artifact."""

import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.policies.catalog import load_policy
from movielens_assets.store import Committed, Manifest, Record, version_of

ASSET = "recommendations"


class ListRequest(Record):
    """Which policy's lists, and how long. It is kept with them, so that a refresh can ask for the same."""

    policy: str | None = None
    seed: int = 0
    trained_on: str | None = None
    k: int = 10

    def version_for(self, episodes: EpisodeReader) -> str:
        chosen = load_policy(episodes, self.policy, self.seed, self.trained_on)
        return version_of(
            ASSET, episodes.as_of, episodes.version, chosen.manifest.version, chosen.name, self.model_dump()
        )


class RecommendationsManifest(Manifest):
    """Its one file is `recommendations.parquet`. It uses the episodes and one seed of `policies`."""

    asset: str = ASSET
    request: ListRequest
    policy: str  # in words


class Recommendations(Committed[RecommendationsManifest]):
    """The best movies for each user of a snapshot."""

    kind = RecommendationsManifest

    def table(self) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.store.read_file(self.manifest.files[0]))).read()


def recommend_to_everyone(episodes: EpisodeReader, request: ListRequest) -> Recommendations:
    store, version = episodes.store, request.version_for(episodes)
    if manifest := store.find(ASSET, version, RecommendationsManifest):
        return Recommendations(store, manifest)
    policy = load_policy(episodes, request.policy, request.seed, request.trained_on)
    data = policy.recommend(k=request.k).to_parquet(index=False)
    manifest = RecommendationsManifest(
        version=version,
        files=(store.put_file(ASSET, version, "recommendations.parquet", data),),
        uses={"episodes": episodes.version, "policies": policy.manifest.version},
        request=request,
        policy=policy.title,
    )
    return Recommendations(store, store.commit(manifest))
