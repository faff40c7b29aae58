"""Describes and opens the asset `raw_ratings`, which holds every rating of a source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import Field

from movielens_assets.common.errors import StoreError
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.config.feature_columns import category_names
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.ratings.blocks import UserRange
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.cleaning import CleaningRules, clean_bucket
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.ratings.sorted_runs import BlockSpan, SortedRun, locate_ranges, read_sorted_rows
from movielens_assets.ratings.totals import PeriodTotals
from movielens_assets.sources import FileColumns
from movielens_assets.store import Committed, Manifest, Record, Store, version_of
from movielens_assets.store.artifacts import read_arrow_file

ASSET = "raw_ratings"


class BucketRange(NamedTuple):
    """Describes the users of one bucket."""

    users: UserRange
    first_time: int  # the second of their earliest rating, so that an earlier snapshot can skip them
    has_duplicates: bool


@dataclass(frozen=True)
class BucketPlace:
    """Says where a bucket's rows lie. It is small enough to send to a Ray task."""

    spans: Sequence[BlockSpan]
    range: BucketRange
    rules: CleaningRules = field(default_factory=CleaningRules)

    def read(self, store: Store) -> Bucket:
        """Read the bucket's rows from the sorted runs, and drop their duplicates."""
        needs_cleaning = self.range.has_duplicates or not self.rules.has_users
        with_files = needs_cleaning and self.rules.needs_files
        rows = read_sorted_rows(store, self.spans, self.range.users, with_files=with_files)
        if rows is None:
            raise StoreError(f"{store.url} lists a bucket without ratings.")
        return clean_bucket(rows, self.rules).bucket if needs_cleaning else Bucket.of(rows)


class Overlap(Record):
    """Counts a file's ratings whose user and movie an earlier file has too. Files go by their position."""

    earlier: int
    later: int
    ratings: int


class RawManifest(Manifest):
    """Describes one version of the raw ratings. Its own files are the tables of users, movies and labels.

    Attributes:
        periods: The totals of each period that has ratings.
        pieces: For each ratings file, the version that each of its pieces was stored under.
        batch_starts: The names of the files that begin full batches. See `sources.pieces.Batcher`.
        sorted_runs: The sorted runs of those pieces, or what they were merged into.
        ranges: The users of each bucket, in order.
        stored_buckets: The buckets of an old store that has no sorted runs. See `store.legacy`.
        read_with: The recipe keys that the source was read with.
        text_ids: Which of `user_id` and `movie_id` are text.
        columns: What each ratings file held.
        table_numbers: For each ratings file, a number that the parts of one table share.
        overlaps: The largest overlaps between two files.
        overlapping: The ratings in all overlaps, listed or not.
        rating_counts: The rows with each rating. It is empty if there are too many values for a scale.
    """

    asset: str = ASSET
    periods: dict[str, PeriodTotals]
    pieces: tuple[tuple[str, ...], ...] = ()
    batch_starts: tuple[str, ...] = ()
    sorted_runs: tuple[SortedRun, ...] = ()
    ranges: tuple[BucketRange, ...] = ()
    stored_buckets: tuple[BucketPlace, ...] = ()
    read_with: dict[str, Any] = Field(default_factory=dict)
    text_ids: tuple[str, ...] = ()
    columns: tuple[FileColumns, ...] = ()
    table_numbers: tuple[int, ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    overlapping: int = 0
    rating_counts: tuple[tuple[float, int], ...] = ()


def labels_file(number: int) -> str:
    """Name the table of one category's labels, by its position among the context's categories."""
    return f"labels-{number}.arrow"


def raw_version(
    pieces: Sequence[Sequence[str]],
    sorted_runs: Sequence[SortedRun],
    period_unit: PeriodUnit,
    table_numbers: Sequence[int],
) -> str:
    """Return the version of the raw ratings that these inputs give."""
    keys = [sorted_run.key for sorted_run in sorted_runs]
    return version_of(ASSET, pieces, keys, period_unit, table_numbers)


class RawRatings(Committed[RawManifest]):
    """Gives access to every rating of a source, and to what is known of them without reading any."""

    kind = RawManifest

    @property
    def periods(self) -> dict[str, PeriodTotals]:
        """Return the totals of each period that has ratings, oldest first."""
        return dict(sorted(self.manifest.periods.items()))

    @property
    def count(self) -> int:
        """Count the ratings, without duplicates."""
        return sum(totals.ratings for totals in self.manifest.periods.values())

    @property
    def duplicates(self) -> int:
        """Count the rows that were dropped as duplicates."""
        return sum(totals.duplicates for totals in self.manifest.periods.values())

    @property
    def first_period(self) -> str:
        """Return the period of the earliest rating."""
        return min(self.manifest.periods)

    @property
    def last_period(self) -> str:
        """Return the period of the latest rating."""
        return max(self.manifest.periods)

    @property
    def period_unit(self) -> PeriodUnit:
        """Tell whether the periods are months or days."""
        return unit_of(self.first_period)

    @property
    def has_propensities(self) -> bool:
        """Tell whether the log says with what probability each movie was offered."""
        return any("propensity" in file.roles for file in self.manifest.columns)

    @cached_property
    def buckets(self) -> list[BucketPlace]:
        """List where each bucket lies, in order of user."""
        manifest = self.manifest
        if manifest.stored_buckets:
            return list(manifest.stored_buckets)
        rules = CleaningRules.of(LogSchema(**manifest.read_with), manifest.table_numbers)
        located = locate_ranges(manifest.sorted_runs, [each.users for each in manifest.ranges])
        return [BucketPlace(spans, each, rules) for spans, each in zip(located, manifest.ranges, strict=True)]

    @cached_property
    def user_table(self) -> pa.Table:
        """Load the stored table of users, as `LogStatistics.users` describes it."""
        return self._table("users.arrow")

    @property
    def has_profiles(self) -> bool:
        """Tell whether the users' features come from columns of the log, and not from a users file."""
        return "profile" in self.user_table.column_names

    @cached_property
    def users(self) -> FirstSeen:
        """Return every user, with the time of their first rating."""
        return FirstSeen.from_table(self.user_table)

    @cached_property
    def movies(self) -> FirstSeen:
        """Return every rated movie, with the time of its first rating."""
        return FirstSeen.from_table(self._table("movies.arrow"))

    @cached_property
    def labels(self) -> dict[str, FirstSeen]:
        """Return the labels of each category of the context, with the time at which each first appears."""
        names = category_names(self.manifest.read_with.get("context_columns", []))
        return {
            name: FirstSeen.from_table(self._table(labels_file(number))) for number, name in enumerate(names)
        }

    def _table(self, name: str) -> pa.Table:
        return read_arrow_file(self.store.read_file(self.manifest.file(name)))
