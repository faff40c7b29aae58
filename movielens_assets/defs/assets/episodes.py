"""The encoded tables, and the episodes that join them."""

from datetime import UTC, datetime

import dagster as dg

from movielens_assets.common.errors import NothingLeftError
from movielens_assets.config.recipe import Recipe
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import lineage, table_metadata
from movielens_assets.defs.namespace import is_selected
from movielens_assets.defs.previews import first_scaled_ratings
from movielens_assets.defs.resources import SourceResource
from movielens_assets.defs.skipping import SkippedError, is_backfill
from movielens_assets.encoders import MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.encoders.bundle import ENCODER_ASSETS
from movielens_assets.episodes.inputs import ScaledRatings, encode_movies, encode_users, scale_ratings
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.staleness import require_fresh_inputs
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.sources import source_location
from movielens_assets.store import TableArtifact

_FROM_THE_RECIPE = ("ratings_as_of", *ENCODER_ASSETS, "encoded_users", "encoded_movies", "scaled_ratings")


@asset("encoded")
def encoded_users(raw_users: TableArtifact, user_encoder: UserEncoder) -> Made[TableArtifact]:
    """Each user's codes."""
    users = encode_users(raw_users, user_encoder)
    sources = {name: [f"raw_users.{name}", "user_encoder.code"] for name in user_encoder.vocabularies}
    return Made(users, table_metadata(users.table) | lineage({"user_id": ["raw_users.user_id"]} | sources))


@asset("encoded")
def encoded_movies(raw_movies: TableArtifact, movie_encoder: MovieEncoder) -> Made[TableArtifact]:
    """Each movie's action and genre vector."""
    movies = encode_movies(raw_movies, movie_encoder)
    sources = {
        "movie_id": ["raw_movies.movie_id"],
        "action": ["movie_encoder.code"],
        "listed": ["raw_movies.movie_id"],
    }
    sources |= {f"genre:{genre}": ["raw_movies.genres"] for genre in movie_encoder.genres}
    return Made(movies, table_metadata(movies.table) | lineage(sources))


@asset("encoded", output_required=False)
def scaled_ratings(
    context: dg.AssetExecutionContext, ratings_as_of: Snapshot, rating_scaler: RatingScaler, recipe: Recipe
) -> Made[ScaledRatings]:
    """The ratings that meet the minimum counts, with their rewards. A view: no rating is copied."""
    try:
        scaled = scale_ratings(ratings_as_of, rating_scaler, recipe)
    except NothingLeftError as reason:
        if not is_backfill(context):
            raise
        raise SkippedError(str(reason)) from None  # a log's first months are often this thin
    first, kept = first_scaled_ratings(scaled), scaled.selection
    sources = {name: [f"ratings_as_of.{name}"] for name in first.column_names}
    sources["reward"] = ["ratings_as_of.rating", "rating_scaler.lowest", "rating_scaler.highest"]
    dropped = {f"dropped_by_{key}": count for key, count in kept.dropped.items()}
    return Made(scaled, table_metadata(first, kept.ratings) | dropped | lineage(sources))


@asset("episodes", io_manager="ray_io_manager", kinds={"ray", "parquet"})
def episodes(
    context: dg.AssetExecutionContext,
    source: SourceResource,
    encoded_users: TableArtifact,
    encoded_movies: TableArtifact,
    scaled_ratings: ScaledRatings,
    recipe: Recipe,
) -> Made[EpisodePlan]:
    """Each user's ratings in time order, as observations, actions and rewards."""
    run = context.instance.get_run_record_by_id(context.run.run_id)
    started = datetime.fromtimestamp(run.start_time, UTC).isoformat() if run and run.start_time else None
    plan = EpisodePlan(
        encoded_users,
        encoded_movies,
        scaled_ratings,
        recipe,
        source.location and source_location(source.location),
        started,
    )
    if not all(is_selected(context, name) for name in _FROM_THE_RECIPE):
        require_fresh_inputs(plan)
    return Made(plan, {})


ASSETS = [encoded_users, encoded_movies, scaled_ratings, episodes]
