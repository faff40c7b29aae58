"""The encoded tables, and the episodes that join them."""

from collections.abc import Iterator

import dagster as dg

from movielens_assets.assets.declare import asset, is_backfill, skip_month
from movielens_assets.assets.previews import first_scaled_ratings
from movielens_assets.encoders import MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.episodes.inputs import ScaledRatings, encode_movies, encode_users, scale_ratings
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.errors import NothingLeftError
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.recipe import Recipe
from movielens_assets.resources.metadata import lineage, table_metadata, versioned
from movielens_assets.store import TableArtifact


@asset("encoded")
def encoded_users(raw_users: TableArtifact, user_encoder: UserEncoder) -> dg.Output[TableArtifact]:
    """Each user's codes."""
    users = encode_users(raw_users, user_encoder)
    sources = {name: [f"raw_users.{name}", "user_encoder.code"] for name in user_encoder.vocabularies}
    return versioned(
        users, table_metadata(users.table) | lineage({"user_id": ["raw_users.user_id"]} | sources)
    )


@asset("encoded")
def encoded_movies(raw_movies: TableArtifact, movie_encoder: MovieEncoder) -> dg.Output[TableArtifact]:
    """Each movie's action and genre vector."""
    movies = encode_movies(raw_movies, movie_encoder)
    sources = {
        "movie_id": ["raw_movies.movie_id"],
        "action": ["movie_encoder.code"],
        "listed": ["raw_movies.movie_id"],
    }
    sources |= {f"genre:{genre}": ["raw_movies.genres"] for genre in movie_encoder.genres}
    return versioned(movies, table_metadata(movies.table) | lineage(sources))


@asset("encoded", output_required=False)
def scaled_ratings(
    context: dg.AssetExecutionContext, ratings_as_of: Snapshot, rating_scaler: RatingScaler, recipe: Recipe
) -> Iterator[dg.Output[ScaledRatings]]:
    """The ratings that meet the minimum counts, with their rewards. A view: no rating is copied."""
    try:
        scaled = scale_ratings(ratings_as_of, rating_scaler, recipe)
    except NothingLeftError as reason:
        if not is_backfill(context):
            raise
        skip_month(context, f"Skipped: {reason}")  # a log's first months are often this thin
        return
    first, kept = first_scaled_ratings(scaled), scaled.selection
    sources = {name: [f"ratings_as_of.{name}"] for name in first.column_names}
    sources["reward"] = ["ratings_as_of.rating", "rating_scaler.lowest", "rating_scaler.highest"]
    dropped = {f"dropped_by_{key}": count for key, count in kept.dropped.items()}
    yield versioned(scaled, table_metadata(first, kept.ratings) | dropped | lineage(sources))


@asset("episodes", io_manager_key="ray_io_manager", kinds={"ray", "parquet"})
def episodes(
    encoded_users: TableArtifact, encoded_movies: TableArtifact, scaled_ratings: ScaledRatings, recipe: Recipe
) -> dg.Output[EpisodePlan]:
    """Each user's ratings in time order, as observations, actions and rewards."""
    return versioned(EpisodePlan(encoded_users, encoded_movies, scaled_ratings, recipe), {})


ASSETS = [encoded_users, encoded_movies, scaled_ratings, episodes]
