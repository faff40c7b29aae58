"""The stored columns: one row holds one episode of T steps."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.common.arrays import (
    Array,
    list_lengths,
    list_values,
    lists_of,
    spans,
    table_of,
    to_arrow,
    to_numpy,
)
from movielens_assets.common.ids import Id


def _list_of(item: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", item, nullable=False))


def episode_schema(text_users: bool, text_movies: bool, has_propensities: bool) -> pa.Schema:
    kinds = {
        "episode_id": pa.int64(),
        "user_id": pa.string() if text_users else pa.int64(),
        "obs": _list_of(_list_of(pa.float32())),
        "movie_ids": _list_of(pa.string() if text_movies else pa.int64()),
        "actions": _list_of(pa.int32()),
        "ratings": _list_of(pa.float32()),
        "rewards": _list_of(pa.float32()),
        "timestamps": _list_of(pa.int64()),
        "terminated": pa.bool_(),
        "nanoseconds": _list_of(pa.int32()),
    } | ({"propensities": _list_of(pa.float64())} if has_propensities else {})
    return pa.schema(pa.field(name, kind, nullable=False) for name, kind in kinds.items())


def read_parquet(
    data: bytes | pa.Buffer, columns: list[str] | None = None, *, stored_obs: bool = True
) -> pa.Table:
    """A file of episodes. Without the stored `obs`, which is most of it, this is several times faster."""
    file = pq.ParquetFile(pa.BufferReader(data))
    table = file.read(columns if stored_obs else [name for name in file.schema_arrow.names if name != "obs"])
    if "nanoseconds" in table.column_names or "nanoseconds" not in (columns or ["nanoseconds"]):
        return table
    # Format 1 had whole seconds only.
    lengths = list_lengths(file.read(["actions"])["actions"])
    zeros = lists_of(np.zeros(lengths.sum(), np.int32), lengths).cast(_list_of(pa.int32()))
    table = table.append_column(pa.field("nanoseconds", zeros.type, nullable=False), zeros)
    return table.select(columns) if columns else table


@dataclass(frozen=True, eq=False)
class Episode:
    """`obs` has T+1 rows: row t is the state before step t, and the last row is the final state."""

    episode_id: int
    user_id: Id
    obs: Array
    movie_ids: Array
    actions: Array
    ratings: Array
    rewards: Array
    timestamps: Array
    terminated: bool
    nanoseconds: Array  # after each of the timestamps
    propensities: Array | None = None

    def __len__(self) -> int:
        return len(self.actions)


def step_table(episodes: pa.Table, observation_names: list[str]) -> pa.Table:
    """From a row for each episode to one for each step. Each column of lists loses its plural."""
    lengths = list_lengths(episodes["actions"])
    episode, t = np.repeat(np.arange(len(episodes)), lengths), spans(np.zeros_like(lengths), lengths)
    columns = {name: episodes[name].take(to_arrow(episode)) for name in ("episode_id", "user_id")} | {"t": t}
    for name in episodes.column_names:
        if name != "obs" and pa.types.is_list(episodes[name].type):
            columns[re.sub("ies$", "y", name).removesuffix("s")] = episodes[name].combine_chunks().flatten()
    columns["terminated"] = to_numpy(episodes["terminated"])[episode] & (t == lengths[episode] - 1)
    states = list_values(episodes["obs"]).reshape(-1, len(observation_names))[np.arange(len(t)) + episode]
    return table_of(
        **columns, **{f"obs:{name}": column for name, column in zip(observation_names, states.T, strict=True)}
    )
