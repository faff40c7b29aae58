"""The encoded tables, and the episodes that join them."""

from collections.abc import Iterator

import dagster as dg
from pydantic import Field

from movielens_assets.common.errors import NothingLeftError
from movielens_assets.config.recipe import Recipe
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import result, table_metadata
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS, Graph
from movielens_assets.defs.previews import first_scaled_ratings
from movielens_assets.defs.resources import SourceResource
from movielens_assets.defs.run_owner import is_scheduled, run_start_time
from movielens_assets.defs.skipping import is_backfill, skip
from movielens_assets.encoders import ContextEncoder, MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.encoders.features import GENRE_PREFIX
from movielens_assets.episodes.backfill import latest_pipeline
from movielens_assets.episodes.inputs import ScaledRatings, encode_movies, encode_users, scale_ratings
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.publish import PlannedBuild, RunFacts, raw_versions
from movielens_assets.episodes.staleness import require_fresh_inputs
from movielens_assets.ratings.raw_tables import RAW_ASSETS, RawTables
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import TableArtifact


class EpisodesConfig(dg.Config):
    """This run config says how the episodes are stored."""

    own_files: bool = Field(
        default=False,
        description="Write files of just this snapshot's rows, even if it could share a later one's.",
    )


def episode_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `encoded_users`, `encoded_movies`, `scaled_ratings` and `episodes`."""

    @dg.asset(**graph.asset("encoded_users", group="encoded", inputs=["raw_users", "user_encoder"]))
    def encoded_users(
        context: dg.AssetExecutionContext, raw_users: TableArtifact, user_encoder: UserEncoder
    ) -> dg.MaterializeResult[TableArtifact]:
        """This table has each user's codes and numbers. No row is dated after the snapshot."""
        users = encode_users(raw_users, user_encoder, context.partition_key)
        sources = {name: [f"raw_users.{name}"] for name in users.table.column_names}
        for name in user_encoder.vocabularies:
            sources[name].append("user_encoder.code")
        return result(users, table_metadata(users.table) | graph.lineage(sources))

    @dg.asset(**graph.asset("encoded_movies", group="encoded", inputs=["raw_movies", "movie_encoder"]))
    def encoded_movies(
        context: dg.AssetExecutionContext, raw_movies: TableArtifact, movie_encoder: MovieEncoder
    ) -> dg.MaterializeResult[TableArtifact]:
        """This table has each movie's action, genres and numbers. No row is dated after the snapshot."""
        movies = encode_movies(raw_movies, movie_encoder, context.partition_key)
        sources = {name: [f"raw_movies.{name}"] for name in movies.table.column_names}
        sources |= {"action": ["movie_encoder.code"], "listed": ["raw_movies.movie_id"]}
        sources |= {GENRE_PREFIX + genre: ["raw_movies.genres"] for genre in movie_encoder.genres}
        return result(movies, table_metadata(movies.table) | graph.lineage(sources))

    @dg.asset(
        **graph.asset("scaled_ratings", group="encoded", inputs=["ratings_as_of", "rating_scaler", "recipe"]),
        output_required=False,
    )
    def scaled_ratings(
        context: dg.AssetExecutionContext,
        ratings_as_of: Snapshot,
        rating_scaler: RatingScaler,
        recipe: Recipe,
    ) -> Iterator[dg.MaterializeResult[ScaledRatings]]:
        """This view has the ratings that become steps, with their rewards. It copies no rating."""
        with explained(context):
            try:
                scaled = scale_ratings(ratings_as_of, rating_scaler, recipe)
            except NothingLeftError as reason:
                if not is_backfill(context):
                    raise
                skip(context, str(reason))  # a log's first periods are often this thin
                return
            first = first_scaled_ratings(scaled)
        sources = {name: [f"ratings_as_of.{name}"] for name in first.column_names}
        sources["reward"] = ["ratings_as_of.rating", "rating_scaler.lowest", "rating_scaler.highest"]
        dropped = {f"dropped_by_{key}": count for key, count in scaled.selection.dropped.items()}
        if scaled.selection.credit:
            dropped |= scaled.selection.credit.model_dump()
        yield result(
            scaled, table_metadata(first, scaled.selection.ratings) | dropped | graph.lineage(sources)
        )

    @dg.asset(
        **graph.asset(
            "episodes",
            group="episodes",
            inputs=["encoded_users", "encoded_movies", "context_encoder", "scaled_ratings", "recipe"],
            resources=["source"],
            io_manager="ray_io_manager",
        ),
        kinds={"ray", "parquet"},
    )
    def episodes(
        context: dg.AssetExecutionContext,
        config: EpisodesConfig,
        encoded_users: TableArtifact,
        encoded_movies: TableArtifact,
        context_encoder: ContextEncoder,
        scaled_ratings: ScaledRatings,
        recipe: Recipe,
    ) -> dg.MaterializeResult[PlannedBuild]:
        """The episodes are each user's ratings in order of time, as observations, actions and rewards."""
        # This is only a plan. The IO manager runs its joins on Ray, and adds the metadata.
        plan = EpisodePlan(encoded_users, encoded_movies, context_encoder, scaled_ratings, recipe)
        source: SourceResource = graph.resource(context, "source")
        with explained(context):
            if _may_mix_runs(graph.selected(context)):
                require_fresh_inputs(plan, context.partition_key)
            run = RunFacts(
                run_id=context.run.run_id,
                started=run_start_time(context),
                scheduled=is_scheduled(context.run),
                source=source.given_location,
                source_has_moved=source.moved,
            )
            # A backfill's first run joins the whole log, and each run then takes its own beginning of that.
            later = None
            if is_backfill(context):
                tables = RawTables(graph.store(context), raw_versions(plan))
                later = latest_pipeline(tables, tables.ratings.last_period, recipe)
            build = PlannedBuild(plan, context.partition_key, run, later, config.own_files)
        return dg.MaterializeResult(value=build, data_version=dg.DataVersion(plan.version))

    return [encoded_users, encoded_movies, scaled_ratings, episodes]


def _may_mix_runs(selected: set[str]) -> bool:
    """Tell whether a run of these assets takes inputs that an earlier run made with another recipe."""
    if not selected.issuperset(SNAPSHOT_ASSETS):
        return True
    return "recipe" in selected and not selected.issuperset(RAW_ASSETS)
