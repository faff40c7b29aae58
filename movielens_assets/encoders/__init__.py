"""Encoder fits: readable JSON that encodes and decodes without Dagster or Ray. Code 0 means unknown."""

from movielens_assets.encoders.bundle import Encoders
from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder

__all__ = ["Encoders", "MovieEncoder", "RatingScaler", "UserEncoder"]
