"""Gathers what all the states of a snapshot share: its encoders, its actions and its layout."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, matrix_of, one_array, to_numpy
from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.encoders.vectors import MovieVectors
from movielens_assets.encoders.vocabulary import checked_codes
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.history import History
from movielens_assets.observations.movie_vectors import (
    load_movie_vectors,
    movie_sequences,
    movie_vectors_version,
)

if TYPE_CHECKING:
    from movielens_assets.observations.layout import Layout
    from movielens_assets.observations.preprocessor import ObservationPreprocessor


class SnapshotFits:
    """Knows which actions a snapshot has, and how to encode its users and movies.

    A holdout shares the fits of its snapshot. `StateSpace` adds the methods that make states.

    Args:
        episodes: A snapshot's episodes, or its holdout.
        movie_vectors: The snapshot's movie vectors. By default they are loaded when they are first needed.

    Attributes:
        hides_same_time: Whether steps of the same time are hidden from each other's states.
        repeats: Whether a movie that the user has seen may be recommended again.
        chooses_movies: Whether an action is a movie. In the candidate layout it isn't.
        action_count: The number of actions, including action 0, which stands for an unknown movie.
        profile_names: The user fields, in the order of the columns of `Batch.profiles`.
        genres: A multi-hot row for each movie of the catalogue. Row 0 is for a movie outside it.
    """

    def __init__(self, episodes: EpisodeReader, movie_vectors: MovieVectors | None = None) -> None:
        if movie_vectors is not None and movie_vectors.version != movie_vectors_version(episodes):
            raise StoreError("movie_vectors was fitted on other episodes. Materialize it again.")
        self._given_vectors = movie_vectors
        self.episodes = episodes
        self.snapshot = episodes.snapshot
        self.encoders = episodes.encoders
        self.hides_same_time = episodes.recipe.same_time == "hidden"
        self.repeats = episodes.allows_repeats
        self.chooses_movies = episodes.recipe.observation == "history"
        code_count = len(self.encoders.movie_encoder.movie_ids) + 1
        self.action_count = code_count if self.chooses_movies else 2

        users = self.encoders.user_encoder.transform(episodes.listed_users)
        self.profile_names = list(self.encoders.user_encoder.vocabularies)
        self._user_keys = id_keys(users["user_id"])
        self._profiles = _with_row_for_unknown(matrix_of(users, 1, np.int32))

        movies = self.encoders.movie_encoder.transform(episodes.listed_movies)
        self.genres = _with_row_for_unknown(matrix_of(movies, 3, np.uint8))
        self._movie_keys = id_keys(movies["movie_id"])
        self._movie_of_action = np.zeros(code_count, np.int32)
        self._movie_of_action[to_numpy(movies["action"])] = np.arange(1, len(movies) + 1)
        self._movie_of_action[0] = 0

    @cached_property
    def offered(self) -> Array:
        """Tell for each action whether any user may be offered it.

        Action 0 is never offered, and neither is a movie that the minimum counts removed.
        """
        every_movie_has_steps = self.snapshot.movie_count == self.action_count - 1
        offered = np.full(self.action_count, every_movie_has_steps)
        if not every_movie_has_steps:
            for actions, _ in movie_sequences(self.snapshot):
                offered[actions] = True
        offered[0] = False
        return offered

    @cached_property
    def withheld(self) -> Array:
        """List the actions that aren't `offered`."""
        return np.flatnonzero(~self.offered)

    @cached_property
    def layout(self) -> "Layout":
        """Return the default layout of the structured observation."""
        from movielens_assets.observations.layout import Layout

        return Layout.of(self.snapshot)

    @cached_property
    def movie_vectors(self) -> MovieVectors:
        """Return the vectors that were given, or else the stored ones, or else a fit made in memory."""
        return self._given_vectors or load_movie_vectors(self.snapshot)

    @cached_property
    def preprocessor(self) -> "ObservationPreprocessor":
        """Return the preprocessor of the default layout."""
        return self.preprocessor_of(self.layout)

    def preprocessor_of(self, layout: "Layout") -> "ObservationPreprocessor":
        """Make the preprocessor that flattens a layout's observations, with movie vectors for codes."""
        from movielens_assets.observations.preprocessor import ObservationPreprocessor

        vectors = {"recent_actions": self.movie_vectors.components} if self.chooses_movies else {}
        return ObservationPreprocessor(layout.observation_space, vectors=vectors)

    def profiles_of(self, user_ids: pa.ChunkedArray) -> Array:
        """Return a row of codes for each user. A user whom the users file doesn't list gets zeros."""
        profiles: Array = self._profiles[_rows_among(self._user_keys, user_ids)]
        return profiles

    def movie_rows_of(self, movie_ids: pa.ChunkedArray) -> Array:
        """Return each movie's row of `genres`."""
        return _rows_among(self._movie_keys, movie_ids)

    def history(self, actions: ArrayLike, ratings: ArrayLike, new_visit: Array, tied: Array) -> History:
        """Encode steps that the log doesn't hold, such as simulated ones."""
        codes = checked_codes(actions, self.action_count - 1, "Action").astype(np.int32)
        values = np.asarray(ratings, np.float32)
        if not codes.shape == values.shape == new_visit.shape:
            raise MovieLensError(
                f"Expected {len(new_visit):,} actions and ratings, not {codes.shape} and {values.shape}."
            )
        return History(
            actions=codes,
            rewards=self.encoders.rating_scaler.encode(values),
            ratings=values,
            movies=self._movie_of_action[codes],
            new_visit=new_visit,
            tied=tied,
        )


def _with_row_for_unknown(matrix: Array) -> Array:
    """Put a row of zeros in front."""
    return np.pad(matrix, [(1, 0), (0, 0)])


def _rows_among(keys: Array, ids: pa.ChunkedArray) -> Array:
    """Find each id's position among the sorted keys, counted from 1. An id that isn't there gets 0."""
    coded = one_array(ids).dictionary_encode()
    positions, is_listed = find_sorted(keys, id_keys(coded.dictionary))
    row_of_distinct = np.where(is_listed, positions + 1, 0).astype(np.int32)
    return row_of_distinct.take(to_numpy(coded.indices))
