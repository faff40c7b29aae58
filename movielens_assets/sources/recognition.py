"""Tells an edition from its content, whatever its folder is called."""

from contextlib import suppress

import numpy as np

from movielens_assets.common.errors import SourceError
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits
from movielens_assets.sources.editions import EDITIONS, Edition
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.movies import count_movies
from movielens_assets.sources.ratings import RatingsFile

_LARGEST_CATALOGUE = 16 * limits.MIB  # about four times that of the largest edition


def recognise(ratings: SourceFile, movies: SourceFile | None) -> str:
    """Return an edition's title, if the catalogue has its size and the first ratings fall in its years."""
    if movies and movies.size > _LARGEST_CATALOGUE:  # counting its rows would take a while
        return "own log"
    # A file that can't be read is reported by whoever reads it for its data.
    with suppress(SourceError):
        movie_count = count_movies(movies) if movies else 0
        for edition in EDITIONS.values():
            if edition.movies == movie_count and _starts_within(ratings, edition):
                return edition.title
    return "own log"


def _starts_within(file: SourceFile, edition: Edition) -> bool:
    first_block = next(RatingsFile(file, LogSchema()).parsers(limits.LINE_BYTES), None)
    if first_block is None:
        return False
    parse, _ = first_block
    seconds = [batch.ratings.timestamp for batch in parse() if batch.ratings]
    if not seconds:
        return False
    months = np.concatenate(seconds).astype("datetime64[s]").astype("datetime64[M]")
    starts_in_time = months.min() >= np.datetime64(edition.first_month)
    return bool(starts_in_time and months.max() <= np.datetime64(edition.last_month))
