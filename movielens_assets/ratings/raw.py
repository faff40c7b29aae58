"""The stored form of a source's ratings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from movielens_assets.arrays import to_numpy
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.store import Manifest, Store, StoredFile
from movielens_assets.store.artifacts import read_arrow_file

ASSET = "raw_ratings"


@dataclass(frozen=True)
class RawRatings:
    """Its files are the users' first times, the movies' first times, and then the buckets."""

    store: Store
    manifest: Manifest

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def months(self) -> dict[str, dict[str, Any]]:
        """Totals of each month that has ratings, oldest first."""
        return dict(sorted(self.manifest.details["months"].items()))

    @property
    def first_month(self) -> str:
        return min(self.months)

    @property
    def last_month(self) -> str:
        return max(self.months)

    @property
    def buckets(self) -> tuple[StoredFile, ...]:
        return self.manifest.files[2:]

    @cached_property
    def users(self) -> FirstSeen:
        return self._first_seen(self.manifest.files[0])

    @cached_property
    def movies(self) -> FirstSeen:
        return self._first_seen(self.manifest.files[1])

    def _first_seen(self, file: StoredFile) -> FirstSeen:
        return FirstSeen(
            *map(to_numpy, read_arrow_file(self.store.read_file(ASSET, self.version, file)).columns)
        )

    def save(self, store: Store, asset: str) -> None:
        """Nothing is left to write: buckets go to the store as they are sorted."""

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        return cls(store, store.manifest(asset, version))


def read_bucket(store: Store, version: str, file: StoredFile) -> Bucket:
    return Bucket.from_file(store.read_file(ASSET, version, file))
