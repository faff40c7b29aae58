"""Movies as actions, and genres as multi-hot vectors."""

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
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class MovieEncoder(JsonArtifact):
    """
    >>> encoder = MovieEncoder(movie_ids=[50, 7], genres=["Drama"])
    >>> encoder.encode([7, 8]).tolist(), encoder.decode([1, 0]).tolist()
    ([2, 0], [50, -1])
    """

    movie_ids: list[Id]
    genres: list[str]

    @classmethod
    def fit(cls, movies: pa.Table, seen: FirstSeen, earlier: "MovieEncoder | None" = None) -> Self:
        order = np.lexsort((seen.texts.ranks(seen.ids) if seen.texts else seen.ids, seen.times))
        by_first_rating = to_numpy(id_column(seen.ids[order], seen.texts)).tolist()
        genres = sorted(movies["genres"].combine_chunks().flatten().unique().to_pylist())
        if earlier is None:
            return cls(by_first_rating, genres)
        ids = [*earlier.movie_ids, *by_first_rating]
        return cls(
            extended([], map(str, ids) if seen.texts or earlier.has_text_ids else ids),
            extended(earlier.genres, genres),
        )

    @property
    def vocabularies(self) -> dict[str, list[Any]]:
        return {"movie": self.movie_ids, "genre": self.genres}

    @property
    def has_text_ids(self) -> bool:
        return any(isinstance(each, str) for each in self.movie_ids[:1])

    @cached_property
    def _id_of_action(self) -> Array:
        if self.has_text_ids:
            return np.array(["", *self.movie_ids], object)
        return np.array([-1, *self.movie_ids], np.int64)

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        """The movies' sorted keys, and their actions."""
        keys = id_keys(self._id_of_action)
        return np.sort(keys), np.argsort(keys)

    def encode(self, movie_ids: ArrayLike) -> Array:
        """The text `"50"` and the number 50 are one id."""
        wanted = id_keys(movie_ids)
        positions, known = find_sorted(self._by_key[0], wanted)
        return np.where(known, self._by_key[1][positions], 0).astype(np.int32)

    def decode(self, actions: ArrayLike) -> Array:
        """Action 0 gives -1, or among text ids the empty text. Neither is a movie's id."""
        return self._id_of_action.take(checked_codes(actions, len(self.movie_ids), "Action"))

    def catalogue_ids(self, movies: pa.Table) -> tuple[Array, pa.Array]:
        """The sorted keys and the ids of the movies that are listed in `movies`, or have an action."""
        listed = one_array(movies["movie_id"])
        if not self.has_text_ids:
            keys = np.union1d(id_keys(listed), self._id_of_action[1:])
            return keys, id_column(keys, None)
        numbered = strings(self._id_of_action[1:].tolist())
        found = IdTexts.of(pc.unique(pa.concat_arrays([listed.cast(pa.string()), numbered])))
        return found.keys, found.texts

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
        listed_ids = id_keys(movies["movie_id"])
        ids, shown = self.catalogue_ids(movies)
        listed = np.searchsorted(ids, listed_ids)
        vectors = np.zeros((len(self.genres), len(ids)), np.uint8)
        vectors[:, listed] = self.encode_genres(movies["genres"].combine_chunks()).T
        return table_of(
            movie_id=shown,
            action=self.encode(ids),
            listed=np.isin(ids, listed_ids),
            **{f"genre:{genre}": vector for genre, vector in zip(self.genres, vectors, strict=True)},
        )
