"""The movie encoder, which turns movie ids into actions, and genres into multi-hot vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, one_array, strings, table_of, to_numpy
from movielens_assets.common.ids import Id, IdTexts, id_column, id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.encoders.vocabulary import checked_codes, extended
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class MovieEncoder(JsonArtifact):
    """Turns movie ids into actions and back, and genres into multi-hot vectors.

    Attributes:
        movie_ids: The movies in order of their first rating. The first is action 1, and action 0 stands for
            any other movie. The ids are all whole numbers, or all text.
        genres: The genres, in the order of a vector's components.

    Example:
        >>> encoder = MovieEncoder(movie_ids=[50, 7], genres=["Drama"])
        >>> encoder.encode([7, 8]).tolist(), encoder.decode([1, 0]).tolist()
        ([2, 0], [50, -1])
    """

    movie_ids: list[Id]
    genres: list[str]

    @classmethod
    def fit(cls, movies: pa.Table, seen: FirstSeen, earlier: "MovieEncoder | None" = None) -> Self:
        """Number the movies in order of their first rating, so that a later snapshot only appends.

        Args:
            movies: The movies table, which gives the genres.
            seen: The snapshot's movies, with the time of each one's first rating.
            earlier: An encoder whose codes are kept.
        """
        id_ranks = seen.texts.ranks(seen.ids) if seen.texts else seen.ids
        order = np.lexsort((id_ranks, seen.times))
        by_first_rating = to_numpy(id_column(seen.ids[order], seen.texts)).tolist()
        genres = sorted(movies["genres"].combine_chunks().flatten().unique().to_pylist())
        if earlier is None:
            return cls(by_first_rating, genres)
        ids = [*earlier.movie_ids, *by_first_rating]
        if seen.texts or earlier.has_text_ids:
            ids = [str(movie_id) for movie_id in ids]
        return cls(list(dict.fromkeys(ids)), extended(earlier.genres, genres))

    @property
    def vocabularies(self) -> dict[str, list[Any]]:
        """Return the lists of values that have codes, by name."""
        return {"movie": self.movie_ids, "genre": self.genres}

    @property
    def has_text_ids(self) -> bool:
        """Tell whether the ids are text, and not whole numbers."""
        return bool(self.movie_ids) and isinstance(self.movie_ids[0], str)

    @cached_property
    def _id_of_action(self) -> Array:
        if self.has_text_ids:
            return np.array(["", *self.movie_ids], object)
        return np.array([-1, *self.movie_ids], np.int64)

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        """Return the movies' sorted keys, and the action of each."""
        keys = id_keys(self._id_of_action)
        return np.sort(keys), np.argsort(keys)

    def encode(self, movie_ids: ArrayLike) -> Array:
        """Return the action of each movie, or 0 for a movie that has none.

        Args:
            movie_ids: The movies' ids. The text `"50"` and the number 50 are one id.
        """
        keys, actions = self._by_key
        positions, is_known = find_sorted(keys, id_keys(movie_ids))
        return np.where(is_known, actions[positions], 0).astype(np.int32)

    def decode(self, actions: ArrayLike) -> Array:
        """Return the movie id of each action.

        Args:
            actions: The actions. Action 0 gives -1, or the empty text if ids are text. Neither is an id.
        """
        return self._id_of_action.take(checked_codes(actions, len(self.movie_ids), "Action"))

    def catalogue_ids(self, movies: pa.Table) -> tuple[Array, pa.Array]:
        """Return the sorted keys, and the ids, of all movies that are in the table or have an action."""
        listed = one_array(movies["movie_id"])
        if not self.has_text_ids:
            keys = np.union1d(id_keys(listed), self._id_of_action[1:])
            return keys, id_column(keys, None)
        numbered = strings(self._id_of_action[1:].tolist())
        found = IdTexts.of(pc.unique(pa.concat_arrays([listed.cast(pa.string()), numbered])))
        return found.keys, found.texts

    def encode_genres(self, genres: pa.Array) -> Array:
        """Return a multi-hot uint8 row for each movie.

        Args:
            genres: A list of labels for each movie. An unknown label sets nothing.
        """
        labels = genres.flatten().dictionary_encode()
        column_of = {genre: column for column, genre in enumerate(self.genres)}
        columns = np.array([column_of.get(label, -1) for label in labels.dictionary.to_pylist()], np.intp)
        # Unknown labels go to a spare last column, which is then cut off.
        vectors = np.zeros((len(genres), len(self.genres) + 1), np.uint8)
        rows = np.repeat(np.arange(len(genres)), to_numpy(genres.value_lengths()))
        vectors[rows, columns[to_numpy(labels.indices)]] = 1
        return vectors[:, :-1]

    def decode_genres(self, vector: ArrayLike) -> list[str]:
        """List the genres that are set in one vector.

        Args:
            vector: A number for each of `genres`.
        """
        return [genre for genre, value in zip(self.genres, np.asarray(vector), strict=True) if value]

    def transform(self, movies: pa.Table) -> pa.Table:
        """Encode every movie that is in the movies table or has an action.

        The columns are `movie_id`, `action`, `listed` (whether the table has it), and one for each genre.
        """
        listed_keys = id_keys(movies["movie_id"])
        keys, ids = self.catalogue_ids(movies)
        listed = np.searchsorted(keys, listed_keys)
        vectors = np.zeros((len(self.genres), len(keys)), np.uint8)
        vectors[:, listed] = self.encode_genres(movies["genres"].combine_chunks()).T
        return table_of(
            movie_id=ids,
            action=self.encode(keys),
            listed=np.isin(keys, listed_keys),
            **{f"genre:{genre}": vector for genre, vector in zip(self.genres, vectors, strict=True)},
        )
