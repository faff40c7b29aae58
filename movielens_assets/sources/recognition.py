"""Tells an edition from its content, whatever its folder is called."""

from contextlib import suppress
from itertools import islice

import numpy as np

from movielens_assets.common.errors import SourceError
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits
from movielens_assets.sources.editions import EDITIONS
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.movies import count_movies
from movielens_assets.sources.ratings import RatingsFile


def recognise(ratings: SourceFile, movies: SourceFile | None) -> str:
    """An edition's title, if the catalogue has its size and the first ratings fall in its years."""
    # A file that can't be read is reported by whoever reads it for its data.
    with suppress(SourceError):
        size = count_movies(movies) if movies else 0
        for edition in EDITIONS.values():
            if edition.movies == size:
                parsers = RatingsFile(ratings, LogSchema()).parsers(limits.LINE_BYTES)
                seconds = [part.timestamp for parse, _ in islice(parsers, 1) for part in parse()]
                months = (
                    np.concatenate(seconds or [np.zeros(1, int)])
                    .astype("datetime64[s]")
                    .astype("datetime64[M]")
                )
                first, last = np.datetime64(edition.first_month), np.datetime64(edition.last_month)
                if np.all((first <= months) & (months <= last)):
                    return edition.title
    return "own log"
