"""The stored columns of episodes, and the forms that their rows take in Python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.common.arrays import (
    Array,
    list_lengths,
    lists_of,
    table_of,
    to_numpy,
)
from movielens_assets.common.ids import Id
from movielens_assets.encoders.features import Feature

# What each column that has a value for each step is called in a table of steps.
STEP_COLUMNS = {
    "movie_ids": "movie_id",
    "actions": "action",
    "ratings": "rating",
    "rewards": "reward",
    "timestamps": "timestamp",
    "nanoseconds": "nanosecond",
    "propensities": "propensity",
    "state_times": "state_time",
}
# These have a list for each step, which may be empty.
FEEDBACK_COLUMNS = ("feedback_times", "feedback_ratings")
# Each feature of the context has a column, whose name starts with this.
CONTEXT_PREFIX = "context:"


def _list_of(item: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", item, nullable=False))


def episode_schema(
    text_users: bool,
    text_movies: bool,
    has_propensities: bool,
    *,
    context: Sequence[Feature] = (),
    has_requests: bool = False,
    has_feedback: bool = False,
) -> pa.Schema:
    """Return the columns of a file of episodes, in which one row holds one episode."""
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
    }
    if has_propensities:
        kinds["propensities"] = _list_of(pa.float64())
    kinds |= {CONTEXT_PREFIX + feature.name: _list_of(pa.float32()) for feature in context}
    if has_requests:
        kinds["state_times"] = _list_of(pa.int64())
    if has_feedback:
        kinds["feedback_times"] = _list_of(_list_of(pa.int64()))
        kinds["feedback_ratings"] = _list_of(_list_of(pa.float32()))
    return pa.schema(pa.field(name, kind, nullable=False) for name, kind in kinds.items())


def read_parquet(data: bytes | pa.Buffer, columns: list[str]) -> pa.Table:
    """Read these columns of a file of episodes."""
    file = pq.ParquetFile(pa.BufferReader(data))
    table = file.read(columns)
    if "nanoseconds" in columns and "nanoseconds" not in table.column_names:
        # Files of format 1 have whole seconds only.
        lengths = list_lengths(file.read(["actions"])["actions"])
        zeros = lists_of(np.zeros(lengths.sum(), np.int32), lengths).cast(_list_of(pa.int32()))
        table = table.append_column(pa.field("nanoseconds", zeros.type, nullable=False), zeros).select(
            columns
        )
    return table


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode is one user's steps in order of time, or one session's. Its arrays are read-only.

    An episode of T steps has T actions, T rewards and T + 1 observations.

    Attributes:
        episode_id: A number that follows from the user and the session.
        user_id: The user, as the log names them.
        obs: Row t is the state before step t, and the last row is the final state.
        movie_ids: The movie of each step, as the log names it.
        actions: The code of each step's movie.
        ratings: The rating of each step, as the log has it.
        rewards: The scaled ratings.
        timestamps: The time of each step, in whole Unix seconds.
        terminated: Whether the episode really ended, and was not just cut off by the end of the log.
        nanoseconds: The fraction of a second after each timestamp.
        propensities: The logging policy's probability of each action, if the log has them.
        context: Each step's code or number for each feature of the context, by name, if there is any.
        state_times: The time of each step's state in nanoseconds, if the log has requests. That is the time
            of the first step of its request.
        feedback_times: If feedback is credited to offers, an Arrow array with a list for each step: the times
            of its feedback, in nanoseconds.
        feedback_ratings: The ratings of that feedback. A step's rating is the offer's own plus these.
    """

    episode_id: int
    user_id: Id
    obs: Array
    movie_ids: Array
    actions: Array
    ratings: Array
    rewards: Array
    timestamps: Array
    terminated: bool
    nanoseconds: Array
    propensities: Array | None = None
    context: dict[str, Array] | None = None
    state_times: Array | None = None
    feedback_times: pa.Array | None = None
    feedback_ratings: pa.Array | None = None

    def __len__(self) -> int:
        return len(self.actions)


def split_episodes(table: pa.Table) -> Iterator[Episode]:
    """Yield a table's rows as episodes, whose arrays are views of the table."""
    for batch in table.to_batches():
        if len(batch) == 0:
            continue
        lengths = to_numpy(batch["actions"].value_lengths()).tolist()
        steps = {name: to_numpy(batch[name].flatten()) for name in STEP_COLUMNS if name in batch.schema.names}
        steps |= {name: batch[name].flatten() for name in FEEDBACK_COLUMNS if name in batch.schema.names}
        context = {
            name.removeprefix(CONTEXT_PREFIX): to_numpy(batch[name].flatten())
            for name in batch.schema.names
            if name.startswith(CONTEXT_PREFIX)
        }
        obs = to_numpy(batch["obs"].flatten().flatten()).reshape(sum(lengths) + len(lengths), -1)
        episode_ids = to_numpy(batch["episode_id"])
        user_ids = to_numpy(batch["user_id"])
        terminated = to_numpy(batch["terminated"])

        start = 0
        for row, length in enumerate(lengths):
            stop = start + length
            # Each earlier episode has one more observation than steps.
            states = obs[start + row : stop + row + 1]
            own: dict[str, Any] = {name: column[start:stop] for name, column in steps.items()}
            if context:
                own["context"] = {name: column[start:stop] for name, column in context.items()}
            yield Episode(episode_ids[row], user_ids[row], states, terminated=terminated[row], **own)
            start = stop


def episode_row(episode: Episode) -> pa.Table:
    """Turn an episode back into a table of one row, without `obs`."""
    values = {name: value for name, value in vars(episode).items() if name not in ("obs", "context")}
    values |= {CONTEXT_PREFIX + name: value for name, value in (episode.context or {}).items()}
    columns = {}
    for name, value in values.items():
        if isinstance(value, np.ndarray | pa.Array):
            columns[name] = lists_of(value, np.array([len(value)]))
        elif value is not None:
            columns[name] = pa.array([np.asarray(value).item()])
    return table_of(**columns)
