"""Plans the joins that give a snapshot's episodes. Making a plan reads no rating and starts no Ray."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import to_numpy
from movielens_assets.common.errors import RecipeError, SourceError, StoreError
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import group_starts
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import ContextEncoder, Feature, FeatureTable
from movielens_assets.encoders.dated import is_dated, rows_of
from movielens_assets.encoders.feature_table import features_in
from movielens_assets.encoders.features import observation_names
from movielens_assets.episodes.inputs import ScaledRatings
from movielens_assets.episodes.join import JoinTables
from movielens_assets.episodes.log_kind import fit_log_kind, refuse_other_kind
from movielens_assets.episodes.part import JoinContext, WrittenPart
from movielens_assets.episodes.records import ASSET, EpisodesManifest, LogKind
from movielens_assets.episodes.step_features import NO_ROW_YET, UNKNOWN_VALUE
from movielens_assets.ratings.raw import BucketPlace
from movielens_assets.store import TableArtifact, table_digest, version_of

# If a larger share of the steps repeat a movie, users return to movies on purpose, so policies may too.
_SHARE_OF_REPEATS = 0.01


@dataclass(frozen=True)
class EpisodePlan:
    """Holds the inputs of the joins, and knows the version that they will give.

    Attributes:
        users: The encoded users.
        movies: The encoded movies.
        context: The encoder of the context.
        ratings: The snapshot's ratings that become steps.
        recipe: The recipe.
    """

    users: TableArtifact
    movies: TableArtifact
    context: ContextEncoder
    ratings: ScaledRatings
    recipe: Recipe

    @cached_property
    def _named(self) -> tuple[pa.Table, pa.Table]:
        """Return the rows of the users and movies that have ratings. Only they count for the version."""
        snapshot = self.ratings.snapshot
        return rows_of(self.users.table, snapshot.users.ids), rows_of(self.movies.table, snapshot.movies.ids)

    @property
    def encoder_versions(self) -> dict[str, str]:
        """Return the version of each encoder by its asset's name. An empty context encoder is left out."""
        versions = {
            "user_encoder": self.users.uses["user_encoder"],
            "movie_encoder": self.movies.uses["movie_encoder"],
            "rating_scaler": self.ratings.scaler.version,
        }
        if self.context.features:
            versions["context_encoder"] = self.context.version
        return versions

    @property
    def allows_repeats(self) -> bool:
        """Tell whether a policy may offer a movie that the user has seen."""
        snapshot = self.ratings.snapshot
        if self.recipe.repeats == "fitted":
            steps = self.ratings.selection.ratings if self.ratings.credit else snapshot.count
            return snapshot.repeats > _SHARE_OF_REPEATS * steps
        return self.recipe.repeats == "allow"

    @property
    def log_kind(self) -> LogKind:
        """Tell whether the steps are choices or offers."""
        return fit_log_kind(self.ratings.snapshot.raw, self.recipe)

    @cached_property
    def version(self) -> str:
        """Return a hash of everything that the episodes depend on."""
        tables = [table_digest(table) for table in self._named]
        # Repeats and the kind of log change no file. They are hashed because they change the policies and
        # scores whose own versions are derived from this one.
        keys = self.recipe.episode_keys() | {"repeats": self.allows_repeats}
        if self.log_kind == "offers":
            keys["log_kind"] = "offers"
        return version_of(ASSET, self.ratings.version, tables, self.encoder_versions, keys)

    @property
    def features(self) -> list[Feature]:
        """List the features in the order of a stored observation."""
        return [*features_in(self.users.table), *features_in(self.movies.table), *self.context.features]

    @property
    def observation_names(self) -> list[str]:
        """Name each column of a stored observation."""
        return observation_names(self.features)

    @property
    def end_time(self) -> int:
        """Return the nanosecond before which the steps lie, and at which the holdout starts."""
        return self.ratings.end_time

    def count_unlisted(self) -> tuple[int, int]:
        """Count the rated users that the users table lacks, and the rated movies that the movies table lacks.

        The count is 0 if the source has no such table.
        """
        if self.recipe.unknown_ids == "error":  # the fits have refused any
            return 0, 0
        snapshot = self.ratings.snapshot
        listed = self.users.table, self.movies.table.filter(self.movies.table["listed"])
        users, movies = (
            int(np.isin(seen.ids, id_keys(table.column(0)), invert=True).sum()) if len(table) else 0
            for seen, table in zip((snapshot.users, snapshot.movies), listed, strict=True)
        )
        return users, movies

    def check(self) -> None:
        """Refuse a plan whose episodes would be wrong in a way that shows before any join."""
        tables_by_name: dict[str, str] = {}
        for feature in self.features:
            other_table = tables_by_name.setdefault(feature.name, feature.table)
            if other_table != feature.table:
                raise RecipeError(
                    f"The {other_table} and the {feature.table} both have a feature called {feature.name!r}. "
                    "Rename one of the two columns, or leave it out."
                )
        refuse_other_kind(self.ratings.snapshot.raw.store, self.log_kind, self.recipe)

    def join_tables(self) -> JoinTables:
        """Gather what every bucket is joined with."""
        users, movies = self._named
        movie_ids = id_keys(movies["movie_id"])
        firsts = group_starts(movie_ids)
        actions = to_numpy(movies["action"])[firsts]
        return JoinTables(
            users=FeatureTable.of(users),
            movies=FeatureTable.of(movies),
            movie_ids=movie_ids[firsts][actions > 0],
            actions=actions[actions > 0],
            context_encoder=self.context,
            scaler=self.ratings.scaler,
            has_requests=self.ratings.snapshot.has_requests,
            credit=self.ratings.credit,
        )

    def tasks(self) -> tuple[JoinContext, list[tuple[int, BucketPlace]]]:
        """Return what `write_part` takes: the context that all tasks share, and an item for each bucket."""
        snapshot = self.ratings.snapshot
        context = JoinContext(
            store=snapshot.raw.store,
            version=self.version,
            raw_version=snapshot.raw.version,
            end=snapshot.end,
            dropped_users=self.ratings.selection.dropped_users,
            dropped_movies=self.ratings.selection.dropped_movies,
            tables=self.join_tables(),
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
        tables = {"users": self.users.table, "movies": self.movies.table}
        before_first_row = {name: counts[NO_ROW_YET + name] for name in tables if is_dated(tables[name])}
        _refuse_late_tables(before_first_row, counts["steps"])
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
            has_requests=self.ratings.snapshot.has_requests,
            credit=selection.credit,
            end_time=self.end_time,
            features=tuple(self.features),
            unknown_steps={feature.name: counts[UNKNOWN_VALUE + feature.name] for feature in self.features},
            steps_before_first_row=before_first_row,
            rewards=_histogram([part.rewards for part in parts]),
        )


def _refuse_late_tables(steps_before_first_row: dict[str, int], steps: int) -> None:
    """Refuse a dated table if over half of the steps come before their id's first row in it."""
    for table, count in steps_before_first_row.items():
        if 2 * count > steps:
            raise SourceError(
                f"{count:,} of the {steps:,} steps come before their id's first row in the {table} table, so "
                "their features would be unknown. Its dates may say when the rows were loaded, and not since "
                "when they hold. Nothing was published.",
                set_keys("Name the right column", "columns.valid_from=NAME"),
                set_keys(
                    "Or read a table that has one row for each id as undated", "columns.valid_from=none"
                ),
            )


def _histogram(tallies: list[Counter[Any]]) -> list[tuple[Any, int]]:
    return sorted(sum(tallies, Counter[Any]()).items())
