"""Gives a reader its rows, from stored files or from joins that run when a part is read.

Either way the rows come in parts. A part holds the episodes of a range of users, a row for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.common.arrays import to_arrow
from movielens_assets.common.ids import id_column, id_keys
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.join import EpisodeBatch, JoinTables, join_bucket
from movielens_assets.episodes.records import EpisodeFile
from movielens_assets.episodes.schema import FEEDBACK_COLUMNS, read_parquet
from movielens_assets.episodes.window import lists_like
from movielens_assets.ratings.bucket import Coded
from movielens_assets.ratings.credit import steps_since
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Store


class Parts(Protocol):
    """Parts are tables of episodes, in order of user, that can be read one at a time and on any thread."""

    def __len__(self) -> int: ...

    def read(self, number: int, columns: list[str]) -> pa.Table:
        """Read these columns of one part."""

    def that_may_hold(self, user_key: int) -> Sequence[int]:
        """List the numbers of the parts in which this user's episodes may be."""


@dataclass(frozen=True)
class StoredParts:
    """These parts are Parquet files in a store."""

    store: Store
    files: Sequence[EpisodeFile]

    def __len__(self) -> int:
        return len(self.files)

    def read(self, number: int, columns: list[str]) -> pa.Table:
        """Read these columns of one file, after checking it against its checksum."""
        return read_parquet(self.store.read_file(self.files[number]), columns)

    def that_may_hold(self, user_key: int) -> Sequence[int]:
        """List the file whose range of users holds this key, if there is one."""
        firsts = id_keys([file.first_user for file in self.files])
        lasts = id_keys([file.last_user for file in self.files])
        return [int(number) for number in np.flatnonzero((firsts <= user_key) & (user_key <= lasts))]


@dataclass(frozen=True)
class JoinedParts:
    """These parts are joined from the stored ratings when they are read, a bucket each.

    Only users who have a step from the nanosecond `active_since` on are joined, so a part may be empty.
    """

    ratings: Snapshot
    tables: JoinTables
    recipe: Recipe
    schema: pa.Schema
    active_since: int

    def __len__(self) -> int:
        return len(self.ratings.buckets)

    def read(self, number: int, columns: list[str]) -> pa.Table:
        """Join one bucket, and return these columns of its episodes."""
        bucket = self.ratings.read(self.ratings.buckets[number])
        is_later_step = steps_since(bucket, self.active_since, self.tables.credit)
        is_active = np.logical_or.reduceat(is_later_step, bucket.starts)
        batch = join_bucket(bucket.where(bucket.per_rating(is_active)), self.tables, self.recipe)
        schema = pa.schema(self.schema.field(name) for name in columns)
        if batch is None:
            return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)
        return pa.Table.from_arrays([arrow_column(batch, field) for field in schema], schema=schema)

    def that_may_hold(self, user_key: int) -> Sequence[int]:
        """List the bucket whose range of users holds this key."""
        places = self.ratings.buckets
        # In a log without users, the ranges are of times and not of the episodes' own keys.
        if not self.recipe.log_schema().has_users:
            return range(len(places))
        return [
            n for n, place in enumerate(places) if place.range.users[0] <= user_key <= place.range.users[1]
        ]


def arrow_column(batch: EpisodeBatch, field: pa.Field) -> pa.Array:
    """Turn one column of the joins' result into the Arrow array that its stored file would give."""
    column: Any = batch.column(field.name)
    if field.name == "user_id":
        return id_column(column, batch.user_texts)
    if field.name == "movie_ids":
        movies = id_column(column.values, batch.movie_texts).take(to_arrow(column.index))
        return lists_like(field.type, movies, batch.lengths)

    values = column.decode() if isinstance(column, Coded) else column
    if field.name == "obs":
        widths = np.full(len(values), values.shape[1])
        states = lists_like(field.type.value_type, to_arrow(values.ravel()), widths)
        return lists_like(field.type, states, batch.lengths + 1)
    if batch.feedback is not None and field.name in FEEDBACK_COLUMNS:
        steps = lists_like(field.type.value_type, to_arrow(values), batch.feedback.counts)
        return lists_like(field.type, steps, batch.lengths)
    if pa.types.is_list(field.type):
        return lists_like(field.type, to_arrow(values), batch.lengths)
    return to_arrow(values)


def store_part(store: Store, asset: str, version: str, name: str, episodes: pa.Table) -> EpisodeFile:
    """Write a table of episodes, which must have rows, as one file of a version."""
    sink = pa.BufferOutputStream()
    pq.write_table(episodes, sink, compression="zstd", write_statistics=False, store_schema=False)
    stored = store.put_file(asset, version, name, sink.getvalue())
    users = episodes["user_id"]
    return EpisodeFile(**vars(stored), first_user=users[0].as_py(), last_user=users[-1].as_py())
