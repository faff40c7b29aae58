"""Reads the users file."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.arrays import one_array, strings, table_of, to_numpy
from movielens_assets.errors import SourceError
from movielens_assets.sources import limits, numbers
from movielens_assets.sources.columns import USER_ID, Kind
from movielens_assets.sources.files import SourceFile, SourceFiles
from movielens_assets.sources.labels import usual_spellings
from movielens_assets.sources.tables import one_row_per_id, read_table
from movielens_assets.tabular.delimited import Columns

_NAMES = {
    "user_id": (*USER_ID, "id"),
    "gender": ("gender", "sex"),
    "age": ("age", "agegroup", "agerange"),
    "occupation": ("occupation", "occupationid", "job", "profession"),
    "zipcode": ("zipcode", "zip", "postalcode", "postcode"),
}


def read_users(source: SourceFiles) -> pa.Table | None:
    """`user_id` in order, and those of gender, age, occupation and zipcode that the file has, as text."""
    if source.users is None:
        return None
    kind = Kind(_NAMES, required=("user_id",), unnamed={5: tuple(_NAMES)}, reorder=_age_where_numbers_are)
    table = read_table(source.users, kind, _convert)
    columns = {name: one_array(table[name]) for name in table.column_names}
    for name in columns.keys() & {"gender", "age", "occupation"}:
        columns[name] = _categories(source.users, columns[name], name)
    return one_row_per_id(source.users, table_of(**columns))


def _age_where_numbers_are(header: Sequence[str], rows: list[list[str]]) -> Sequence[str]:
    """MovieLens 100K has age before gender, and 1M has it after."""
    second, third = (sum(row[i][:1].isdigit() for row in rows if len(row) > 2) for i in (1, 2))
    return (header[0], header[2], header[1], *header[3:]) if second > third else header


def _convert(columns: Columns) -> pa.Table:
    ids = numbers.ids(columns["user_id"], "user_id")
    return table_of(
        user_id=ids, **{name: _text(column) for name, column in columns.items() if name != "user_id"}
    )


def _text(column: pa.Array) -> pa.Array:
    texts = numbers.as_text(column)
    is_missing = pc.invert(pc.binary_length(texts).cast(pa.bool_()))
    if pa.types.is_floating(column.type):
        is_missing = pc.is_nan(column)
    return pc.if_else(is_missing, pa.nulls(len(texts), pa.string()), texts)


def _without_decimals(label: str) -> str:
    """A column of whole numbers that has a gap comes back from pandas as floats."""
    if re.fullmatch(r"[0-9]{1,9}[.,][0-9]+([eE]\+0?[0-9])?", label):
        number = float(label.replace(",", "."))
        return str(int(number)) if number.is_integer() else label
    return label


def _categories(file: SourceFile, texts: pa.Array, name: str) -> pa.Array:
    encoded = texts.dictionary_encode()
    if len(encoded.dictionary) > limits.CATEGORIES:
        raise SourceError(
            f"{file} has more than the limit of {limits.CATEGORIES:,} different values of {name}."
        )
    labels = [_without_decimals(label) for label in encoded.dictionary.to_pylist()]
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(to_numpy(encoded.indices.drop_null())).tolist(), strict=True):
        counts[label] += count
    usual = usual_spellings(counts)
    return strings([usual[label] for label in labels]).take(encoded.indices)
