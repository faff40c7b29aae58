"""Reads the movies table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import lists_of, one_array, strings, table_of, to_arrow, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.config.feature_columns import column_names, mark_as_number, number_names
from movielens_assets.config.log_schema import AVAILABLE, VALID_FROM, LogSchema
from movielens_assets.sources import limits
from movielens_assets.sources.attributes import AttributeKind, read_attributes, row_times
from movielens_assets.sources.columns import (
    MOVIE_ID_NAMES,
    OTHER,
    VAGUE_MOVIE_ID_NAMES,
    header_key,
)
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.genres import ML_100K_FLAGS, flag_columns, genre_lists, genre_text
from movielens_assets.sources.labels import categories, label_text
from movielens_assets.sources.tables import id_values, read_table, table_blocks, without_repeats
from movielens_assets.sources.values import as_text, or_empty
from movielens_assets.tabular.delimited import Columns

_NAMES = {
    "movie_id": (*MOVIE_ID_NAMES, "id", *VAGUE_MOVIE_ID_NAMES),
    "title": ("title", "movietitle", "name", "moviename", "productname", "itemname", "movie", "film"),
    "genres": ("genres", "genre", "moviegenres", "moviegenre", "categories", "category", "class"),
}
_ML_100K_HEADER = ("movie_id", "title", "release_date", "video_release_date", "imdb_url", *ML_100K_FLAGS)
_KIND = AttributeKind(
    _NAMES,
    required=("movie_id",),
    assumed_headers={3: tuple(_NAMES), len(_ML_100K_HEADER): _ML_100K_HEADER},
    others_unless="genres",
)


def read_movies(source: SourceFiles, schema: LogSchema) -> pa.Table | None:
    """Read the movies table, or return None if the source has none.

    The table has `movie_id`, `title`, and `genres` as a list. Each category in the recipe's `movie_columns`
    adds a label such as `brand=Acme` to that list. `read_attributes` describes the order and the rest.
    """
    file = source.movies
    if file is None:
        if schema.movie_columns:
            raise SourceError(
                "movie_columns names columns of a movies file, and the source has no such file."
            )
        return None
    kind = _kind(schema)
    numbers = number_names(schema.movie_columns)
    further = [name for name in kind.names if name not in (*_NAMES, *numbers)]

    def convert(columns: Columns) -> pa.Table:
        ids = id_values(columns, "movie_id", schema)
        titles = or_empty(as_text(columns.get("title", pa.nulls(len(ids), pa.string()))))
        labels = {OTHER + name: label_text(columns[name]) for name in further}
        return table_of(movie_id=ids, title=titles, genres=genre_text(columns, len(ids)), **labels)

    table = read_attributes(file, kind, schema, numbers, convert)
    times = row_times(table)
    genres = genre_lists(file, one_array(table["genres"]), times)
    for name in further:
        values = categories(file, one_array(table[OTHER + name]), "movie_columns", name, times)
        genres = _with_labels(file, genres, name, values)
    table = table.drop_columns([OTHER + name for name in further])
    return without_repeats(file, table.set_column(table.column_names.index("genres"), "genres", genres))


def ignored_movie_columns(file: SourceFile, schema: LogSchema) -> list[str]:
    """List the columns of the movies table that reading it doesn't use."""
    first = next(table_blocks(file, _kind(schema), schema), None)
    if first is None:
        return []
    named = [key for key in first.header.positions if not key.startswith(OTHER)]
    return first.header.names_except([*named, *flag_columns(first.opening)])


def count_movies(file: SourceFile) -> int:
    """Count the rows of a movies table, without validating them."""
    return len(
        read_table(file, _KIND, LogSchema(), lambda _, columns: table_of(id=as_text(columns["movie_id"])))
    )


def _kind(schema: LogSchema) -> AttributeKind:
    """Describe the table. Its id may also have the name that the recipe gives to the log's."""
    id_names = (header_key(schema.given("movie_id") or "movieid"), *_NAMES["movie_id"])
    roles = {role: schema.columns.get(role) for role in (AVAILABLE, VALID_FROM)}
    kind = replace(_KIND, names=_NAMES | {"movie_id": id_names}, roles=roles)
    return kind.with_columns(column_names(schema.movie_columns))


def _with_labels(file: SourceFile, genres: pa.Array, name: str, values: pa.Array) -> pa.Array:
    """Append `name=value` to the genres of each movie that has a value."""
    present = values.drop_null()
    if len(present.unique()) > limits.GENRES:
        raise SourceError(
            f"{file} has more than the limit of {limits.GENRES} different values of {name}.",
            mark_as_number("movie_columns", name),
        )
    labels = pc.binary_join_element_wise(strings([name])[0], present, strings(["="])[0])
    genre_counts = to_numpy(genres.value_lengths())
    has_value = to_numpy(values.is_valid())
    movies = np.concatenate([np.repeat(np.arange(len(genres)), genre_counts), np.flatnonzero(has_value)])
    by_movie = to_arrow(np.argsort(movies, kind="stable"))
    return lists_of(pa.concat_arrays([genres.flatten(), labels]).take(by_movie), genre_counts + has_value)
