"""An external sort's first half: parsed blocks go to disk by user, and come back as ranges of users."""

import os
import threading
from dataclasses import dataclass
from typing import IO

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.errors import StoreError
from movielens_assets.ratings.ordering import stable_order
from movielens_assets.sources import Ratings

_SAMPLES_PER_BUCKET = 256


@dataclass(frozen=True)
class SortedRun:
    """One block's ratings on disk, sorted by user."""

    columns: list[tuple[int, np.dtype[np.generic]]]  # offset and type of user, movie, rating and time
    rows: int
    sampled_users: Array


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
        columns = [users, _narrowed(ratings.movie_id), ratings.rating, ratings.timestamp.astype(np.uint32)]
        if (users[1:] < users[:-1]).any():
            order = stable_order(users)
            columns = [column.take(order) for column in columns]
        placed = [(self._write(column), column.dtype) for column in columns]
        return SortedRun(placed, len(users), columns[0][:: self._stride].astype(np.int64))

    def plan_buckets(self, runs: list[SortedRun]) -> list[list[tuple[SortedRun, int, int]]]:
        """For each bucket, in order of user id, the rows that it takes from each run."""
        samples = np.sort(np.concatenate([run.sampled_users for run in runs]))
        count = -(-sum(run.rows for run in runs) // self._bucket_rows)
        first_users = np.unique(samples[np.arange(1, count) * len(samples) // count])
        buckets: list[list[tuple[SortedRun, int, int]]] = [[] for _ in range(len(first_users) + 1)]
        for run in runs:
            users = self._read(run.columns[0], 0, run.rows)
            edges = np.concatenate([[0], np.searchsorted(users, first_users), [run.rows]])
            for bucket in np.flatnonzero(np.diff(edges)):
                buckets[bucket].append((run, int(edges[bucket]), int(edges[bucket + 1])))
        return [pieces for pieces in buckets if pieces]

    def read(self, pieces: list[tuple[SortedRun, int, int]]) -> list[Array]:
        return [
            np.concatenate([self._read(run.columns[column], start, stop) for run, start, stop in pieces])
            for column in range(4)
        ]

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
