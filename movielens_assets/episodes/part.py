"""One Ray task: read a bucket, join it, and write its episodes. Imports neither Dagster nor pandas."""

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
    """What every task of one build shares."""

    store: Store
    version: str
    raw_version: str
    end: int
    dropped_users: Array
    dropped_movies: Array
    tables: JoinTables
    recipe: Recipe

    def join(self, place: BucketPlace) -> EpisodeBatch | None:
        bucket = place.read(self.store)
        bucket = without(bucket.where(bucket.timestamps < self.end), self.dropped_users, self.dropped_movies)
        return join_bucket(bucket, self.tables, self.recipe) if len(bucket) else None


@dataclass(frozen=True)
class WrittenPart:
    file: EpisodeFile
    counts: Counter[str]
    lengths: Counter[int]  # episodes, by the power of two at or below their length
    rewards: Counter[float]  # steps, by reward to two decimals


def write_part(job: JoinContext, numbered: tuple[int, BucketPlace]) -> WrittenPart | None:
    number, place = numbered
    batch = job.join(place)
    if batch is None:
        return None
    data = parquet_file(batch)
    users = batch.user_id
    name = f"{job.raw_version}/part-{number:05}.parquet"  # other buckets' leftovers must not mix with these
    stored = job.store.put_file(ASSET, job.version, name, data)
    first, last = id_column(users[[0, -1]], batch.user_texts).to_pylist()
    file = EpisodeFile(**vars(stored), first_user=first, last_user=last)
    steps_by_reward = batch.rewards.counts()
    rewards = batch.rewards.values.astype(np.float64)
    is_backwards = np.diff(batch.timestamps) < 0
    is_backwards[np.cumsum(batch.lengths)[:-1] - 1] = False
    lowest, highest = job.tables.scaler.reward_range
    counts = Counter(
        **_written_counts(data, batch.schema),
        users=len(np.unique(users)),
        rewards_out_of_range=int(steps_by_reward[~((rewards >= lowest) & (rewards <= highest))].sum()),
        steps_backwards=int(is_backwards.sum()),
    )
    powers = 2 ** np.log2(batch.lengths).astype(np.int64)
    return WrittenPart(
        file, counts, _tally(powers, np.ones_like(powers)), _tally(rewards.round(2), steps_by_reward)
    )


def _written_counts(data: bytes, schema: pa.Schema) -> dict[str, int]:
    """Counts as pyarrow reads them from the file's footer, so that they vouch for what was written."""
    written = pq.ParquetFile(pa.BufferReader(data))
    if not written.schema_arrow.equals(schema):
        raise StoreError(f"The episodes were written with the wrong columns:\n{written.schema_arrow}")
    group = written.metadata.row_group(0)
    values = {name: group.column(position).num_values for position, name in enumerate(schema.names)}
    return {"episodes": group.num_rows, "steps": values["actions"], "obs_values": values["obs"]}


def _tally(keys: Array, weights: Array) -> Counter[Any]:
    distinct, index = np.unique(keys, return_inverse=True)
    totals = np.bincount(index, weights).astype(np.int64)
    return Counter(dict(zip(distinct.tolist(), totals.tolist(), strict=True)))
