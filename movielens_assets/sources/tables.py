"""Reads a whole users or movies file into a table with one row for each id."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import to_arrow
from movielens_assets.common.errors import SourceError
from movielens_assets.common.ids import id_keys
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits, numbers
from movielens_assets.sources.chunks import whole_text
from movielens_assets.sources.columns import Kind
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.layout import find_layout
from movielens_assets.sources.parquet import is_parquet, parquet_blocks
from movielens_assets.tabular.delimited import Columns, Convert


def id_values(columns: Columns, role: str, schema: LogSchema) -> pa.Array:
    """The ids, as text if those of the ratings are."""
    if not schema.is_text(role):
        return to_arrow(numbers.ids(columns[role], role))
    distinct, index = numbers.text_ids(columns[role], role, schema.ids == "text")
    return distinct.take(to_arrow(index))


def read_table(file: SourceFile, kind: Kind, schema: LogSchema, convert: Convert[pa.Table]) -> pa.Table:
    file = replace(file, encoding=schema.encoding)
    parts: list[pa.Table] = []
    if is_parquet(file):
        parts = [
            part
            for batch, _ in parquet_blocks(file, kind, limits.TABLE_BYTES)
            for part in batch.convert(convert)
        ]
    elif found := find_layout(whole_text(file), kind):
        parts = found[1].read(found[0], convert, {})
    if not any(part.num_rows for part in parts):
        raise SourceError(
            f"{file} is empty: expected rows of {', '.join(kind.names)}, but found none. "
            "Remove the file to build without it."
        )
    return pa.concat_tables(parts).combine_chunks()


def one_row_per_id(file: SourceFile, table: pa.Table) -> pa.Table:
    """Sort by the first column's keys, drop exact repeats, and refuse an id whose rows differ."""
    ids = id_keys(table.column(0))
    if np.all(ids[1:] > ids[:-1]):
        return table
    order = np.argsort(ids, kind="stable")
    is_repeat = np.diff(ids[order], prepend=-1) == 0
    repeats = np.flatnonzero(is_repeat)
    later, earlier = table.take(to_arrow(order[repeats])), table.take(to_arrow(order[repeats - 1]))
    if not later.equals(earlier):
        pairs = zip(later.column(0).to_pylist(), later.to_pylist(), earlier.to_pylist(), strict=True)
        clashes = sorted({identity for identity, one, other in pairs if one != other})
        more = f" and {len(clashes) - 5:,} more" if len(clashes) > 5 else ""
        raise SourceError(
            f"{file} has rows that differ for one {table.column_names[0]}: "
            f"{', '.join(map(str, clashes[:5]))}{more}. Keep one row for each id."
        )
    return table.take(to_arrow(order[~is_repeat]))
