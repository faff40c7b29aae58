"""The stored columns: one row holds one episode of T steps."""

from dataclasses import dataclass

import pyarrow as pa

from movielens_assets.arrays import Array


def _list_of(item: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", item, nullable=False))


SCHEMA = pa.schema(
    pa.field(name, kind, nullable=False)
    for name, kind in {
        "episode_id": pa.int64(),
        "user_id": pa.int64(),
        "obs": _list_of(_list_of(pa.float32())),
        "movie_ids": _list_of(pa.int64()),
        "actions": _list_of(pa.int32()),
        "ratings": _list_of(pa.float32()),
        "rewards": _list_of(pa.float32()),
        "timestamps": _list_of(pa.int64()),
        "terminated": pa.bool_(),
    }.items()
)


@dataclass(frozen=True, eq=False)
class Episode:
    """`obs` has T+1 rows: row t is the state before step t, and the last row is the final state."""

    episode_id: int
    user_id: int
    obs: Array
    movie_ids: Array
    actions: Array
    ratings: Array
    rewards: Array
    timestamps: Array
    terminated: bool

    def __len__(self) -> int:
        return len(self.actions)
