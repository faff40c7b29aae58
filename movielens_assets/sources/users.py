"""Reads the users table, from the users file or from columns of the log."""

from collections.abc import Sequence

import pyarrow as pa

from movielens_assets.common.arrays import Array, one_array, table_of, to_numpy
from movielens_assets.config.feature_columns import column_names, number_names
from movielens_assets.config.log_schema import VALID_FROM, LogSchema
from movielens_assets.sources.attributes import AttributeKind, read_attributes, row_times
from movielens_assets.sources.columns import USER_ID_NAMES, header_key
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.labels import categories, label_text, split_labels
from movielens_assets.sources.tables import id_values, table_blocks, without_repeats
from movielens_assets.tabular.delimited import Columns

_NAMES = {
    "user_id": (*USER_ID_NAMES, "id"),
    "gender": ("gender", "sex"),
    "age": ("age", "agegroup", "agerange"),
    "occupation": ("occupation", "occupationid", "job", "profession"),
    "zipcode": ("zipcode", "zip", "postalcode", "postcode"),
}


def read_users(source: SourceFiles, schema: LogSchema) -> pa.Table | None:
    """Read the users file, or return None if there is none to use.

    The table has `user_id`, those of gender, age, occupation and zipcode that the file has, and the recipe's
    `user_columns`. Categories are text. `read_attributes` describes the order, the numbers and the dates.
    """
    if source.users is None or not schema.has_users:
        return None
    kind = _kind(schema)
    numbers = [kind.key_of(name) for name in number_names(schema.user_columns)]

    def convert(columns: Columns) -> pa.Table:
        labels = {
            key: label_text(column) for key, column in columns.items() if key not in ("user_id", *numbers)
        }
        return table_of(user_id=id_values(columns, "user_id", schema), **labels)

    table = read_attributes(source.users, kind, schema, numbers, convert)
    return _tidy(source.users, table, row_times(table))


def ignored_user_columns(file: SourceFile, schema: LogSchema) -> list[str]:
    """List the columns of the users table that reading it doesn't use."""
    first = next(table_blocks(file, _kind(schema), schema), None)
    return first.header.names_except(first.header.positions) if first else []


def logged_users(source: SourceFiles, schema: LogSchema, profiles: pa.Table) -> pa.Table:
    """Make the table that `read_users` would give from the `user_columns` of the log itself.

    Args:
        source: The log's files.
        schema: Its `profile_columns` name the table's columns.
        profiles: Each user's `user_id`, the `first_time` at which the user appears, and the `profile` that
            joins the labels of that first row.
    """
    labels = split_labels(one_array(profiles["profile"]), len(schema.profile_columns))
    columns = dict(zip(column_names(schema.profile_columns), labels, strict=True))
    for name in number_names(schema.profile_columns):
        columns[name] = columns[name].cast(pa.float32())
    table = table_of(user_id=profiles["user_id"], **columns)
    return _tidy(source.ratings[0], table, to_numpy(profiles["first_time"]))


def _kind(schema: LogSchema) -> AttributeKind:
    """Describe the table. Its id may also have the name that the recipe gives to the log's."""
    id_names = (header_key(schema.given("user_id") or "userid"), *_NAMES["user_id"])
    kind = AttributeKind(
        _NAMES | {"user_id": id_names},
        required=("user_id",),
        assumed_headers={5: tuple(_NAMES), 2: ("user_id", "")},
        reorder=_order_age_and_gender,
        roles={VALID_FROM: schema.columns.get(VALID_FROM)},
    )
    return kind.with_columns(column_names(schema.user_columns))


def _tidy(file: SourceFile, table: pa.Table, times: Array | None = None) -> pa.Table:
    """Give each label one spelling, and drop repeated rows. Zip codes are kept exactly."""
    columns = {name: one_array(table[name]) for name in table.column_names}
    for name in table.column_names:
        if name not in ("user_id", "zipcode") and pa.types.is_string(columns[name].type):
            columns[name] = categories(file, columns[name], "user_columns", name, times)
    return without_repeats(file, table_of(**columns))


def _order_age_and_gender(header: Sequence[str], rows: list[list[str]]) -> Sequence[str]:
    """Put `age` where the numbers are. MovieLens 100K has it before gender, and 1M has it after."""
    full_rows = [row for row in rows if len(row) > 2]
    numbers_in_second = sum(row[1][:1].isdigit() for row in full_rows)
    numbers_in_third = sum(row[2][:1].isdigit() for row in full_rows)
    if numbers_in_second > numbers_in_third:
        return (header[0], header[2], header[1], *header[3:])
    return header
