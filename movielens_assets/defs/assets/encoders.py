"""A snapshot of the ratings, and the encoders that are fitted on it."""

from collections.abc import Iterator

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import table_of
from movielens_assets.config.recipe import Recipe
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import result, table_metadata
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.previews import encoder_metadata, first_ratings
from movielens_assets.defs.skipping import skip
from movielens_assets.encoders import ContextEncoder, MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.encoders.fitting import fit_context, fit_movies, fit_scaler, fit_users
from movielens_assets.episodes.schema import CONTEXT_PREFIX
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import TableArtifact


def encoder_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `ratings_as_of`, `user_encoder`, `movie_encoder`, `context_encoder` and `rating_scaler`."""

    @dg.asset(
        **graph.asset("ratings_as_of", group="snapshot", inputs=["raw_ratings", "recipe"]),
        output_required=False,
    )
    def ratings_as_of(
        context: dg.AssetExecutionContext, raw_ratings: RawRatings, recipe: Recipe
    ) -> Iterator[dg.MaterializeResult[Snapshot]]:
        """A snapshot has every rating up to the end of its period, in UTC. Later ratings don't change it."""
        with explained(context):
            snapshot = Snapshot(raw_ratings, context.partition_key, recipe.ties == "file")
            if not snapshot.periods:
                skip(context, f"{snapshot.period} is before the first rating, in {raw_ratings.first_period}.")
                return
            first = first_ratings(snapshot.read(snapshot.buckets[0]))
            counts = {"users": len(snapshot.users.ids), "movies": len(snapshot.movies.ids)}
        lineage = graph.lineage({name: [f"raw_ratings.{name}"] for name in first.column_names})
        yield result(snapshot, table_metadata(first, snapshot.count) | counts | lineage)

    @dg.asset(
        **graph.asset("user_encoder", group="encoders", inputs=["raw_users", "ratings_as_of", "recipe"])
    )
    def user_encoder(
        context: dg.AssetExecutionContext, raw_users: TableArtifact, ratings_as_of: Snapshot, recipe: Recipe
    ) -> dg.MaterializeResult[UserEncoder]:
        """The user encoder gives a code to each value of the users' columns, such as gender and age."""
        with explained(context):
            encoder = fit_users(raw_users.table, ratings_as_of, recipe)
        sources = {
            "value": [f"raw_users.{name}" for name in encoder.vocabularies],
            "code": ["ratings_as_of.timestamp"],
        }
        metadata = encoder_metadata(encoder, graph.store(context), "user_encoder", context.partition_key)
        return result(encoder, metadata | graph.lineage(sources))

    @dg.asset(
        **graph.asset("movie_encoder", group="encoders", inputs=["raw_movies", "ratings_as_of", "recipe"])
    )
    def movie_encoder(
        context: dg.AssetExecutionContext, raw_movies: TableArtifact, ratings_as_of: Snapshot, recipe: Recipe
    ) -> dg.MaterializeResult[MovieEncoder]:
        """The movie encoder numbers the movies as actions, in order of first rating, and lists the genres."""
        with explained(context):
            encoder = fit_movies(raw_movies.table, ratings_as_of, recipe)
        sources = {
            "value": ["ratings_as_of.movie_id", "raw_movies.genres"],
            "code": ["ratings_as_of.timestamp"],
        }
        metadata = encoder_metadata(encoder, graph.store(context), "movie_encoder", context.partition_key)
        return result(encoder, metadata | graph.lineage(sources))

    @dg.asset(**graph.asset("context_encoder", group="encoders", inputs=["ratings_as_of", "recipe"]))
    def context_encoder(
        context: dg.AssetExecutionContext, ratings_as_of: Snapshot, recipe: Recipe
    ) -> dg.MaterializeResult[ContextEncoder]:
        """The context encoder gives a code to each value of the log's context, such as the device."""
        with explained(context):
            encoder = fit_context(ratings_as_of, recipe)
        sources = {
            "value": [f"ratings_as_of.{CONTEXT_PREFIX}{name}" for name in encoder.vocabularies],
            "code": ["ratings_as_of.timestamp"],
        }
        metadata = encoder_metadata(encoder, graph.store(context), "context_encoder", context.partition_key)
        return result(encoder, metadata | graph.lineage(sources))

    @dg.asset(**graph.asset("rating_scaler", group="encoders", inputs=["ratings_as_of", "recipe"]))
    def rating_scaler(ratings_as_of: Snapshot, recipe: Recipe) -> dg.MaterializeResult[RatingScaler]:
        """The rating scaler names the ratings that become the rewards 0 and 1."""
        scaler = fit_scaler(ratings_as_of, recipe)
        table = table_of(lowest=np.array([scaler.lowest]), highest=np.array([scaler.highest]))
        lineage = graph.lineage({name: ["ratings_as_of.rating"] for name in table.column_names})
        return result(scaler, table_metadata(table) | scaler.to_dict() | lineage)

    return [ratings_as_of, user_encoder, movie_encoder, context_encoder, rating_scaler]
