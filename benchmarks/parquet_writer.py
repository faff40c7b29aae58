"""Times our Parquet writer beside pyarrow's, on the joined buckets of a store's newest snapshot.

python benchmarks/parquet_writer.py STORE
"""

import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets import load_episodes
from movielens_assets.episodes.histories import arrow_column
from movielens_assets.episodes.parquet import parquet_file
from movielens_assets.episodes.pipeline import Pipeline
from movielens_assets.ratings.raw_tables import RawTables


def with_pyarrow(batch):
    table = pa.table([arrow_column(batch, field) for field in batch.schema], schema=batch.schema)
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", compression_level=1, write_statistics=False)
    return sink.getvalue()


def best_seconds(function, items):
    times = []
    for _ in range(5):
        started = time.process_time()
        results = [function(item) for item in items]
        times.append(time.process_time() - started)
    return min(times), results


def main():
    episodes = load_episodes(sys.argv[1])
    tables = RawTables(episodes.store, episodes.record.raw)
    context, buckets = Pipeline.of(tables, episodes.as_of, episodes.recipe).plan.tasks()
    seconds, batches = best_seconds(context.join, [place for _, place in buckets])
    print(f"Reading and joining {episodes.steps:,} steps: {seconds:.3f} CPU s")
    for writer in (parquet_file, with_pyarrow):
        seconds, files = best_seconds(writer, batches)
        print(f"{writer.__name__}: {seconds:.3f} CPU s, {sum(map(len, files)) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
