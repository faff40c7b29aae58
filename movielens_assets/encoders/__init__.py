"""The encoders, which turn labels and movies into codes, and ratings into rewards.

Each encoder is fitted on one snapshot and stored as readable JSON. It encodes and decodes without Dagster or
Ray. Code 0 always means unknown.
"""

from movielens_assets.encoders.bundle import Encoders
from movielens_assets.encoders.context import ContextEncoder
from movielens_assets.encoders.feature_table import FeatureTable
from movielens_assets.encoders.features import Feature
from movielens_assets.encoders.movies import MovieEncoder
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.encoders.users import UserEncoder

__all__ = [
    "ContextEncoder",
    "Encoders",
    "Feature",
    "FeatureTable",
    "MovieEncoder",
    "RatingScaler",
    "UserEncoder",
]
