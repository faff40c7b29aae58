"""The stored form of a source's ratings."""

from functools import cached_property
from typing import Any

import pyarrow as pa
from pydantic import Field

from movielens_assets.months import Period, period_of
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.summary import FirstSeen, Totals
from movielens_assets.sources import FileColumns
from movielens_assets.store import Committed, Manifest, Record, Store, StoredFile
from movielens_assets.store.artifacts import read_arrow_file

ASSET = "raw_ratings"


class RawFile(StoredFile):
    first_time: int = 0  # of a bucket's earliest rating


class Overlap(Record):
    """How many of a file's ratings have a user and movie that an earlier file has too. Files by position."""

    earlier: int
    later: int
    ratings: int


class RawManifest(Manifest):
    asset: str = ASSET
    files: tuple[RawFile, ...]
    months: dict[str, Totals]
    read_with: dict[str, Any] = Field(default_factory=dict)  # the recipe's keys
    text_ids: tuple[str, ...] = ()  # which of `user_id` and `movie_id` are text
    columns: tuple[FileColumns, ...] = ()  # of each ratings file, in order
    overlaps: tuple[Overlap, ...] = ()  # the largest
    overlapping: int = 0  # ratings, in all overlaps
    stray_ratings: tuple[float, ...] = ()


class RawRatings(Committed[RawManifest]):
    """Every rating of a source, in sorted buckets, with the time of each user's and each movie's first."""

    kind = RawManifest

    @property
    def months(self) -> dict[str, Totals]:
        """Totals of each month that has ratings, oldest first."""
        return dict(sorted(self.manifest.months.items()))

    @property
    def count(self) -> int:
        return sum(totals.ratings for totals in self.manifest.months.values())

    @property
    def first_month(self) -> str:
        return min(self.months)

    @property
    def last_month(self) -> str:
        return max(self.months)

    @property
    def period(self) -> Period:
        return period_of(self.first_month)

    @cached_property
    def buckets(self) -> list[RawFile]:
        return [file for file in self.manifest.files if file.name.startswith("bucket-")]

    @cached_property
    def users(self) -> FirstSeen:
        return self._first_seen(self.manifest.file("users.arrow"))

    @cached_property
    def movies(self) -> FirstSeen:
        return self._first_seen(self.manifest.file("movies.arrow"))

    @property
    def profiles(self) -> pa.Table:
        """`user_id` and `profile`, if the schema had `profile_columns`."""
        return read_arrow_file(self.store.read_file(self.manifest.file("profiles.arrow")))

    def _first_seen(self, file: StoredFile) -> FirstSeen:
        return FirstSeen.from_table(read_arrow_file(self.store.read_file(file)))


def read_bucket(store: Store, file: StoredFile) -> Bucket:
    return Bucket.from_file(store.read_file(file))
