"""Reads the users file."""

from collections.abc import Sequence

import pyarrow as pa

from movielens_assets.common.arrays import one_array, table_of
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources.columns import USER_ID, Kind, header_key
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.labels import categories, label_text, split_labels
from movielens_assets.sources.tables import id_values, one_row_per_id, read_table
from movielens_assets.tabular.delimited import Columns

_NAMES = {
    "user_id": (*USER_ID, "id"),
    "gender": ("gender", "sex"),
    "age": ("age", "agegroup", "agerange"),
    "occupation": ("occupation", "occupationid", "job", "profession"),
    "zipcode": ("zipcode", "zip", "postalcode", "postcode"),
}


def read_users(source: SourceFiles, schema: LogSchema) -> pa.Table | None:
    """`user_id` in order, and as text the file's gender, age, occupation, zipcode and `user_columns`."""
    if source.users is None or not schema.has_users:
        return None
    names = _NAMES | {"user_id": (header_key(schema.given("user_id") or "userid"), *_NAMES["user_id"])}
    unnamed = {5: tuple(_NAMES), 2: ("user_id", "")}
    kind = Kind(names, ("user_id",), unnamed, _age_where_numbers_are).with_columns(schema.user_columns)

    def convert(columns: Columns) -> pa.Table:
        labels = {name: label_text(column) for name, column in columns.items() if name != "user_id"}
        return table_of(user_id=id_values(columns, "user_id", schema), **labels)

    table = read_table(source.users, kind, schema, convert)
    return _tidy(source.users, table)


def logged_users(source: SourceFiles, schema: LogSchema, profiles: pa.Table) -> pa.Table:
    """As `read_users` gives them, from each user's `profile`: the `profile_columns` of their first row."""
    labels = split_labels(one_array(profiles["profile"]), len(schema.profile_columns))
    columns = dict(zip(schema.profile_columns, labels, strict=True))
    return _tidy(source.ratings[0], table_of(user_id=profiles["user_id"], **columns))


def _tidy(file: SourceFile, table: pa.Table) -> pa.Table:
    columns = {name: one_array(table[name]) for name in table.column_names}
    for name in columns.keys() - {"user_id", "zipcode"}:
        columns[name] = categories(file, columns[name], name)
    return one_row_per_id(file, table_of(**columns))


def _age_where_numbers_are(header: Sequence[str], rows: list[list[str]]) -> Sequence[str]:
    """MovieLens 100K has age before gender, and 1M has it after."""
    second, third = (sum(row[i][:1].isdigit() for row in rows if len(row) > 2) for i in (1, 2))
    return (header[0], header[2], header[1], *header[3:]) if second > third else header
