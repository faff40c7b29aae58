"""Reads the movies file."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import one_array, strings, table_of, to_arrow, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits, numbers
from movielens_assets.sources.columns import MOVIE_ID, Kind, header_key
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.genres import FLAGS, genre_lists, genre_text, or_empty
from movielens_assets.sources.labels import categories, label_text
from movielens_assets.sources.tables import id_values, one_row_per_id, read_table
from movielens_assets.tabular.delimited import Columns

_NAMES = {
    "movie_id": (*MOVIE_ID[:-4], "id", *MOVIE_ID[-4:]),
    "title": ("title", "movietitle", "name", "moviename", "productname", "itemname", "movie", "film"),
    "genres": ("genres", "genre", "moviegenres", "moviegenre", "categories", "category", "class"),
}
_ML_100K = ("movie_id", "title", "release_date", "video_release_date", "imdb_url", *FLAGS)
_KIND = Kind(
    _NAMES,
    required=("movie_id",),
    unnamed={3: tuple(_NAMES), len(_ML_100K): _ML_100K},
    others_unless="genres",
)


def read_movies(source: SourceFiles, schema: LogSchema) -> pa.Table | None:
    """`movie_id` in order, `title`, and `genres` as a list. `movie_columns` add `name=value` to it."""
    file = source.movies
    if file is None:
        if schema.movie_columns:
            raise SourceError(
                "movie_columns names columns of a movies file, and the source has no such file."
            )
        return None
    names = _NAMES | {"movie_id": (header_key(schema.given("movie_id") or "movieid"), *_NAMES["movie_id"])}
    kind = replace(_KIND, names=names).with_columns(schema.movie_columns)
    further = [name for name in kind.names if name not in _NAMES]

    def convert(columns: Columns) -> pa.Table:
        ids = id_values(columns, "movie_id", schema)
        titles = or_empty(numbers.as_text(columns.get("title", pa.nulls(len(ids), pa.string()))))
        labels = {name: label_text(columns[name]) for name in further}
        return table_of(movie_id=ids, title=titles, genres=genre_text(columns, len(ids)), **labels)

    table = read_table(file, kind, schema, convert)
    genres = genre_lists(file, one_array(table["genres"]))
    for name in further:
        genres = _with_labels(file, genres, name, categories(file, one_array(table[name]), name))
    return one_row_per_id(file, table.select([0, 1]).append_column("genres", genres))


def count_movies(file: SourceFile) -> int:
    return len(read_table(file, _KIND, LogSchema(), lambda columns: table_of(id=columns["movie_id"])))


def _with_labels(file: SourceFile, genres: pa.Array, name: str, values: pa.Array) -> pa.Array:
    if len(values.drop_null().unique()) > limits.GENRES:
        raise SourceError(f"{file} has more than the limit of {limits.GENRES} different values of {name}.")
    labels = pc.binary_join_element_wise(strings([name])[0], values.drop_null(), strings(["="])[0])
    counts, added = to_numpy(genres.value_lengths()), to_numpy(values.is_valid())
    rows = np.concatenate([np.repeat(np.arange(len(counts)), counts), np.flatnonzero(added)])
    merged = pa.concat_arrays([genres.flatten(), labels]).take(to_arrow(np.argsort(rows, kind="stable")))
    return pa.ListArray.from_arrays(
        to_arrow(np.append(0, np.cumsum(counts + added)).astype(np.int32)), merged
    )
