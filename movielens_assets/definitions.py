"""The Dagster code location: `defs` for the source and store that the environment names, and its factory."""

from movielens_assets.defs.component import EpisodesComponent
from movielens_assets.defs.factory import build_definitions, definitions_from_settings

__all__ = ["EpisodesComponent", "build_definitions", "defs"]

defs = definitions_from_settings()
