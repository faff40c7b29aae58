"""Per-step Parquet for RLlib's new API stack."""

import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.arrays import rows_as_lists, table_of
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.transitions import Observer, step_columns
from movielens_assets.observations.steps import Steps


def parquet_part(episodes: pa.Table, observer: Observer, options: ExportOptions) -> pa.Buffer:
    tables = (_transitions(part, observer, options.gamma) for part in observer.slices(episodes))
    first = next(tables)
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, first.schema, compression="zstd", write_statistics=["eps_id"]) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return sink.getvalue()


def _transitions(episodes: pa.Table, observer: Observer, gamma: float) -> pa.Table:
    steps = Steps.of(episodes)
    return table_of(
        **step_columns(episodes, steps),
        returns_to_go=steps.returns_to_go(gamma),
        obs=rows_as_lists(observer.flat(steps)),
        new_obs=rows_as_lists(observer.flat(steps, after=True)),
    )
