"""The movie encoder, which turns movie ids into actions, and genres into multi-hot vectors."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, one_array, strings, table_of, to_arrow, to_numpy
from movielens_assets.common.ids import Id, IdTexts, id_column, id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.config.log_schema import AVAILABLE, VALID_FROM
from movielens_assets.encoders.columns import number_columns, numbers_of, without_empty_numbers
from movielens_assets.encoders.dated import is_dated
from movielens_assets.encoders.features import GENRE_PREFIX, Feature
from movielens_assets.encoders.vocabulary import checked_codes, extended, in_order_of_appearance
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class MovieEncoder(JsonArtifact):
    """Turns movie ids into actions and back, and genres into multi-hot vectors.

    Attributes:
        movie_ids: The movies in order of their first rating. The first is action 1, and action 0 stands for
            any other movie. The ids are all whole numbers, or all text.
        genres: The genres, in the order of a vector's components.
        numbers: The names of the columns that are numbers, and so are stored as they are.

    Example:
        >>> encoder = MovieEncoder(movie_ids=[50, 7], genres=["Drama"])
        >>> encoder.encode([7, 8]).tolist(), encoder.decode([1, 0]).tolist()
        ([2, 0], [50, -1])
    """

    movie_ids: list[Id]
    genres: list[str]
    numbers: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, movies: pa.Table, seen: FirstSeen, earlier: "MovieEncoder | None" = None) -> Self:
        """Number the movies in order of their first rating, so that a later snapshot only appends.

        Args:
            movies: The movies table, without any row that is dated after the snapshot. An undated table's
                genres are sorted, and a dated table's are in order of their first date.
            seen: The snapshot's movies, with the time of each one's first rating.
            earlier: An encoder whose codes are kept.
        """
        id_ranks = seen.texts.ranks(seen.ids) if seen.texts else seen.ids
        order = np.lexsort((id_ranks, seen.times))
        by_first_rating = to_numpy(id_column(seen.ids[order], seen.texts)).tolist()
        labels = movies["genres"].combine_chunks()
        if is_dated(movies):
            times = np.repeat(to_numpy(movies[VALID_FROM]), to_numpy(labels.value_lengths()))
            genres = in_order_of_appearance(labels.flatten(), times)
        else:
            genres = sorted(labels.flatten().unique().to_pylist())
        if earlier is None:
            return cls(by_first_rating, genres, number_columns(movies))
        ids = [*earlier.movie_ids, *by_first_rating]
        if seen.texts or earlier.has_text_ids:
            ids = [str(movie_id) for movie_id in ids]
        return cls(list(dict.fromkeys(ids)), extended(earlier.genres, genres), number_columns(movies))

    @property
    def features(self) -> list[Feature]:
        """List the genres, if there are any, and then the numbers. That is their order in an observation."""
        genres = [Feature.genres(self.genres)] if self.genres else []
        return genres + [Feature(name, "movies", "number") for name in self.numbers]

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

        The columns are `movie_id`, `action`, `listed` (whether the table has it), one for each genre, the
        numbers, and `available` and `valid_from` if the table has them.
        """
        keys, ids = self.catalogue_ids(movies)
        places = np.searchsorted(keys, id_keys(movies["movie_id"]))
        listed_rows = np.bincount(places, minlength=len(keys))
        # A movie has each of its rows in the table, or else one row in which everything is unknown.
        movie_of_row = np.repeat(np.arange(len(keys)), np.maximum(listed_rows, 1))
        is_listed = (listed_rows > 0)[movie_of_row]
        sources = np.full(len(movie_of_row), len(movies))
        sources[is_listed] = np.argsort(places, kind="stable")

        def spread(values: Array, unknown: float) -> Array:
            return np.append(values, np.array(unknown, values.dtype)).take(sources)

        vectors = self.encode_genres(movies["genres"].combine_chunks())
        columns = {GENRE_PREFIX + genre: spread(vectors[:, n], 0) for n, genre in enumerate(self.genres)}
        columns |= {name: spread(numbers_of(movies, name), np.nan) for name in self.numbers}
        for role, unknown in ((AVAILABLE, True), (VALID_FROM, 0)):
            if role in movies.column_names:
                columns[role] = spread(to_numpy(movies[role]), unknown)
        actions = self.encode(keys)[movie_of_row]
        return table_of(
            movie_id=ids.take(to_arrow(movie_of_row)), action=actions, listed=is_listed, **columns
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields to store."""
        return without_empty_numbers(super().to_dict())
