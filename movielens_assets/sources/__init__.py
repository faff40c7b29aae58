"""Finds, downloads and reads rating logs, with their users and movies.

A row takes this way from a file to `Ratings`:

1. `source.py` opens a location, and `discovery.py` decides which of its files are the log.
2. `log.py` reads those files in pieces, each through a `RatingsFile` of `ratings.py`.
3. `text_blocks.py`, `parquet.py` or `json_lines.py` cuts it into blocks. `roles.py` finds its columns.
4. `conversion.py` validates each block's values, in the same way for every format.

A table in memory comes in through `given.py`, and `streams.py` makes it stand in for a file.
"""

from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources.demo import write_demo
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.locations import known_first_month, source_location, source_name
from movielens_assets.sources.log import FileColumns, PieceRead, RatingLog, read_piece, read_ratings
from movielens_assets.sources.movies import ignored_movie_columns, read_movies
from movielens_assets.sources.pieces import Piece
from movielens_assets.sources.rating_arrays import CONTEXT, Ratings
from movielens_assets.sources.source import Source, open_source
from movielens_assets.sources.users import ignored_user_columns, logged_users, read_users

__all__ = [
    "CONTEXT",
    "FileColumns",
    "LogSchema",
    "Piece",
    "PieceRead",
    "RatingLog",
    "Ratings",
    "Source",
    "SourceFile",
    "ignored_movie_columns",
    "ignored_user_columns",
    "known_first_month",
    "logged_users",
    "open_source",
    "read_movies",
    "read_piece",
    "read_ratings",
    "read_users",
    "source_location",
    "source_name",
    "write_demo",
]
