"""Defines the task that reads a bucket, joins it, and writes its episodes as one file.

Workers import this module, so it must import neither Dagster nor pandas.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import StoreError
from movielens_assets.common.ids import id_column
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.join import EpisodeBatch, JoinTables, join_bucket
from movielens_assets.episodes.parquet import parquet_file
from movielens_assets.episodes.records import ASSET, EpisodeFile
from movielens_assets.ratings.minimums import without
from movielens_assets.ratings.raw import BucketPlace
from movielens_assets.store import Store


@dataclass(frozen=True)
class JoinContext:
    """Holds what every task of one build needs. It is sent to each node once.

    Attributes:
        store: The store to read from and write to.
        version: The version of the episodes.
        raw_version: The version of the raw ratings whose buckets are joined.
        end: The first Unix second after the snapshot.
        dropped_users: The users that the minimum counts removed.
        dropped_movies: The movies that the minimum counts removed.
        tables: The encoded users and movies, and all else that a bucket is joined with.
        recipe: The recipe.
    """

    store: Store
    version: str
    raw_version: str
    end: int
    dropped_users: Array
    dropped_movies: Array
    tables: JoinTables
    recipe: Recipe

    def join(self, place: BucketPlace) -> EpisodeBatch | None:
        """Read one bucket and make its episodes. Return None if the snapshot keeps none of its ratings."""
        bucket = place.read(self.store)
        bucket = without(bucket.where(bucket.timestamps < self.end), self.dropped_users, self.dropped_movies)
        return join_bucket(bucket, self.tables, self.recipe)


@dataclass(frozen=True)
class WrittenPart:
    """Describes one written file of episodes.

    Attributes:
        file: The file.
        counts: Its episodes, steps and other totals, by name.
        lengths: How many episodes have each length, rounded down to a power of two.
        rewards: How many steps have each reward, rounded to two decimals.
    """

    file: EpisodeFile
    counts: Counter[str]
    lengths: Counter[int]
    rewards: Counter[float]


def write_part(context: JoinContext, numbered: tuple[int, BucketPlace]) -> WrittenPart | None:
    """Join one numbered bucket, and store its episodes. Return None if it has none."""
    number, place = numbered
    batch = context.join(place)
    if batch is None:
        return None
    data = parquet_file(batch)
    # Other raw ratings may cut the same episodes into other buckets, and those files must not mix with these.
    name = f"{context.raw_version}/part-{number:05}.parquet"
    stored = context.store.put_file(ASSET, context.version, name, data)
    first_user, last_user = id_column(batch.user_id[[0, -1]], batch.user_texts).to_pylist()

    rewards = batch.rewards.values.astype(np.float64)
    steps_by_reward = batch.rewards.counts()
    lowest, highest = context.tables.scaler.reward_range
    is_in_range = (rewards >= lowest) & (rewards <= highest)
    counts = Counter(
        **_written_counts(data, batch.schema),
        users=len(np.unique(batch.user_id)),
        rewards_out_of_range=int(steps_by_reward[~is_in_range].sum()),
        steps_backwards=_count_steps_backwards(batch),
    )
    counts.update({name: len(steps) for name, steps in batch.features.unknown_steps().items()})
    powers = 2 ** np.log2(batch.lengths).astype(np.int64)
    return WrittenPart(
        file=EpisodeFile(**vars(stored), first_user=first_user, last_user=last_user),
        counts=counts,
        lengths=_tally(powers, np.ones_like(powers)),
        rewards=_tally(rewards.round(2), steps_by_reward),
    )


def _count_steps_backwards(batch: EpisodeBatch) -> int:
    """Count the steps that are earlier than the step before them in their episode."""
    is_backwards = np.diff(batch.timestamps) < 0
    is_backwards[np.cumsum(batch.lengths)[:-1] - 1] = False
    return int(is_backwards.sum())


def _written_counts(data: bytes, schema: pa.Schema) -> dict[str, int]:
    """Read the counts back from the file's footer with pyarrow, so that they vouch for what was written."""
    written = pq.ParquetFile(pa.BufferReader(data))
    if not written.schema_arrow.equals(schema):
        raise StoreError(f"The episodes were written with the wrong columns:\n{written.schema_arrow}")
    group = written.metadata.row_group(0)
    values = {name: group.column(position).num_values for position, name in enumerate(schema.names)}
    return {"episodes": group.num_rows, "steps": values["actions"], "obs_values": values["obs"]}


def _tally(keys: Array, weights: Array) -> Counter[Any]:
    """Add up the weights of each distinct key."""
    distinct, index = np.unique(keys, return_inverse=True)
    totals = np.bincount(index, weights).astype(np.int64)
    return Counter(dict(zip(distinct.tolist(), totals.tolist(), strict=True)))
