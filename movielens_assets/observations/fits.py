"""A snapshot's fits, gathered to turn steps into states."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, list_lengths, list_values, matrix_of, to_numpy
from movielens_assets.common.errors import DamagedFileError, MovieLensError, StoreError
from movielens_assets.common.ids import id_keys
from movielens_assets.encoders import vectors
from movielens_assets.encoders.vectors import MovieVectors
from movielens_assets.encoders.vocabulary import checked_codes
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.history import History
from movielens_assets.store import version_of

if TYPE_CHECKING:
    from movielens_assets.observations.layout import Layout
    from movielens_assets.observations.preprocessor import ObservationPreprocessor


class SnapshotFits:
    """What all states of a snapshot, or of its holdout, share: which actions exist, and how to encode."""

    def __init__(self, episodes: EpisodeReader) -> None:
        self.episodes, self.snapshot = episodes, episodes.snapshot
        self.encoders, recipe = episodes.encoders, episodes.recipe
        self.hides_same_time = recipe.same_time == "hidden"
        self.repeats = episodes.allows_repeats  # whether a movie that the user has seen may be recommended
        self.chooses_movies = recipe.observation == "history"
        self.action_count = len(self.encoders.movie_encoder.movie_ids) + 1 if self.chooses_movies else 2
        self.profile_names = list(self.encoders.user_encoder.vocabularies)

        users = self.encoders.user_encoder.transform(episodes.listed_users)
        movies = self.encoders.movie_encoder.transform(episodes.listed_movies)
        self._user_keys, self._movie_keys = id_keys(users["user_id"]), id_keys(movies["movie_id"])
        # Row 0 of both is for what no file lists.
        self._profiles = np.pad(matrix_of(users, 1, np.int32), [(1, 0), (0, 0)])
        self.genres = np.pad(matrix_of(movies, 3, np.uint8), [(1, 0), (0, 0)])
        self._movie_of_action = np.zeros(len(self.encoders.movie_encoder.movie_ids) + 1, np.int32)
        self._movie_of_action[to_numpy(movies["action"])] = np.arange(1, len(movies) + 1)
        self._movie_of_action[0] = 0

    @cached_property
    def offered(self) -> Array:
        """Which actions any user may be offered: not code 0, nor a movie that the minimum counts removed."""
        offered = np.full(self.action_count, self.snapshot.movie_count == self.action_count - 1)
        if not offered.any():
            for actions, _ in self._sequences():
                offered[actions] = True
        offered[0] = False
        return offered

    @cached_property
    def withheld(self) -> Array:
        """The actions that aren't `offered`."""
        return np.flatnonzero(~self.offered)

    @cached_property
    def layout(self) -> "Layout":
        from movielens_assets.observations.layout import Layout

        return Layout.of(self.snapshot)

    @cached_property
    def movie_vectors(self) -> MovieVectors:
        """Fitted at the first request, and kept where the store can be written."""
        store, version = self.snapshot.store, version_of(vectors.ASSET, self.snapshot.version)
        with suppress(DamagedFileError):
            return MovieVectors.open(store, vectors.ASSET, version)
        fit = MovieVectors.fit(version, self._sequences, len(self._movie_of_action))
        with suppress(StoreError):
            fit.save(store, vectors.ASSET)
        return fit

    @cached_property
    def preprocessor(self) -> "ObservationPreprocessor":
        return self.preprocessor_of(self.layout)

    def preprocessor_of(self, layout: "Layout") -> "ObservationPreprocessor":
        """Flattens the layout's observations for a plain network, with movie vectors in place of codes."""
        from movielens_assets.observations.preprocessor import ObservationPreprocessor

        tables = {"recent_actions": self.movie_vectors.components} if self.chooses_movies else {}
        return ObservationPreprocessor(layout.observation_space, vectors=tables)

    def _sequences(self) -> Iterator[tuple[Array, Array]]:
        """The snapshot's movies as codes, and each one's user."""
        column = "actions" if self.chooses_movies else "movie_ids"
        for table in self.snapshot.tables(["user_id", column]):
            values, users = list_values(table[column]), number_users(to_numpy(table["user_id"]))
            codes = values if self.chooses_movies else self.encoders.movie_encoder.encode(values)
            yield codes, np.repeat(users, list_lengths(table[column]))

    def history(self, actions: ArrayLike, ratings: ArrayLike, new_visit: Array, tied: Array) -> History:
        """Steps that no log holds."""
        codes = checked_codes(actions, self.action_count - 1, "Action").astype(np.int32)
        stars = np.asarray(ratings, np.float32)
        if not codes.shape == stars.shape == new_visit.shape:
            raise MovieLensError(
                f"Expected {len(new_visit):,} actions and ratings, not {codes.shape} and {stars.shape}."
            )
        rewards = self.encoders.rating_scaler.encode(stars)
        return History(codes, rewards, stars, self._movie_of_action[codes], new_visit, tied)


def number_users(user_ids: Array) -> Array:
    """Each episode's user, counted from 0."""
    return np.cumsum(np.append(False, user_ids[1:] != user_ids[:-1]), dtype=np.int32)
