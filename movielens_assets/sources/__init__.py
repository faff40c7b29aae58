"""Finds, downloads and reads rating logs, with their users and movies."""

from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources.demo import write_demo
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.locations import known_first_month, source_location, source_name
from movielens_assets.sources.log import FileColumns, PieceRead, RatingLog, read_piece, read_ratings
from movielens_assets.sources.movies import read_movies
from movielens_assets.sources.pieces import Piece
from movielens_assets.sources.ratings import Ratings
from movielens_assets.sources.source import Source, open_source
from movielens_assets.sources.users import logged_users, read_users

__all__ = [
    "FileColumns",
    "LogSchema",
    "Piece",
    "PieceRead",
    "RatingLog",
    "Ratings",
    "Source",
    "SourceFile",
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
