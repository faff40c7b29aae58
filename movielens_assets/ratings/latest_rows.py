"""Refuses a table that holds only each id's latest row, if such a row is newer than the id's steps."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import one_array, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.config.log_schema import AVAILABLE, UPDATED_AT
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.sources import SourceFile


def refuse_later_updates(file: SourceFile | None, table: pa.Table, seen: FirstSeen) -> None:
    """Refuse a table whose `updated_at` shows that steps would get features from their own future.

    Hiding such a row's values would leak too, because it would tell that the row is going to change.

    Args:
        file: The table's file.
        table: The table, with one row for each id.
        seen: The time of each id's first rating.
    """
    if not _has_features(table):
        return
    places, is_rated = find_sorted(seen.ids, id_keys(table.column(0)))
    updates = to_numpy(table[UPDATED_AT])
    first_ratings = seen.times[places]
    late = np.flatnonzero(is_rated & (updates > first_ratings))
    if len(late) == 0:
        return
    row = int(late[0])
    raise SourceError(
        f"{file} holds only the latest row of each id, and {len(late):,} row(s) were updated after steps "
        f"that would use them. For example, {table.column_names[0]} {table.column(0)[row]} has a step at "
        f"{_spelled(first_ratings[row])}, and an updated_at of {_spelled(updates[row])}. Those steps would "
        "know the future. Supply the table's history, with a row for each change and a valid_from column.",
        set_keys(
            "Or accept the leak: remove that column, or read both tables as undated",
            "columns.valid_from=none",
        ),
    )


def _has_features(table: pa.Table) -> bool:
    names = set(table.column_names[1:]) - {UPDATED_AT}
    if table.column_names[0] == "user_id":
        return bool(names)
    has_labels = len(pc.list_flatten(one_array(table["genres"]))) > 0
    return has_labels or bool(names - {"title", "genres", AVAILABLE})


def _spelled(nanoseconds: np.int64) -> str:
    return str(np.datetime_as_string(np.datetime64(int(nanoseconds), "ns"), "auto")).replace("T", " ")
