"""Reads a source's ratings, users and movies into a store, all from one state of its files."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import one_array, strings, table_of, to_arrow
from movielens_assets.common.errors import DamagedFileError, SourceError, StoreError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.config.log_schema import NONE, UPDATED_AT, VALID_FROM, LogSchema
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.description import describe_reading
from movielens_assets.ratings.ingest import BUCKET_ROWS, ingest_ratings
from movielens_assets.ratings.latest_rows import refuse_later_updates
from movielens_assets.ratings.loss import Loss, loss_between
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.raw_tables import (
    LAST_READING_KEY,
    LastReading,
    built_tables,
    last_reading,
    reading_keys,
)
from movielens_assets.ratings.recipe_checks import check_reading_keys
from movielens_assets.sources import Source, logged_users, open_source, read_movies, read_users
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.locations import is_handed_in
from movielens_assets.store import BuildLog, Pointer, Store, TableArtifact
from movielens_assets.store.choice import check_source
from movielens_assets.store.records import StoreInfo
from movielens_assets.store.store import INFO_KEY


class SourceReader:
    """A source reader reads the three tables, and keeps them. It refuses a file that changes meanwhile.

    Args:
        store: The store that receives the tables.
        source: The opened source, or where it is, as `source_location` gives it.
        recipe: The recipe, of which the keys for reading and `rating_range` are used.
        period_unit: Whether a new store is monthly or daily. A store that has episodes keeps its own.
        has_moved: Whether to accept a location other than the store's source.
        bucket_rows: About how many ratings go into each bucket.
        join_cluster: A function that is called before the ratings are read. It returns whether there is a
            Ray cluster to read them.
    """

    def __init__(
        self,
        store: Store,
        source: Source | str,
        recipe: Recipe,
        *,
        period_unit: PeriodUnit | None = None,
        has_moved: bool = False,
        bucket_rows: int = BUCKET_ROWS,
        join_cluster: Callable[[], bool] = lambda: False,
    ) -> None:
        self.recipe = recipe
        self._store = store
        self._period_unit = _period_unit_for(store, period_unit)
        self._has_moved = has_moved
        self._bucket_rows = bucket_rows
        self._join_cluster = join_cluster
        if not has_moved:
            check_source(store, source if isinstance(source, str) else source.location)

        check_reading_keys(recipe)
        self.source = open_source(source) if isinstance(source, str) else source
        self.signature = self.source.signature()
        self._schema = recipe.log_schema()
        if self.source.users is None or not self._schema.has_users:
            self._schema = replace(self._schema, profile_columns=self._schema.user_columns)

    def read_ahead(self) -> RawRatings:
        """Parse all three tables, and return the ratings. This publishes nothing.

        A fault in the users or the movies is left for `read` to report.
        """
        ratings = self.ratings
        with ThreadPoolExecutor(2) as pool:
            pool.submit(lambda: self.users)
            pool.submit(lambda: self.movies)
        return ratings

    def read(self, *, source_shrank: bool = False) -> LastReading:
        """Read and store all three tables, and record that as the store's last reading.

        A source that has lost over 5% of its ratings is refused, unless `source_shrank` accepts that.
        """
        reading = LastReading(
            signature=self.signature,
            reading_keys=reading_keys(self.recipe),
            versions={
                "raw_users": self.users.version,
                "raw_movies": self.movies.version,
                "raw_ratings": self.ratings.version,
            },
            loss=self._tolerated_loss(source_shrank),
            description=describe_reading(self.source, self.ratings, self._schema),
        )
        self._refuse_unused_date_column()
        if not self._has_moved:
            check_source(self._store, self.source.location)  # another source's build may have ended meanwhile
        # A store that has episodes follows a source to a new place only once the whole run has succeeded.
        if not self._has_moved or not BuildLog(self._store).periods:
            claim_store(self.source, self.ratings)

        self.users.save(self._store, "raw_users")
        self.movies.save(self._store, "raw_movies")
        for asset, version in reading.versions.items():
            self._store.publish(Pointer(asset=asset, version=version))
        self._store.put(LAST_READING_KEY, reading)
        return reading

    @cached_property
    def users(self) -> TableArtifact:
        """Read the users. The table has no rows if the source says nothing about them."""
        if self._schema.profile_columns:
            return TableArtifact(logged_users(self.source, self._schema, self.ratings.user_table))
        users = self._table(read_users, table_of(user_id=np.empty(0, np.int64)))
        if UPDATED_AT in users.column_names:
            refuse_later_updates(self.source.users, users, self.ratings.users)
            users = users.drop_columns(UPDATED_AT)
        return TableArtifact(users)

    @cached_property
    def movies(self) -> TableArtifact:
        """Read the movies. The table has no rows if the source has no such file."""
        genres = pa.nulls(0, pa.list_(pa.string()))
        no_movies = table_of(movie_id=np.empty(0, np.int64), title=strings([]), genres=genres)
        movies = self._table(read_movies, no_movies)
        if UPDATED_AT in movies.column_names:
            refuse_later_updates(self.source.movies, movies, self.ratings.movies)
            movies = movies.drop_columns(UPDATED_AT)
        return TableArtifact(movies)

    @cached_property
    def ratings(self) -> RawRatings:
        """Parse the ratings into the store. Files that were parsed before are reused."""
        with self._unchanged():
            return ingest_ratings(
                self._store,
                self.source,
                self._schema,
                self._period_unit,
                on_cluster=self._join_cluster(),
                before_commit=self._refuse_if_changed,
                allow_strays=self.recipe.rating_range is not None,
                bucket_rows=self._bucket_rows,
            )

    def _table(self, read: Callable[[Source, LogSchema], pa.Table | None], absent: pa.Table) -> pa.Table:
        """Read the users or the movies, with ids of the same type as the ratings have."""
        with self._unchanged():
            table = read(self.source, replace(self._schema, ids="text"))
            if table is None:
                return absent
            numbers = to_arrow(id_keys(table.column(0)))
            if numbers.cast(pa.string()).equals(one_array(table.column(0))):
                return table.set_column(0, table.column_names[0], numbers)
            # Only the ratings can tell whether an id such as `0132` is a number or text.
            schema = replace(self._schema, text_ids=self.ratings.manifest.text_ids)
            return read(self.source, schema)

    def _refuse_unused_date_column(self) -> None:
        """Refuse a `columns.valid_from` that dates neither table, since they would then leak unnoticed."""
        given = self._schema.columns.get(VALID_FROM, NONE)
        if given == NONE or header_key(given) == header_key(UPDATED_AT):
            return
        if VALID_FROM not in (*self.users.table.column_names, *self.movies.table.column_names):
            raise SourceError(
                f"columns.valid_from names {given!r}, but no users or movies table has that column."
            )

    def _tolerated_loss(self, is_meant: bool) -> Loss | None:
        """Count the built ratings that are gone. Refuse a large loss, unless it is or was accepted."""
        try:
            built = built_tables(self._store)
            if built is None:
                return None
            before = last_reading(self._store)
            is_same_as_before = before and before.versions["raw_ratings"] == self.ratings.version
            if is_same_as_before and before and before.loss and before.loss.since == built.ratings.version:
                return before.loss
            loss = loss_between(built.ratings, self.ratings)
        except DamagedFileError:  # this build is how the damage is mended
            return None
        if not is_meant:
            loss.refuse_if_large()
        return loss

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        try:
            yield
        except (SourceError, OSError):
            self._refuse_if_changed()  # a half-written file looks damaged, but that is not the cause
            raise
        self._refuse_if_changed()

    def _refuse_if_changed(self) -> None:
        if self.source.reopened().signature() != self.signature:
            raise SourceError(
                f"{self.source.location} changed while it was being read. Build again once it is complete."
            )


def claim_store(source: Source, ratings: RawRatings) -> None:
    """Record that the store of these ratings holds this source."""
    _record_source(source.location, source.label, source.synthetic, ratings)


def follow_source(location: str, ratings: RawRatings) -> None:
    """Record that the source of these ratings' store has moved to this location."""
    if is_handed_in(location):  # it can't be opened from here, but it is the same log
        held = ratings.store.info()
        _record_source(location, held.label, held.synthetic, ratings)
    else:
        claim_store(open_source(location), ratings)


def _record_source(location: str, label: str, synthetic: bool, ratings: RawRatings) -> None:
    log = BuildLog(ratings.store)
    log.upgrade()
    info = StoreInfo(
        source=location,
        label=label,
        synthetic=synthetic,
        first_period=min([ratings.first_period, *log.periods]),
    )
    ratings.store.put(INFO_KEY, info)


def _period_unit_for(store: Store, asked: PeriodUnit | None) -> PeriodUnit:
    if periods := BuildLog(store).periods:
        unit = unit_of(periods[0])
        if asked not in (None, unit):
            raise StoreError(
                f"{store.url} has a snapshot for each {unit}. For one each {asked}, build into a new store."
            )
        return unit
    if asked:
        return asked
    with suppress(StoreError):
        return store.info().period_unit
    return "month"
