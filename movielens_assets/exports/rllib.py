"""Per-step Parquet for RLlib's new API stack."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.common.arrays import rows_as_lists, table_of
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.transitions import Transitions


def write_parquet(runs: Iterator[Transitions], options: ExportOptions, path: Path) -> None:
    tables = (_table(run, options.gamma) for run in runs)
    first = next(tables)
    with (
        pa.OSFile(str(path), "wb") as file,
        pq.ParquetWriter(file, first.schema, compression="zstd", write_statistics=["eps_id"]) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _table(run: Transitions, gamma: float) -> pa.Table:
    obs, new_obs = map(rows_as_lists, run.flat())
    return table_of(**run.columns(), returns_to_go=run.returns_to_go(gamma), obs=obs, new_obs=new_obs)
