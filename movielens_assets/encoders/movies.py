"""Movies as actions, and genres as multi-hot vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from movielens_assets.arrays import Array, table_of, to_numpy
from movielens_assets.encoders.vocabulary import checked_codes, extended
from movielens_assets.ratings.ordering import find_sorted
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class MovieEncoder(JsonArtifact):
    """
    >>> encoder = MovieEncoder(movie_ids=[50, 7], genres=["Drama"])
    >>> encoder.encode([7, 8]).tolist(), encoder.decode([1, 0]).tolist()
    ([2, 0], [50, -1])
    """

    movie_ids: list[int]
    genres: list[str]

    @classmethod
    def fit(cls, movies: pa.Table, seen: FirstSeen, earlier: "MovieEncoder | None" = None) -> Self:
        by_first_rating = seen.ids[np.argsort(seen.times, kind="stable")].tolist()
        genres = sorted(movies["genres"].combine_chunks().flatten().unique().to_pylist())
        if earlier is None:
            return cls(by_first_rating, genres)
        return cls(extended(earlier.movie_ids, by_first_rating), extended(earlier.genres, genres))

    @property
    def vocabularies(self) -> dict[str, list[Any]]:
        return {"movie": self.movie_ids, "genre": self.genres}

    @cached_property
    def _id_of_action(self) -> Array:
        return np.array([-1, *self.movie_ids], np.int64)

    @cached_property
    def _actions_by_id(self) -> Array:
        return np.argsort(self._id_of_action)

    def encode(self, movie_ids: ArrayLike) -> Array:
        wanted = np.asarray(movie_ids, np.int64)
        positions, known = find_sorted(self._id_of_action[self._actions_by_id], wanted)
        return np.where(known, self._actions_by_id[positions], 0).astype(np.int32)

    def decode(self, actions: ArrayLike) -> Array:
        """Action 0 gives -1, which is no movie's id."""
        return self._id_of_action.take(checked_codes(actions, len(self.movie_ids), "Action"))

    def encode_genres(self, genres: pa.Array) -> Array:
        """A uint8 row for each list of labels. An unknown label sets nothing."""
        labels = genres.flatten().dictionary_encode()
        column_of = {genre: column for column, genre in enumerate(self.genres)}
        columns = np.array([column_of.get(label, -1) for label in labels.dictionary.to_pylist()], np.intp)
        vectors = np.zeros((len(genres), len(self.genres) + 1), np.uint8)
        rows = np.repeat(np.arange(len(genres)), to_numpy(genres.value_lengths()))
        vectors[rows, columns[to_numpy(labels.indices)]] = 1
        return vectors[:, :-1]

    def decode_genres(self, vector: ArrayLike) -> list[str]:
        return [genre for genre, value in zip(self.genres, np.asarray(vector), strict=True) if value]

    def transform(self, movies: pa.Table) -> pa.Table:
        """`movie_id`, `action`, `listed` and the genre columns, of each listed or numbered movie."""
        listed_ids = to_numpy(movies["movie_id"])
        ids = np.union1d(listed_ids, self._id_of_action[1:])
        listed = np.searchsorted(ids, listed_ids)
        vectors = np.zeros((len(self.genres), len(ids)), np.uint8)
        vectors[:, listed] = self.encode_genres(movies["genres"].combine_chunks()).T
        return table_of(
            movie_id=ids,
            action=self.encode(ids),
            listed=np.isin(ids, listed_ids),
            **{f"genre:{genre}": vector for genre, vector in zip(self.genres, vectors, strict=True)},
        )
