"""A snapshot of the ratings, and the encoders fitted on it."""

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import table_of
from movielens_assets.config.recipe import Recipe
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import lineage, table_metadata
from movielens_assets.defs.previews import encoder_metadata, first_ratings
from movielens_assets.defs.skipping import SkippedError
from movielens_assets.encoders import MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.encoders.fitting import fit_movies, fit_scaler, fit_users
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Store, TableArtifact


@asset("snapshot", output_required=False)
def ratings_as_of(
    context: dg.AssetExecutionContext, raw_ratings: RawRatings, recipe: Recipe
) -> Made[Snapshot]:
    """Every rating up to the end of the month, UTC. Later ratings leave its version alone."""
    snapshot = Snapshot(raw_ratings, context.partition_key, recipe.ties == "file")
    if not snapshot.periods:
        raise SkippedError(f"{snapshot.period} is before the first rating, in {raw_ratings.first_period}.")
    first = first_ratings(snapshot.read(snapshot.buckets[0]))
    counts = {"users": len(snapshot.users.ids), "movies": len(snapshot.movies.ids)}
    sources = lineage({name: [f"raw_ratings.{name}"] for name in first.column_names})
    return Made(snapshot, table_metadata(first, snapshot.count) | counts | sources)


@asset("encoders")
def user_encoder(
    context: dg.AssetExecutionContext,
    store: Store,
    raw_users: TableArtifact,
    ratings_as_of: Snapshot,
    recipe: Recipe,
) -> Made[UserEncoder]:
    """Codes for gender, age and occupation in natural order, and for zip codes by first rating."""
    encoder = fit_users(raw_users.table, ratings_as_of, recipe)
    sources = {
        "value": [f"raw_users.{name}" for name in encoder.vocabularies],
        "code": ["ratings_as_of.timestamp"],
    }
    metadata = encoder_metadata(encoder, store, "user_encoder", context.partition_key)
    return Made(encoder, metadata | lineage(sources))


@asset("encoders")
def movie_encoder(
    context: dg.AssetExecutionContext,
    store: Store,
    raw_movies: TableArtifact,
    ratings_as_of: Snapshot,
    recipe: Recipe,
) -> Made[MovieEncoder]:
    """Actions, numbered by each movie's first rating, and the sorted genres."""
    encoder = fit_movies(raw_movies.table, ratings_as_of, recipe)
    sources = {"value": ["ratings_as_of.movie_id", "raw_movies.genres"], "code": ["ratings_as_of.timestamp"]}
    metadata = encoder_metadata(encoder, store, "movie_encoder", context.partition_key)
    return Made(encoder, metadata | lineage(sources))


@asset("encoders")
def rating_scaler(ratings_as_of: Snapshot, recipe: Recipe) -> Made[RatingScaler]:
    """The ratings that become rewards of 0 and 1."""
    scaler = fit_scaler(ratings_as_of, recipe)
    table = table_of(lowest=np.array([scaler.lowest]), highest=np.array([scaler.highest]))
    sources = lineage({name: ["ratings_as_of.rating"] for name in table.column_names})
    return Made(scaler, table_metadata(table) | scaler.to_dict() | sources)


ASSETS = [ratings_as_of, user_encoder, movie_encoder, rating_scaler]
