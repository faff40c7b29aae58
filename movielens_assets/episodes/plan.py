"""Plans the joins that give a snapshot's episodes. Making a plan reads no rating and starts no Ray."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, matrix_of, to_arrow, to_numpy
from movielens_assets.common.errors import StoreError
from movielens_assets.common.ids import id_keys
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.inputs import ScaledRatings
from movielens_assets.episodes.join import JoinTables
from movielens_assets.episodes.log_kind import fit_log_kind, refuse_other_kind
from movielens_assets.episodes.part import JoinContext, WrittenPart
from movielens_assets.episodes.records import ASSET, EpisodesManifest, LogKind
from movielens_assets.ratings.raw import BucketPlace
from movielens_assets.store import TableArtifact, table_digest, version_of

# In a log with more repeats than this, coming back to a movie is no accident.
_SHARE_OF_REPEATS = 0.01
# The encoded tables begin with this many columns that are no features.
_FIRST_USER_FEATURE = 1
_FIRST_MOVIE_FEATURE = 3


def rows_of(table: pa.Table, ids: Array) -> pa.Table:
    """Keep the rows of a users or movies table whose id has one of these keys."""
    return table.filter(to_arrow(np.isin(id_keys(table.column(0)), ids)))


@dataclass(frozen=True)
class EpisodePlan:
    """Holds the inputs of the joins, and knows the version that they will give.

    Attributes:
        users: The encoded users.
        movies: The encoded movies.
        ratings: The snapshot's ratings that become steps.
        recipe: The recipe.
    """

    users: TableArtifact
    movies: TableArtifact
    ratings: ScaledRatings
    recipe: Recipe

    @cached_property
    def _named(self) -> tuple[pa.Table, pa.Table]:
        """Return the users and movies that the ratings name. Any other row leaves the version alone."""
        snapshot = self.ratings.snapshot
        return rows_of(self.users.table, snapshot.users.ids), rows_of(self.movies.table, snapshot.movies.ids)

    @property
    def encoder_versions(self) -> dict[str, str]:
        """Return the version of each encoder by its asset's name."""
        return {
            "user_encoder": self.users.uses["user_encoder"],
            "movie_encoder": self.movies.uses["movie_encoder"],
            "rating_scaler": self.ratings.scaler.version,
        }

    @property
    def allows_repeats(self) -> bool:
        """Tell whether a policy may offer a movie that the user has seen."""
        snapshot = self.ratings.snapshot
        if self.recipe.repeats == "fitted":
            return snapshot.repeats > _SHARE_OF_REPEATS * snapshot.count
        return self.recipe.repeats == "allow"

    @property
    def log_kind(self) -> LogKind:
        """Tell whether the steps are choices or offers."""
        return fit_log_kind(self.ratings.snapshot.raw, self.recipe)

    @cached_property
    def version(self) -> str:
        """Return a hash of everything that the episodes depend on."""
        tables = [table_digest(table) for table in self._named]
        # Repeats change no file, but they change every policy and score that goes by this version.
        keys = self.recipe.episode_keys() | {"repeats": self.allows_repeats}
        if self.log_kind == "offers":  # and so does the kind of log
            keys["log_kind"] = "offers"
        return version_of(ASSET, self.ratings.version, tables, self.encoder_versions, keys)

    @property
    def observation_names(self) -> list[str]:
        """Name each column of a stored observation."""
        user_features = self.users.table.column_names[_FIRST_USER_FEATURE:]
        movie_features = self.movies.table.column_names[_FIRST_MOVIE_FEATURE:]
        return [*user_features, *movie_features] or ["constant"]

    def check(self) -> None:
        """Refuse a plan whose episodes would be wrong in a way that shows before any join."""
        refuse_other_kind(self.ratings.snapshot.raw.store, self.log_kind, self.recipe)

    def tasks(self) -> tuple[JoinContext, list[tuple[int, BucketPlace]]]:
        """Return what `write_part` takes: the context that all tasks share, and an item for each bucket."""
        users, movies = self._named
        snapshot = self.ratings.snapshot
        actions = to_numpy(movies["action"])
        tables = JoinTables(
            user_ids=id_keys(users["user_id"]),
            user_codes=matrix_of(users, _FIRST_USER_FEATURE, np.int32),
            movie_ids=id_keys(movies["movie_id"])[actions > 0],
            actions=actions[actions > 0],
            genres=matrix_of(movies, _FIRST_MOVIE_FEATURE, np.uint8)[actions > 0],
            scaler=self.ratings.scaler,
        )
        context = JoinContext(
            store=snapshot.raw.store,
            version=self.version,
            raw_version=snapshot.raw.version,
            end=snapshot.end,
            dropped_users=self.ratings.selection.dropped_users,
            dropped_movies=self.ratings.selection.dropped_movies,
            tables=tables,
            recipe=self.recipe,
        )
        return context, list(enumerate(snapshot.buckets))

    def manifest(self, results: list[WrittenPart | None]) -> EpisodesManifest:
        """Describe the written episodes. Refuse parts that don't add up, so that they are never published."""
        parts = [part for part in results if part]
        counts = sum((part.counts for part in parts), Counter[str]())
        selection = self.ratings.selection
        names = self.observation_names
        expected = {
            "steps": selection.ratings,
            "users": selection.users,
            "obs_values": (selection.ratings + counts["episodes"]) * len(names),
            "steps_backwards": 0,
        }
        for name, count in expected.items():
            if counts[name] != count:
                raise StoreError(
                    f"The joins gave {counts[name]:,} {name}, not {count:,}. Nothing was published."
                )
        return EpisodesManifest(
            version=self.version,
            files=tuple(part.file for part in parts),
            uses=self.encoder_versions,
            episodes=counts["episodes"],
            users=counts["users"],
            movies=selection.movies,
            steps=counts["steps"],
            observation_names=names,
            dropped=selection.dropped,
            rewards_out_of_range=counts["rewards_out_of_range"],
            episode_lengths=_histogram([part.lengths for part in parts]),
            allows_repeats=self.allows_repeats,
            has_propensities=self.ratings.snapshot.raw.has_propensities,
            log_kind=self.log_kind,
            rewards=_histogram([part.rewards for part in parts]),
        )


def _histogram(tallies: list[Counter[Any]]) -> list[tuple[Any, int]]:
    return sorted(sum(tallies, Counter[Any]()).items())
