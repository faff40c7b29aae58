"""The graph up to `episodes`, and the jobs over it."""

import dagster as dg

from movielens_assets.assets import encoders, episodes, inputs

ASSETS = [*inputs.ASSETS, *encoders.ASSETS, *episodes.ASSETS]


def _selected(assets: list[dg.AssetsDefinition]) -> dg.AssetSelection:
    return dg.AssetSelection.assets(*(asset.key for asset in assets))


BUILD_SNAPSHOT = dg.define_asset_job(
    "build_snapshot",
    _selected(ASSETS),
    description="Read the source, and build one snapshot up to its episodes.",
)
READ_SOURCE = dg.define_asset_job(
    "read_source",
    _selected([inputs.raw_users, inputs.raw_movies, inputs.raw_ratings]),
    description="Read the source, so that what it changes shows as stale.",
)
