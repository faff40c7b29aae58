"""An external sort's first half: parsed blocks go to disk by user, and come back as ranges of users."""

import os
import threading
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.errors import StoreError
from movielens_assets.ratings.ordering import stable_order
from movielens_assets.sources import Ratings

_SAMPLES_PER_BUCKET = 256


@dataclass(frozen=True)
class SortedRun:
    """One block's ratings on disk, sorted by user."""

    columns: dict[str, tuple[int, np.dtype[np.generic]]]  # each one's offset and type
    rows: int
    sampled_users: Array


class RunSlice(NamedTuple):
    """The rows that one bucket takes from a run."""

    number: int  # of the run
    run: SortedRun
    start: int
    stop: int


class Spill:
    """Safe to use from several threads."""

    def __init__(self, file: IO[bytes], bucket_rows: int) -> None:
        self._descriptor = file.fileno()
        self._end = 0
        self._lock = threading.Lock()
        self._bucket_rows = bucket_rows
        self._stride = max(1, bucket_rows // _SAMPLES_PER_BUCKET)

    def add(self, ratings: Ratings) -> SortedRun:
        users = _narrowed(ratings.user_id)
        columns = ratings.columns() | {
            "user_id": users,
            "movie_id": _narrowed(ratings.movie_id),
            "timestamp": ratings.timestamp.astype(np.uint32),
        }
        if (users[1:] < users[:-1]).any():
            order = stable_order(users)
            columns = {name: column.take(order) for name, column in columns.items()}
        placed = {name: (self._write(column), column.dtype) for name, column in columns.items()}
        return SortedRun(placed, len(users), columns["user_id"][:: self._stride].astype(np.int64))

    def plan_buckets(self, runs: list[SortedRun]) -> list[list[RunSlice]]:
        """For each bucket, in order of user id, the rows that it takes from each run."""
        samples = np.sort(np.concatenate([run.sampled_users for run in runs]))
        count = -(-sum(run.rows for run in runs) // self._bucket_rows)
        first_users = np.unique(samples[np.arange(1, count) * len(samples) // count])
        buckets: list[list[RunSlice]] = [[] for _ in range(len(first_users) + 1)]
        for number, run in enumerate(runs):
            users = self._read(run.columns["user_id"], 0, run.rows)
            edges = np.concatenate([[0], np.searchsorted(users, first_users), [run.rows]])
            for bucket in np.flatnonzero(np.diff(edges)):
                buckets[bucket].append(RunSlice(number, run, int(edges[bucket]), int(edges[bucket + 1])))
        return [pieces for pieces in buckets if pieces]

    def read(self, pieces: list[RunSlice]) -> Ratings:
        def column(name: str, piece: RunSlice) -> Array:
            if name not in piece.run.columns:  # a block of whole seconds, among others with fractions
                return np.zeros(piece.stop - piece.start, np.uint32)
            return self._read(piece.run.columns[name], piece.start, piece.stop)

        names = {name for piece in pieces for name in piece.run.columns}
        return Ratings(**{name: np.concatenate([column(name, piece) for piece in pieces]) for name in names})

    def _write(self, column: Array) -> int:
        with self._lock:
            offset, self._end = self._end, self._end + column.nbytes
        data, written = np.ascontiguousarray(column).view(np.uint8), 0
        try:
            while written < len(data):
                written += os.pwrite(self._descriptor, data[written:].data, offset + written)
        except OSError as error:
            raise StoreError(f"Can't write the scratch file for sorting: {error.strerror}.") from error
        return offset

    def _read(self, column: tuple[int, np.dtype[np.generic]], start: int, stop: int) -> Array:
        offset, dtype = column
        data = os.pread(self._descriptor, (stop - start) * dtype.itemsize, offset + start * dtype.itemsize)
        return np.frombuffer(data, dtype, stop - start)


def _narrowed(ids: Array) -> Array:
    return ids.astype(np.int32) if ids.max(initial=0) < 2**31 else ids
