"""Every user's list, and the schedule that keeps it fresh."""

import dagster as dg
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.extras import MissingExtraError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import lineage, table_metadata
from movielens_assets.defs.namespace import Namespace
from movielens_assets.defs.skipping import skipped_in_a_whole_run
from movielens_assets.episodes.reader import EpisodeReader, find_episodes
from movielens_assets.evaluation.options import require_movie_actions
from movielens_assets.policies.catalog import NoPolicyError
from movielens_assets.policies.recommendations import (
    ASSET,
    ListRequest,
    Recommendations,
    recommend_to_everyone,
)
from movielens_assets.store import Store


class RecommendationsConfig(dg.Config):
    policy: str | None = Field(
        None, description="A trained policy's name. By default, the one that scored best."
    )
    seed: int = 0
    trained_on: str | None = Field(None, description="By default, the latest snapshot that has the policy.")
    k: int = Field(10, description="How many movies each user gets.")


# Not an input, because the policy may be that of an earlier snapshot.
@asset("policies", deps=["policies"], kinds={"parquet"}, output_required=False)
def recommendations(
    context: dg.AssetExecutionContext, config: RecommendationsConfig, episodes: EpisodeDataset
) -> Made[Recommendations]:
    """A trained policy's best movies for every user of the snapshot."""
    with skipped_in_a_whole_run(context, PolicyError):
        require_movie_actions(episodes)
    with skipped_in_a_whole_run(context, MissingExtraError, *[NoPolicyError] * (config.policy is None)):
        lists = recommend_to_everyone(episodes, ListRequest(**config.model_dump()))
    manifest, ranked = lists.manifest, ["policies.policy", "episodes.actions"]
    sources = {"user_id": ["episodes.user_id"], "title": ["raw_movies.title"]}
    metadata = {
        "policy": manifest.policy,
        "policy_version": manifest.uses["policies"],
        "episodes_version": episodes.version,
        "file": dg.MetadataValue.path(lists.store.file_url(manifest.files[0])),
        **table_metadata(lists.table()),
        **lineage(sources | dict.fromkeys(("rank", "movie_id", "score"), ranked)),
    }
    return Made(lists, metadata)


def fresh_recommendations(names: Namespace, store: Store) -> dg.ScheduleDefinition:
    job = dg.define_asset_job(
        names.name("recommend"),
        [names.key(ASSET)],
        description="Make every user's list for one snapshot, with a stored policy.",
        executor_def=dg.in_process_executor,
    )

    @dg.schedule(
        name=names.name("fresh_recommendations"),
        job=job,
        cron_schedule="30 * * * *",
        execution_timezone="UTC",
    )
    def refresh() -> dg.RunRequest | dg.SkipReason:
        """Makes the newest snapshot's lists, as last configured, if its episodes or the policy changed."""
        if not store.partitions("episodes"):
            return dg.SkipReason("No snapshot has been built yet.")
        episodes, request = EpisodeReader(store, find_episodes(store, None, None)), ListRequest()
        last = None
        for month in store.partitions(ASSET)[-1:]:
            last = Recommendations.open(store, ASSET, store.current_version(ASSET, month))
            request = last.manifest.request
        try:
            version = request.version_for(episodes)
        except NoPolicyError as reason:
            return dg.SkipReason(str(reason))
        if last and last.version == version:
            return dg.SkipReason(f"The lists of {episodes.as_of} are fresh.")
        config = {"ops": {names.op(ASSET): {"config": request.model_dump()}}}
        return dg.RunRequest(run_config=config, partition_key=episodes.as_of)

    return refresh


ASSETS = [recommendations]
