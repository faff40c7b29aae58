"""The stored form of a source's ratings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import Field

from movielens_assets.common.errors import StoreError
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.cleaning import clean_bucket
from movielens_assets.ratings.runs import ALL_USERS, Block, Run, Slice, UserRange, read_slices, slices_of
from movielens_assets.ratings.summary import FirstSeen, PeriodTotals
from movielens_assets.sources import FileColumns
from movielens_assets.store import Committed, Manifest, Record, Store, StoredFile, version_of
from movielens_assets.store.artifacts import read_arrow_file

ASSET = "raw_ratings"


class RawFile(StoredFile):
    first_time: int = 0  # of a bucket of format 1


class BucketRange(NamedTuple):
    users: UserRange
    first_time: int
    has_duplicates: bool


class Overlap(Record):
    """How many of a file's ratings have a user and movie that an earlier file has too. Files by position."""

    earlier: int
    later: int
    ratings: int


class RawManifest(Manifest):
    asset: str = ASSET
    files: tuple[RawFile, ...]
    months: dict[str, PeriodTotals]
    pieces: tuple[tuple[str, ...], ...] = ()  # for each ratings file, the versions of its runs
    runs: tuple[Run, ...] = ()  # those, or what they were merged into
    ranges: tuple[BucketRange, ...] = ()
    read_with: dict[str, Any] = Field(default_factory=dict)  # the recipe's keys
    text_ids: tuple[str, ...] = ()  # which of `user_id` and `movie_id` are text
    columns: tuple[FileColumns, ...] = ()  # of each ratings file, in order
    overlaps: tuple[Overlap, ...] = ()  # the largest
    overlapping: int = 0  # ratings, in all overlaps
    scale: tuple[tuple[float, int], ...] = ()  # rows by rating, unless there are too many values


@dataclass(frozen=True)
class BucketPlace:
    """Where a bucket's rows lie. It is small enough to send to a Ray task."""

    slices: Sequence[Slice]
    range: BucketRange
    has_users: bool = True

    def read(self, store: Store) -> Bucket:
        if (rows := read_slices(store, self.slices, self.range.users)) is None:
            raise StoreError(f"{store.url} lists a bucket without ratings.")
        is_clean = self.has_users and not self.range.has_duplicates
        return Bucket.of(rows) if is_clean else clean_bucket(rows, self.has_users).bucket


def raw_version(pieces: Sequence[Sequence[str]], runs: Sequence[Run], period: PeriodUnit) -> str:
    return version_of(ASSET, pieces, [run.key for run in runs], period)


class RawRatings(Committed[RawManifest]):
    """Every rating of a source, in sorted runs, with the time of each user's and each movie's first."""

    kind = RawManifest

    @property
    def periods(self) -> dict[str, PeriodTotals]:
        """Totals of each month that has ratings, oldest first."""
        return dict(sorted(self.manifest.months.items()))

    @property
    def count(self) -> int:
        return sum(totals.ratings for totals in self.manifest.months.values())

    @property
    def first_period(self) -> str:
        return min(self.periods)

    @property
    def last_period(self) -> str:
        return max(self.periods)

    @property
    def period_unit(self) -> PeriodUnit:
        return unit_of(self.first_period)

    @cached_property
    def buckets(self) -> list[BucketPlace]:
        """In order of user."""
        manifest = self.manifest
        if not manifest.runs:  # format 1 has a file for each
            return [_format_1_bucket(file) for file in manifest.files if file.name.startswith("bucket-")]
        has_users = LogSchema(**manifest.read_with).has_users
        slices = slices_of(manifest.runs, [each.users for each in manifest.ranges])
        return [BucketPlace(*pair, has_users) for pair in zip(slices, manifest.ranges, strict=True)]

    @cached_property
    def user_table(self) -> pa.Table:
        """With each user's `profile`, if the schema had `profile_columns`."""
        return self._table("users.arrow")

    @property
    def has_profiles(self) -> bool:
        """Tell whether the users' features come from columns of the log, and not from a users file."""
        return "profile" in self.user_table.column_names

    @cached_property
    def users(self) -> FirstSeen:
        return FirstSeen.from_table(self.user_table)

    @cached_property
    def movies(self) -> FirstSeen:
        return FirstSeen.from_table(self._table("movies.arrow"))

    def _table(self, name: str) -> pa.Table:
        return read_arrow_file(self.store.read_file(self.manifest.file(name)))


def _format_1_bucket(file: RawFile) -> BucketPlace:
    whole = Slice(file.key, 0, [Block(*ALL_USERS, file.size, file.checksum)], None)
    return BucketPlace([whole], BucketRange(ALL_USERS, file.first_time, has_duplicates=False))
