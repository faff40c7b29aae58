"""Which published snapshots a new reading of the source has outdated."""

from functools import cache

import pyarrow as pa

from movielens_assets.episodes.plan import rows_of
from movielens_assets.errors import DamagedFileError
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Store, TableArtifact

RAW_ASSETS = ("raw_users", "raw_movies", "raw_ratings")


def outdated_snapshots(store: Store) -> list[str]:
    """The months whose ratings, or whose users' or movies' rows, differ from the current raw assets."""
    versions = {asset: store.require(asset).version for asset in RAW_ASSETS}
    raw = RawRatings.open(store, "raw_ratings", versions["raw_ratings"])

    @cache
    def table(asset: str, version: str) -> pa.Table:
        return TableArtifact.open(store, asset, version).table

    def is_outdated(month: str) -> bool:
        built = store.require("episodes", month)
        snapshot = Snapshot(raw, month, built.details["recipe"]["ties"] == "file")
        if snapshot.version != built.details["ratings_as_of"]:
            return True
        return any(
            not rows_of(table(asset, versions[asset]), seen.ids).equals(
                rows_of(table(asset, before), seen.ids)
            )
            for asset, seen in (("raw_users", snapshot.users), ("raw_movies", snapshot.movies))
            if (before := built.uses[asset]) != versions[asset]
        )

    outdated = []
    for month in store.partitions("episodes"):
        try:
            if is_outdated(month):
                outdated.append(month)
        except DamagedFileError:
            outdated.append(month)
    return outdated
