"""Finds the stored ratings that each snapshot can be built from again, without its source."""

from collections.abc import Iterator
from contextlib import suppress

from movielens_assets.common.errors import DamagedFileError
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.staleness import current_records
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.raw_tables import built_tables
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import BuildRecord, Store


def stored_versions(store: Store, asset: str) -> list[str]:
    """List every version of an asset that has any file in the store."""
    return sorted({key.split("/")[2] for key in store.files.sizes(f"assets/{asset}")})


class RawRatingsFinder:
    """Finds the stored raw ratings that hold a snapshot's rows. It opens each version only once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._opened: dict[str, RawRatings] = {}
        self._built = None
        with suppress(DamagedFileError):
            tables = built_tables(store)
            self._built = tables and tables.versions["raw_ratings"]

    def ratings_of(self, record: BuildRecord) -> RawRatings | None:
        """Return raw ratings that hold exactly this snapshot's rows, or None if the store has none.

        The latest build's are preferred, so that as few versions as possible have to be kept.
        """
        keeps_file_order = Recipe(**record.recipe).ties == "file"
        for version in self._candidates(record):
            with suppress(DamagedFileError):
                if version not in self._opened:
                    self._opened[version] = RawRatings.open(self._store, "raw_ratings", version)
                ratings = self._opened[version]
                if version == record.raw.get("raw_ratings"):
                    return ratings
                if Snapshot(ratings, str(record.period), keeps_file_order).version == record.ratings_as_of:
                    return ratings
        return None

    def _candidates(self, record: BuildRecord) -> Iterator[str]:
        yield from filter(None, [self._built, record.raw.get("raw_ratings")])
        yield from stored_versions(self._store, "raw_ratings")


def raw_ratings_of_snapshots(store: Store, first_period: str | None = None) -> set[str]:
    """Return the raw ratings that the current snapshots, from this period on, can be built from again.

    A source with a retention rule soon lacks a snapshot's rows, and `forget` would then have nothing to
    build it from. So `prune` keeps these.
    """
    finder = RawRatingsFinder(store)
    records = [record for period, record in current_records(store).items() if period >= (first_period or "")]
    found = (finder.ratings_of(record) for record in records if record)
    return {ratings.version for ratings in found if ratings}
