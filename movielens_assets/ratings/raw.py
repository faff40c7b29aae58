"""The stored form of a source's ratings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from movielens_assets.arrays import to_numpy
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.summary import FirstSeen
from movielens_assets.store import Store, StoredFile
from movielens_assets.store.artifacts import read_arrow_file
from movielens_assets.store.committed import Committed

ASSET = "raw_ratings"


@dataclass(frozen=True)
class RawRatings(Committed):
    """Its files are the users' first times, the movies' first times, and then the buckets."""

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


def read_bucket(store: Store, version: str, file: StoredFile) -> Bucket:
    return Bucket.from_file(store.read_file(ASSET, version, file))
