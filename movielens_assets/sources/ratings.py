from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import csv

from movielens_assets.arrays import Array, to_numpy
from movielens_assets.sources.source import Source


@dataclass(frozen=True)
class Ratings:
    user_id: Array
    movie_id: Array
    rating: Array
    timestamp: Array


@dataclass(frozen=True)
class RatingBlock:
    data: bytes
    fraction: float

    def parse(self) -> Ratings:
        head = self.data[:30]
        types = {"u": pa.int64(), "m": pa.int64(), "r": pa.float32(), "t": pa.int64()}
        table = csv.read_csv(
            pa.py_buffer(self.data),
            csv.ReadOptions(
                use_threads=False,
                column_names=list("u1m2r3t" if b"::" in head else "umrt"),
                skip_rows=int(b"user" in head),
            ),
            csv.ParseOptions(delimiter=":" if b"::" in head else "\t" if b"\t" in head else ","),
            csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
        return Ratings(*map(to_numpy, table.columns))


def rating_blocks(source: Source) -> Iterator[RatingBlock]:
    total, done = sum(file.size for file in source.ratings), 0
    for file in source.ratings:
        with file.open() as stream:
            while data := stream.read(8 << 20) + stream.readline():
                done += len(data)
                yield RatingBlock(data, done / total)
