"""Reads the movies file."""

import pyarrow as pa

from movielens_assets.arrays import Array, one_array, table_of
from movielens_assets.sources import numbers
from movielens_assets.sources.columns import MOVIE_ID, Kind
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.genres import FLAGS, genre_lists, genre_text, or_empty
from movielens_assets.sources.tables import one_row_per_id, read_table
from movielens_assets.tabular.delimited import Columns

_NAMES = {
    "movie_id": (*MOVIE_ID[:5], "id", *MOVIE_ID[5:]),
    "title": ("title", "movietitle", "name", "moviename", "movie", "film"),
    "genres": ("genres", "genre", "moviegenres", "moviegenre", "categories", "category", "class"),
}
_ML_100K = ("movie_id", "title", "release_date", "video_release_date", "imdb_url", *FLAGS)
_KIND = Kind(
    _NAMES,
    required=("movie_id",),
    unnamed={3: tuple(_NAMES), len(_ML_100K): _ML_100K},
    others_unless="genres",
)


def read_movies(source: SourceFiles) -> pa.Table | None:
    """`movie_id` in order, `title`, and `genres` as a list."""
    if source.movies is None:
        return None
    table = read_table(source.movies, _KIND, _convert)
    genres = genre_lists(source.movies, one_array(table["genres"]))
    return one_row_per_id(source.movies, table.set_column(2, "genres", genres))


def count_movies(file: SourceFile) -> int:
    return len(read_table(file, _KIND, lambda columns: table_of(movie_id=_ids(columns))))


def _ids(columns: Columns) -> Array:
    return numbers.ids(columns["movie_id"], "movie_id")


def _convert(columns: Columns) -> pa.Table:
    ids = _ids(columns)
    titles = columns.get("title", pa.nulls(len(ids), pa.string()))
    return table_of(
        movie_id=ids, title=or_empty(numbers.as_text(titles)), genres=genre_text(columns, len(ids))
    )
