"""Reads what the users and the movies tables share: numbers, dates and availability."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, table_of, to_arrow, to_numpy, with_nulls
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import stable_order
from movielens_assets.common.text import quoted
from movielens_assets.config.log_schema import AVAILABLE, NONE, UPDATED_AT, VALID_FROM, LogSchema
from movielens_assets.sources import numbers, values
from movielens_assets.sources.columns import OTHER, BadHeaderError, Header, TableKind, header_key
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.layout import SAMPLE_ROWS
from movielens_assets.sources.tables import read_table, table_blocks
from movielens_assets.sources.times import TimeReader
from movielens_assets.sources.values import SpellingError, as_text, is_missing, read_present
from movielens_assets.tabular.delimited import BadValueError, Columns, Convert

# The key of a column that has a role starts with this, so that no feature's name can be taken for it.
ROLE = "role:"
_USUAL_NAMES = {
    VALID_FROM: ("validfrom", "effectivefrom", "dbtvalidfrom", "updatedat"),
    AVAILABLE: ("available", "instock"),
}
_ANSWERS = {
    "yes": True,
    "y": True,
    "true": True,
    "t": True,
    "no": False,
    "n": False,
    "false": False,
    "f": False,
}


@dataclass(frozen=True)
class AttributeKind(TableKind):
    """Describes a users or movies table.

    Attributes:
        roles: For each of `valid_from` and `available` that the table may have, what the recipe gives for it.
    """

    roles: dict[str, str | None] = field(default_factory=dict)

    def locate(self, header: Sequence[str], own_count: int) -> dict[str, int]:
        """Find the named columns, and then those with a role. One column can't be both."""
        found = super().locate(header, own_count)
        for role, given in self.roles.items():
            position = _find_role(role, given, header)
            if position is None:
                continue
            found = {key: at for key, at in found.items() if at != position or not key.startswith(OTHER)}
            if position in found.values():
                raise BadHeaderError(
                    f"the column {quoted(header[position])} can't be a feature or an id, and {role} too.",
                    set_keys("Leave it out of the features, or take away its role", f"columns.{role}=none"),
                )
            found[ROLE + role] = position
        return found


def _find_role(role: str, given: str | None, header: Sequence[str]) -> int | None:
    """Find a role's column. The recipe's `valid_from` is for both tables, so one of them may lack it."""
    if given == NONE:
        return None
    names = [header_key(name) for name in header]
    if given and header_key(given) in names:
        return names.index(header_key(given))
    if given and given.isdecimal() and 1 < int(given) <= len(header):
        return int(given) - 1
    if given and role == AVAILABLE:
        raise BadHeaderError(f"no column is called {quoted(given)}; found {quoted(', '.join(header))}.")
    return next((names.index(name) for name in _USUAL_NAMES[role] if name in names), None)


def read_attributes(
    file: SourceFile,
    kind: AttributeKind,
    schema: LogSchema,
    number_keys: list[str],
    convert: Convert[pa.Table],
) -> pa.Table:
    """Read a users or movies table, in order of id and then time. Rows may still repeat.

    The result has the columns that `convert` makes of each batch, the id first. Then come the numbers, which
    are null where they are missing, and `available` and `valid_from` if the file has them. If the file's
    dates are only each id's last update, that column is called `updated_at` instead.
    """
    is_last_update = False

    def whole_column(key: str) -> Iterator[pa.Array]:
        for block in table_blocks(file, kind, schema):
            if key in block.header.positions:
                yield from block.convert(itemgetter(key))

    def convert_batch(header: Header, columns: Columns) -> pa.Table:
        nonlocal is_last_update
        table = convert({key: column for key, column in columns.items() if not key.startswith(ROLE)})
        for key in number_keys:
            reader = numbers.NumberReader(key, columns[key].slice(0, SAMPLE_ROWS), partial(whole_column, key))
            read = reader.read_or_nan(columns[key])
            table = table.append_column(key, with_nulls(read, np.isnan(read)))
        for role in kind.roles:
            if ROLE + role in columns:
                name = header.name_of(ROLE + role)
                is_last_update |= header_key(name) == "updatedat"
                read = _read_role(role, name, columns[ROLE + role], partial(whole_column, ROLE + role))
                table = table.append_column(role, to_arrow(read))
        return table

    table = _with_roles_filled(read_table(file, kind, schema, convert_batch))
    return _in_order(table, is_last_update)


def row_times(table: pa.Table) -> Array | None:
    """Return the time from which each row holds, if the table is dated."""
    return to_numpy(table[VALID_FROM]) if VALID_FROM in table.column_names else None


def _read_role(role: str, name: str, column: pa.Array, whole_column: "partial[Iterator[pa.Array]]") -> Array:
    """Read a role's column. A row without a date has always held, and one without an answer is available."""
    is_absent = is_missing(column, role)
    try:
        if role == AVAILABLE:
            return read_present(column, is_absent, partial(_read_answers, name), np.True_)
        reader = TimeReader(column.slice(0, SAMPLE_ROWS), whole_column, name=name, is_of_events=False)
        return read_present(column, is_absent, reader.read_nanoseconds, np.int64(0))
    except BadValueError as error:
        hint = set_keys("To read the table without this column, build", f"columns.{role}=none")
        raise BadValueError(error.row, str(error), error.column, (*error.hints, hint)) from None


def _read_answers(name: str, column: pa.Array) -> Array:
    return values.parse_distinct(as_text(column), name, _parse_answer, bool)


def _parse_answer(text: str) -> bool:
    """Read yes or no. A count, such as the pieces in stock, means yes if it is above 0."""
    if text.lower() in _ANSWERS:
        return _ANSWERS[text.lower()]
    count = numbers.exact_number(text)
    if count is None:
        raise SpellingError("is not yes or no")
    return count > 0


def _with_roles_filled(table: pa.Table) -> pa.Table:
    """Fill in the roles for those parts of a table that lack their columns."""
    columns = {name: table[name] for name in table.column_names}
    for role, absent in ((VALID_FROM, np.zeros(1, np.int64)), (AVAILABLE, np.ones(1, bool))):
        if role in columns and columns[role].null_count and not pa.types.is_string(columns[role].type):
            columns[role] = columns[role].fill_null(to_arrow(absent)[0])
    return table_of(**columns)


def _in_order(table: pa.Table, is_last_update: bool) -> pa.Table:
    keys = id_keys(table.column(0))
    times = row_times(table)
    order = stable_order(keys, times, is_nearly_sorted=times is None)
    if (np.diff(order) < 0).any():
        table = table.take(to_arrow(order))
    if times is None or not is_last_update:
        return table
    has_history = ((np.diff(keys[order]) == 0) & (np.diff(times[order]) != 0)).any()
    return table if has_history else table.rename_columns({VALID_FROM: UPDATED_AT})
