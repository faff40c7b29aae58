"""Writes per-step Parquet for RLlib's new API stack."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.common.arrays import rows_as_lists, table_of
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.transitions import Transitions


def write_parquet(chunks: Iterator[Transitions], options: ExportOptions, path: Path) -> None:
    """Write one file with a row for each step. There must be at least one chunk."""
    tables = (_table(chunk, options.gamma) for chunk in chunks)
    first = next(tables)
    with (
        pa.OSFile(str(path), "wb") as file,
        pq.ParquetWriter(file, first.schema, compression="zstd", write_statistics=["eps_id"]) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _table(chunk: Transitions, gamma: float) -> pa.Table:
    lists = {name: rows_as_lists(matrix) for name, matrix in chunk.matrices().items()}
    return table_of(**chunk.columns(), returns_to_go=chunk.returns_to_go(gamma), **lists)
