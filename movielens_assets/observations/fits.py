"""Gathers what all the states of a snapshot share: its encoders, its actions and its layout."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import MovieLensError, PolicyError, StoreError
from movielens_assets.common.text import quoted
from movielens_assets.encoders.features import TableName
from movielens_assets.encoders.vectors import MovieVectors
from movielens_assets.encoders.vocabulary import checked_codes
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.catalogue import NOW, Catalogue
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
        features: The features of the users, the movies and the events.
        profile_names: The users' features, in the order of the columns of `Batch.profiles`.
        context_names: The events' features, in the order of the columns of `Batch.context`.
        catalogue: The movies' features and availability, by action and time.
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

        self.features = episodes.features
        self.profile_names = [feature.name for feature in self.features if feature.table == "users"]
        self.context_names = [feature.name for feature in self.features if feature.table == "events"]
        self.catalogue = Catalogue(episodes.movie_features, self.encoders.movie_encoder.movie_ids)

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

    def profiles_at(self, user_rows: Array) -> Array:
        """Return the codes and the numbers in these rows of the users table."""
        users = self.episodes.user_features
        columns = [users.codes.take(user_rows, axis=0), users.numbers.take(user_rows, axis=0)]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def encode_values(self, table: TableName, values: Mapping[str, object]) -> Array:
        """Encode one profile or one context as a row of `Batch.profiles` or `Batch.context`.

        Args:
            table: `users` for a profile, or `events` for a context.
            values: A label or a number for each feature, by name. A feature that is left out, an empty value,
                and a label that the snapshot doesn't have all count as unknown.
        """
        encoder = self.encoders.of_table(table)
        encoded = {feature.name: feature.unknown for feature in encoder.features}
        for name, value in values.items():
            if name not in encoded:
                whole = "A profile" if table == "users" else "The context"
                raise PolicyError(
                    f"{whole} has {', '.join(encoded) or 'no fields'} here, and no {quoted(name)}."
                )
            if is_empty(value):
                continue
            if name in encoder.vocabularies:
                (encoded[name],) = encoder.encode(name, [str(value)])
            else:
                encoded[name] = _checked_number(name, value)
        return np.array(list(encoded.values()), np.float32)

    def history(
        self, actions: ArrayLike, ratings: ArrayLike, new_visit: Array, tied: Array, times: ArrayLike = NOW
    ) -> History:
        """Encode steps that the log doesn't hold, such as simulated ones. Their movies are as of `times`."""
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
            movies=self.catalogue.rows(codes, np.asarray(times)),
            new_visit=new_visit,
            tied=tied,
        )


def is_empty(value: object) -> bool:
    """Tell whether a value is None, an empty text, or one of the missing values of NumPy and pandas."""
    import pandas as pd

    return not str(value).strip() or pd.isna(np.asarray(value, object)).all().item()


def _checked_number(name: str, value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = np.inf
    if abs(number) > float(np.finfo(np.float32).max):
        raise PolicyError(f"{name} must be a finite number, not {quoted(str(value))}.")
    return number
