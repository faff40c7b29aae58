"""One consistent reading of a source's files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import one_array, strings, table_of, to_arrow
from movielens_assets.common.errors import SourceError, StoreError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.ingest import BUCKET_ROWS, ingest_ratings
from movielens_assets.ratings.loss import Loss
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.sources import Source, logged_users, open_source, read_movies, read_users
from movielens_assets.store import Record, Store, TableArtifact
from movielens_assets.store.choice import check_source
from movielens_assets.store.records import StoreInfo
from movielens_assets.store.store import INFO_KEY


class LastRead(Record):
    """The state of the source's files that gave a raw asset's version."""

    signature: str
    version: str
    loss: Loss | None = None  # of ratings, if it was small or accepted


def _last_read_key(asset: str) -> str:
    return f"read/{asset}.json"


def last_read(store: Store, asset: str) -> LastRead | None:
    """None if the asset's current version came from no reading that is remembered."""
    with suppress(StoreError):
        if (read := store.get(_last_read_key(asset), LastRead)) and read.version == store.current_version(
            asset
        ):
            return read
    return None


def _period_for(store: Store, asked: PeriodUnit | None) -> PeriodUnit:
    built = [unit_of(name) for name in store.partitions("episodes")[:1]]
    if asked and built and asked != built[0]:
        raise StoreError(
            f"{store.url} has a snapshot for each {built[0]}. For --period {asked}, build into a new --store."
        )
    with suppress(StoreError):
        return asked or next(iter(built), None) or store.info().period
    return "month"


class SourceReading:
    """Reads each file at most once, and refuses to go on if any has changed since the first was opened.

    A source without a users or movies file gives a table without rows.
    """

    def __init__(
        self,
        store: Store,
        location: str,
        recipe: Recipe,
        *,
        period: PeriodUnit | None = None,
        has_moved: bool = False,
        bucket_rows: int = BUCKET_ROWS,
        join_cluster: Callable[[], bool] = lambda: False,
    ) -> None:
        """`period` is for a new store. One that has episodes keeps its own.

        `join_cluster` is called before the ratings are read, and says whether there is a cluster to do that.
        """
        self._join_cluster = join_cluster
        self.recipe = recipe
        self._period = _period_for(store, period)
        self._store = store
        self._has_moved = has_moved
        self._bucket_rows = bucket_rows
        self._check_store(location)
        self.source = open_source(location)
        self.signature = self.source.signature()
        self._schema = schema = recipe.log_schema()
        if self.source.users is None or not schema.has_users:
            self._schema = replace(schema, profile_columns=schema.user_columns)

    @cached_property
    def users(self) -> TableArtifact:
        if self._schema.profile_columns:
            return TableArtifact(logged_users(self.source, self._schema, self.ratings.user_table))
        return self._table(read_users, table_of(user_id=np.empty(0, np.int64)))

    @cached_property
    def movies(self) -> TableArtifact:
        genres = pa.nulls(0, pa.list_(pa.string()))
        return self._table(
            read_movies, table_of(movie_id=np.empty(0, np.int64), title=strings([]), genres=genres)
        )

    @cached_property
    def ratings(self) -> RawRatings:
        with self._unchanged():
            return ingest_ratings(
                self._store,
                self.source,
                self._schema,
                self._period,
                on_cluster=self._join_cluster(),
                before_commit=self._check,
                allow_strays=self.recipe.rating_range is not None,
                bucket_rows=self._bucket_rows,
            )

    def note(self, asset: str, version: str, loss: Loss | None = None) -> None:
        """Remember which state of the files gave this version."""
        self._store.put(_last_read_key(asset), LastRead(signature=self.signature, version=version, loss=loss))

    def claim_store(self) -> None:
        """Record the store as this source's."""
        source = self.source
        self._check_store(source.location)  # another source's build may have finished meanwhile
        first = min([self.ratings.first_period, *self._store.partitions("episodes")])
        self._store.put(
            INFO_KEY,
            StoreInfo(
                source=source.location, label=source.label, synthetic=source.synthetic, first_month=first
            ),
        )

    def _check_store(self, location: str) -> None:
        if not self._has_moved:
            check_source(self._store, location)

    def _table(self, read: Callable[[Source, LogSchema], pa.Table | None], absent: pa.Table) -> TableArtifact:
        with self._unchanged():
            table = read(self.source, replace(self._schema, ids="text"))
            if table is None:
                return TableArtifact(absent)
            numbers = to_arrow(id_keys(table.column(0)))
            if numbers.cast(pa.string()).equals(one_array(table.column(0))):
                return TableArtifact(table.set_column(0, table.column_names[0], numbers))
            # Only the ratings can tell whether an id such as `0132` is a number or text.
            return TableArtifact(
                read(self.source, replace(self._schema, text_ids=self.ratings.manifest.text_ids))
            )

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        try:
            yield
        except (SourceError, OSError):
            self._check()  # a half-written file looks damaged, but that is not the cause
            raise
        self._check()

    def _check(self) -> None:
        if open_source(self.source.location).signature() != self.signature:
            raise SourceError(
                f"{self.source.location} changed while it was being read. Build again once it is complete."
            )
