"""Fits the movie vectors of a snapshot, or finds the fit that its store holds."""

from collections.abc import Iterator

import numpy as np

from movielens_assets.common.arrays import Array, list_lengths, list_values, to_numpy
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.encoders.vectors import ASSET, MovieVectors
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.steps import number_users
from movielens_assets.store import version_of


def fit_movie_vectors(episodes: EpisodeReader) -> MovieVectors:
    """Fit a vector for each movie on a snapshot's episodes. Nothing is written to the store.

    Args:
        episodes: A snapshot, or a holdout. A holdout gets the fit of its snapshot.
    """
    snapshot = episodes.snapshot
    code_count = len(snapshot.encoders.movie_encoder.movie_ids) + 1
    return MovieVectors.fit(movie_vectors_version(snapshot), lambda: movie_sequences(snapshot), code_count)


def load_movie_vectors(episodes: EpisodeReader) -> MovieVectors:
    """Read the snapshot's movie vectors from the store or, if it has no sound copy, fit them in memory."""
    try:
        return MovieVectors.open(episodes.store, ASSET, movie_vectors_version(episodes))
    except DamagedFileError:
        return fit_movie_vectors(episodes)


def movie_vectors_version(episodes: EpisodeReader) -> str:
    """Return the version that the movie vectors of these episodes' snapshot have."""
    return version_of(ASSET, episodes.snapshot.version)


def movie_sequences(snapshot: EpisodeReader) -> Iterator[tuple[Array, Array]]:
    """Yield the code of each step's movie and the number of its user, a file at a time."""
    # In the candidate layout every action is 1, so the codes come from the movies' ids.
    actions_are_movies = snapshot.recipe.observation == "history"
    column = "actions" if actions_are_movies else "movie_ids"
    for table in snapshot.tables(["user_id", column]):
        codes = list_values(table[column])
        if not actions_are_movies:
            codes = snapshot.encoders.movie_encoder.encode(codes)
        user_of_episode = number_users(to_numpy(table["user_id"]))
        yield codes, np.repeat(user_of_episode, list_lengths(table[column]))
