"""A snapshot: every rating up to the end of a month, or of a day. It names ratings, and copies none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

from movielens_assets.common.errors import StoreError
from movielens_assets.common.periods import parse_period, period_end
from movielens_assets.common.threads import map_in_threads
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.raw import BucketPlace, RawRatings
from movielens_assets.ratings.summary import FirstSeen, PeriodTotals
from movielens_assets.store import Manifest, Store, version_of

Result = TypeVar("Result")


class SnapshotManifest(Manifest):
    last_month: str
    keeps_file_order: bool


@dataclass(frozen=True)
class Snapshot:
    """The ratings up to the end of `month`, as a view of the raw ratings."""

    raw: RawRatings
    period: str
    keeps_file_order: bool = False  # only then does the order of rows belong to the content

    def __post_init__(self) -> None:
        parse_period(self.period, self.raw.period_unit)

    @cached_property
    def periods(self) -> dict[str, PeriodTotals]:
        return {month: totals for month, totals in self.raw.periods.items() if month <= self.period}

    @cached_property
    def version(self) -> str:
        keys = ["ratings", "content"] + ["tie_order"] * self.keeps_file_order
        content = {month: [getattr(totals, key) for key in keys] for month, totals in self.periods.items()}
        return version_of("ratings_as_of", content, *self.raw.manifest.text_ids)

    @property
    def end(self) -> int:
        return period_end(self.period)

    @property
    def count(self) -> int:
        return sum(totals.ratings for totals in self.periods.values())

    @property
    def duplicates(self) -> int:
        return sum(totals.duplicates for totals in self.periods.values())

    @property
    def repeats(self) -> int:
        return sum(totals.repeats for totals in self.periods.values())

    @property
    def rating_range(self) -> tuple[float, float]:
        totals = self.periods.values()
        return min(month.lowest for month in totals), max(month.highest for month in totals)

    @cached_property
    def users(self) -> FirstSeen:
        return self.raw.users.before(self.end)

    @cached_property
    def movies(self) -> FirstSeen:
        return self.raw.movies.before(self.end)

    @property
    def buckets(self) -> list[BucketPlace]:
        end = self.end
        return [place for place in self.raw.buckets if place.range.first_time < end]

    def read(self, place: BucketPlace) -> Bucket:
        bucket = place.read(self.raw.store)
        return bucket.where(bucket.timestamps < self.end)

    def map_buckets(self, function: Callable[[Bucket], Result]) -> Iterator[Result]:
        return map_in_threads(lambda place: function(self.read(place)), self.buckets)

    def save(self, store: Store, asset: str) -> None:
        if not store.has(asset, self.version):
            store.commit(
                SnapshotManifest(
                    asset=asset,
                    version=self.version,
                    last_month=max(self.periods),
                    keeps_file_order=self.keeps_file_order,
                )
            )

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Over the current raw ratings, so that old snapshots don't each keep a copy of the log alive."""
        manifest = store.manifest(asset, version, SnapshotManifest)
        raw = RawRatings.open(store, "raw_ratings", store.current_version("raw_ratings"))
        snapshot = cls(raw, manifest.last_month, manifest.keeps_file_order)
        if snapshot.version != version:
            raise StoreError(
                f"The ratings up to {snapshot.period} changed. Materialize ratings_as_of and what follows."
            )
        return snapshot
