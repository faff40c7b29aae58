"""Cuts a users or movies table at a time.

A table is *dated* if it has the column `valid_from`, in nanoseconds since 1970. It may then have many rows
for an id. Either way, its first column is the id, and its rows are in order of id and then time.
"""

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, to_arrow, to_numpy
from movielens_assets.common.ids import id_keys
from movielens_assets.config.log_schema import AVAILABLE, VALID_FROM
from movielens_assets.ratings.bucket import NANO


def is_dated(table: pa.Table) -> bool:
    """Tell whether each row says from when it holds."""
    return VALID_FROM in table.column_names


def has_availability(table: pa.Table) -> bool:
    """Tell whether each row says if its movie can be offered. Users may have a feature of that name."""
    return table.column_names[0] == "movie_id" and AVAILABLE in table.column_names


def rows_before(table: pa.Table, end: int) -> pa.Table:
    """Drop the rows that are dated at or after a Unix second."""
    if not is_dated(table):
        return table
    return rows_where(table, to_numpy(table[VALID_FROM]) < end * NANO)


def rows_of(table: pa.Table, ids: Array) -> pa.Table:
    """Keep the rows whose id has one of these keys."""
    return rows_where(table, np.isin(id_keys(table.column(0)), ids))


def latest_rows(table: pa.Table) -> pa.Table:
    """Keep each id's last row, as an undated table."""
    if not is_dated(table):
        return table
    is_last = np.diff(id_keys(table.column(0)), append=-1) != 0
    return rows_where(table, is_last).drop_columns(VALID_FROM)


def without_undated_availability(table: pa.Table) -> pa.Table:
    """Drop what only recommendations read, so that today's stock changes no version."""
    if is_dated(table) or not has_availability(table):
        return table
    return table.drop_columns(AVAILABLE)


def rows_where(table: pa.Table, keep: Array) -> pa.Table:
    """Keep the rows that a mask selects. If that is all of them, nothing is copied."""
    return table if keep.all() else table.filter(to_arrow(keep))
