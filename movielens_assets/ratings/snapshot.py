"""A snapshot is a view of every rating up to the end of a period. It copies none of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

from movielens_assets.common.errors import StoreError
from movielens_assets.common.periods import parse_period, period_end
from movielens_assets.common.threads import map_in_threads
from movielens_assets.ratings.bucket import NANO, Bucket
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.ratings.raw import BucketPlace, RawRatings
from movielens_assets.ratings.raw_tables import last_read_tables
from movielens_assets.ratings.totals import PeriodTotals
from movielens_assets.store import Manifest, Store, version_of

Result = TypeVar("Result")


class SnapshotManifest(Manifest):
    """Records what is needed to cut the same snapshot from the raw ratings again."""

    last_period: str
    keeps_file_order: bool


@dataclass(frozen=True)
class Snapshot:
    """Gives the ratings up to the end of a period, and nothing that came later.

    Attributes:
        raw: All ratings of the source.
        period: The last month or day that is included.
        keeps_file_order: Whether tied ratings keep the source's order. Only then is it part of the version.
    """

    raw: RawRatings
    period: str
    keeps_file_order: bool = False

    def __post_init__(self) -> None:
        parse_period(self.period, self.raw.period_unit)

    @cached_property
    def periods(self) -> dict[str, PeriodTotals]:
        """Return the totals of each included period that has ratings, oldest first."""
        return {name: totals for name, totals in self.raw.periods.items() if name <= self.period}

    @cached_property
    def version(self) -> str:
        """Return a hash of the snapshot's ratings, however they are split into files."""
        content: dict[str, list[int | str]] = {}
        for name, totals in self.periods.items():
            content[name] = [totals.ratings, totals.content]
            if self.keeps_file_order:
                content[name].append(totals.tie_order)
        return version_of("ratings_as_of", content, *self.raw.manifest.text_ids)

    @property
    def end(self) -> int:
        """Return the first Unix second after the snapshot."""
        return period_end(self.period)

    @property
    def end_of_ratings(self) -> int:
        """Return the first nanosecond after the last period that has ratings.

        Unlike `end`, this is the same for all snapshots that have one version.
        """
        return period_end(max(self.periods)) * int(NANO)

    @property
    def last_time(self) -> int:
        """Return the time of the last rating, in nanoseconds since 1970."""
        return max((totals.last_time for totals in self.periods.values()), default=0)

    @property
    def has_requests(self) -> bool:
        """Tell whether any rating names the request that it was shown in."""
        return any(totals.requested for totals in self.periods.values())

    @property
    def count(self) -> int:
        """Count the ratings, without duplicates."""
        return sum(totals.ratings for totals in self.periods.values())

    @property
    def duplicates(self) -> int:
        """Count the rows that were dropped as duplicates."""
        return sum(totals.duplicates for totals in self.periods.values())

    @property
    def repeats(self) -> int:
        """Count the ratings of a movie that the user had rated before."""
        return sum(totals.repeats for totals in self.periods.values())

    @property
    def rating_range(self) -> tuple[float, float]:
        """Return the lowest and the highest rating."""
        totals = self.periods.values()
        return min(each.lowest for each in totals), max(each.highest for each in totals)

    @cached_property
    def users(self) -> FirstSeen:
        """Return the snapshot's users, with the time of their first rating."""
        return self.raw.users.before(self.end)

    @cached_property
    def movies(self) -> FirstSeen:
        """Return the snapshot's rated movies, with the time of their first rating."""
        return self.raw.movies.before(self.end)

    @property
    def labels(self) -> dict[str, FirstSeen]:
        """Return the snapshot's labels of each category of the context."""
        return {name: labels.before(self.end) for name, labels in self.raw.labels.items()}

    @property
    def buckets(self) -> list[BucketPlace]:
        """List the buckets that have a rating in the snapshot, in order of user."""
        end = self.end
        return [place for place in self.raw.buckets if place.range.first_time < end]

    def read(self, place: BucketPlace) -> Bucket:
        """Read one bucket, without the ratings that came after the snapshot."""
        bucket = place.read(self.raw.store)
        return bucket.where(bucket.timestamps < self.end)

    def map_buckets(self, function: Callable[[Bucket], Result]) -> Iterator[Result]:
        """Call a function on each bucket, in threads, and yield the results in order."""
        return map_in_threads(lambda place: function(self.read(place)), self.buckets)

    def save(self, store: Store, asset: str) -> None:
        """Commit this version, unless the store has it."""
        if not store.has(asset, self.version):
            store.commit(
                SnapshotManifest(
                    asset=asset,
                    version=self.version,
                    last_period=max(self.periods),
                    keeps_file_order=self.keeps_file_order,
                )
            )

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Cut a stored snapshot from the current raw ratings, and refuse it if those have changed it.

        A snapshot names no version of the raw ratings, so that old ones don't each keep a copy of the log.
        """
        manifest = store.manifest(asset, version, SnapshotManifest)
        raw = last_read_tables(store).ratings
        snapshot = cls(raw, manifest.last_period, manifest.keeps_file_order)
        if snapshot.version != version:
            raise StoreError(
                f"The ratings up to {snapshot.period} changed. Materialize ratings_as_of and what follows."
            )
        return snapshot
