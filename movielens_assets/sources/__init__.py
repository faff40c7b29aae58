"""Finds, downloads and reads rating logs, with their users and movies."""

from movielens_assets.sources.demo import write_demo
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.locations import known_first_month, source_location, source_name
from movielens_assets.sources.movies import read_movies
from movielens_assets.sources.ratings import RatingBlock, Ratings, rating_blocks
from movielens_assets.sources.source import Source, open_source
from movielens_assets.sources.users import read_users

__all__ = [
    "RatingBlock",
    "Ratings",
    "Source",
    "SourceFile",
    "known_first_month",
    "open_source",
    "rating_blocks",
    "read_movies",
    "read_users",
    "source_location",
    "source_name",
    "write_demo",
]
