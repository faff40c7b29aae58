"""Defines the asset that holds every user's list, and the schedule that keeps it fresh."""

from collections.abc import Iterator

import dagster as dg

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.extras import MissingExtraError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import result, table_metadata
from movielens_assets.defs.namespace import Graph, Namespace
from movielens_assets.defs.schedules import schedule_of
from movielens_assets.defs.skipping import skip_unless_asked_for
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.evaluation.options import require_movie_actions
from movielens_assets.policies.choice import NoPolicyError
from movielens_assets.policies.recommendations import (
    ASSET,
    RecommendationOptions,
    Recommendations,
    inputs_version,
    recommend_to_everyone,
)
from movielens_assets.store import BuildLog, Store


class RecommendationsConfig(dg.Config, RecommendationOptions):
    """This is the run config of `recommendations`."""


def recommendation_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `recommendations`."""

    # These two are no inputs, because the policy may be that of an earlier snapshot.
    @dg.asset(
        **graph.asset(
            "recommendations", group="policies", inputs=["episodes"], deps=["policies", "promoted_policy"]
        ),
        kinds={"parquet"},
        output_required=False,
    )
    def recommendations(
        context: dg.AssetExecutionContext, config: RecommendationsConfig, episodes: EpisodeDataset
    ) -> Iterator[dg.MaterializeResult[Recommendations]]:
        """The recommendations are a policy's best movies for every user of the snapshot."""
        with explained(context):
            try:
                require_movie_actions(episodes)
            except PolicyError as reason:
                skip_unless_asked_for(context, reason)
                return
            try:
                lists = recommend_to_everyone(episodes, RecommendationOptions(**config.model_dump()))
            except (MissingExtraError, NoPolicyError) as reason:
                if isinstance(reason, NoPolicyError) and config.policy:  # a wrong name is a mistake
                    raise
                skip_unless_asked_for(context, reason)
                return
        sources = {"user_id": ["episodes.user_id"], "title": ["raw_movies.title"]}
        sources |= {
            column: ["policies.policy", "episodes.actions"] for column in ("rank", "movie_id", "score")
        }
        metadata = {
            "policy": lists.manifest.policy,
            "episodes_version": episodes.version,
            **table_metadata(lists.table()),
            **graph.lineage(sources),
        }
        if "policies" in lists.manifest.uses:
            metadata["policy_version"] = lists.manifest.uses["policies"]
        yield result(lists, metadata)

    return [recommendations]


def fresh_recommendations(names: Namespace, store: Store, cron: str) -> dg.ScheduleDefinition:
    """Define the job `recommend`, and the schedule that runs it when the lists are outdated."""
    job = dg.define_asset_job(
        names.name("recommend"),
        [names.key(ASSET)],
        description="Make every user's list for one snapshot, with the promoted policy or a given one.",
        executor_def=dg.in_process_executor,
    )

    def refresh() -> dg.RunRequest | dg.SkipReason:
        """Make the newest snapshot's lists, as last configured, if its episodes or the policy changed."""
        if not BuildLog(store).periods:
            return dg.SkipReason("No snapshot has been built yet.")
        episodes = EpisodeReader(store, find_episodes(store))
        last = _newest_lists(store)
        options = last.manifest.request if last else RecommendationOptions()
        try:
            policy = None if options.is_external else options.load_policy(episodes)
        except NoPolicyError as reason:
            return dg.SkipReason(str(reason))
        if last and last.manifest.inputs == inputs_version(episodes, options, policy):
            return dg.SkipReason(f"The lists of {episodes.as_of} are fresh.")
        config = {"ops": {names.op(ASSET): {"config": options.model_dump()}}}
        return dg.RunRequest(run_config=config, partition_key=episodes.as_of)

    return schedule_of(
        refresh, names.name("fresh_recommendations"), job, cron, "MOVIELENS_RECOMMEND_SCHEDULE"
    )


def _newest_lists(store: Store) -> Recommendations | None:
    """Open the lists of the latest snapshot that has any."""
    periods = store.partitions(ASSET)
    if not periods:
        return None
    return Recommendations.open(store, ASSET, store.current_version(ASSET, periods[-1]))
