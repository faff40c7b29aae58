"""Goes from the raw tables to a snapshot's plan in one call, without Dagster.

Dagster runs each stage as an asset of its own. This is for work that covers many snapshots at once, such as
the command's backfill, and for checking that inputs from earlier runs are still fresh.
"""

from dataclasses import dataclass
from typing import Self

from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders.fitting import fit_context, fit_movies, fit_scaler, fit_users
from movielens_assets.episodes.inputs import encode_movies, encode_users, scale_ratings
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.ratings.raw_tables import RawTables
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Artifact, Pointer, Store


@dataclass(frozen=True)
class Pipeline:
    """A pipeline holds a snapshot's plan, and the value of each asset on the way to it, by name."""

    period: str
    plan: EpisodePlan
    values: dict[str, Artifact]

    @classmethod
    def of(cls, tables: RawTables, period: str, recipe: Recipe) -> Self:
        """Fit and encode one snapshot. This stores nothing."""
        snapshot = Snapshot(tables.ratings, period, recipe.ties == "file")
        user_encoder = fit_users(tables.users.table, snapshot, recipe)
        movie_encoder = fit_movies(tables.movies.table, snapshot, recipe)
        context_encoder = fit_context(snapshot, recipe)
        scaler = fit_scaler(snapshot, recipe)
        users = encode_users(tables.users, user_encoder, period)
        movies = encode_movies(tables.movies, movie_encoder, period)
        ratings = scale_ratings(snapshot, scaler, recipe)
        values: dict[str, Artifact] = {
            "ratings_as_of": snapshot,
            "user_encoder": user_encoder,
            "movie_encoder": movie_encoder,
            "context_encoder": context_encoder,
            "rating_scaler": scaler,
            "encoded_users": users,
            "encoded_movies": movies,
            "scaled_ratings": ratings,
        }
        return cls(period, EpisodePlan(users, movies, context_encoder, ratings, recipe), values)

    def save(self, store: Store) -> None:
        """Store each value, and make it its asset's current version for this snapshot."""
        for asset, value in self.values.items():
            value.save(store, asset)
            store.publish(Pointer(asset=asset, partition=self.period, version=value.version))
