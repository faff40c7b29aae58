"""The features of each step: its user's and its movie's as of its time, and its context."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, list_lengths, list_values
from movielens_assets.encoders.feature_table import FeatureTable, coded_ids
from movielens_assets.encoders.features import Feature
from movielens_assets.episodes.schema import CONTEXT_PREFIX
from movielens_assets.episodes.times import state_times, step_times
from movielens_assets.ratings.bucket import Coded

# `unknown_steps` names what it counts by these prefixes, and a feature's or a table's name.
UNKNOWN_VALUE = "unknown:"
NO_ROW_YET = "no_row_yet:"


@dataclass(frozen=True)
class StepFeatures:
    """Holds the features of some steps, without a copy of the users' and the movies' values for each step.

    Attributes:
        users: The encoded users.
        user_rows: Each step's row of `users`, as of the time of its state.
        movies: The encoded movies.
        movie_rows: Each step's row of `movies`, as of the step's own time.
        context: Each step's float32 code or number, for each feature of the events.
    """

    users: FeatureTable
    user_rows: Coded
    movies: FeatureTable
    movie_rows: Coded
    context: dict[Feature, Coded | Array]

    @classmethod
    def of_stored(
        cls, episodes: pa.Table, users: FeatureTable, movies: FeatureTable, context: list[Feature]
    ) -> Self:
        """Look up the features of stored episodes. The table needs no `obs`, and must have a row."""
        user_ids = coded_ids(episodes["user_id"])
        user_of_step = np.repeat(user_ids.index, list_lengths(episodes["timestamps"]))
        times = state_times(episodes) if users.is_dated else None
        return cls(
            users=users,
            user_rows=users.coded_rows(Coded(user_ids.values, user_of_step), times),
            movies=movies,
            movie_rows=movie_rows_of_stored(episodes, movies),
            context={feature: list_values(episodes[CONTEXT_PREFIX + feature.name]) for feature in context},
        )

    @property
    def features(self) -> list[Feature]:
        """List the features in the order of an observation."""
        return [*self.users.features, *self.movies.features, *self.context]

    def values(self, feature: Feature) -> Coded | Array:
        """Return each step's value of a feature. For a movie's feature, that is the step's own movie's."""
        if feature.table == "events":
            return self.context[feature]
        table, rows = self._table_and_rows(feature.table)
        return Coded(table.values(feature.name)[rows.values], rows.index)

    def unknown_steps(self) -> dict[str, Array]:
        """Find the steps that lack each feature, and those that come before a dated table's first row.

        Returns:
            The positions of the steps, under `UNKNOWN_VALUE` and a feature's name, or under `NO_ROW_YET` and
            a table's name.
        """
        found = {}
        for feature in self.features:
            values = self.values(feature)
            if isinstance(values, Coded):
                steps = _steps_with(_is_unknown(feature, values.values), values.index)
            else:
                steps = np.flatnonzero(_is_unknown(feature, values))
            found[UNKNOWN_VALUE + feature.name] = steps
        for name in ("users", "movies"):
            table, rows = self._table_and_rows(name)
            if table.is_dated:
                found[NO_ROW_YET + name] = _steps_with(rows.values == 0, rows.index)
        return found

    def _table_and_rows(self, name: str) -> tuple[FeatureTable, Coded]:
        return (self.users, self.user_rows) if name == "users" else (self.movies, self.movie_rows)


def movie_rows_of_stored(episodes: pa.Table, movies: FeatureTable) -> Coded:
    """Find the row of each stored step's movie, as of the step's own time."""
    movie_ids = coded_ids(pc.list_flatten(episodes["movie_ids"]))
    return movies.coded_rows(movie_ids, step_times(episodes) if movies.is_dated else None)


def _is_unknown(feature: Feature, values: Array) -> Array:
    if feature.kind == "labels":
        return np.asarray(~values.any(axis=1))
    return np.asarray(np.isnan(values) if feature.kind == "number" else values == 0)


def _steps_with(is_wanted: Array, index: Array) -> Array:
    """Find the steps of a dictionary-encoded column whose value is wanted."""
    return np.flatnonzero(is_wanted.take(index)) if is_wanted.any() else np.zeros(0, np.intp)
