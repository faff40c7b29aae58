"""Hashes the columns of a log that have no role, such as an order's number.

Two rows with the same user, movie and time are separate steps if they differ in such a column. Only that
difference matters, so each row keeps one hash in place of the values.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from movielens_assets.common.arrays import Array, spans, strings, to_numpy
from movielens_assets.common.ids import id_keys, mix
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.values import as_text

# The key of each such column starts with this, among the columns that a reader hands over.
DETAIL = "detail."

# What pandas, Polars, R, Spark, DuckDB and SQL call the column that numbers the rows.
_INDEX_NAME = re.compile(
    r"index|unnamed0\d*|(index)?level\d|nulldaskindex|row(id|nr|num|number|names?|index)"
)
_INDEX_NAME_IF_FIRST = re.compile(r"|x|1|c0|column0+")


def is_index(header: Sequence[str], position: int) -> bool:
    """Say whether a column only numbers the rows, and so tells nothing about them."""
    if _INDEX_NAME.fullmatch(header_key(header[position])):
        return True
    return all(_INDEX_NAME_IF_FIRST.fullmatch(header_key(name)) for name in header[: position + 1])


def detail_positions(header: Sequence[str], taken: Collection[int]) -> dict[str, int]:
    """Give a key and the position of each column that is neither taken by a role nor an index."""
    positions: dict[str, int] = {}
    for position, name in enumerate(header):
        if position in taken or is_index(header, position):
            continue
        key = DETAIL + header_key(name)
        if key in positions:
            key = f"{key}.{position}"
        positions[key] = position
    return positions


def hash_rows(columns: Mapping[str, pa.Array]) -> Array:
    """Hash each row to a non-negative int64.

    The order of the columns doesn't matter, and an empty cell counts as if its column were absent. So the
    parts of one table agree, even if a later part has gained a column.
    """
    return (_hash_fields(columns) >> np.uint64(1)).view(np.int64)


def _hash_fields(columns: Mapping[str, pa.Array]) -> Array:
    """Add up the hashes of the columns, each scrambled by its name."""
    total = np.zeros(len(next(iter(columns.values()))), np.uint64)
    for name, column in columns.items():
        odd_factor = np.uint64(xxhash.xxh3_64_intdigest(name.encode()) | 1)
        if pa.types.is_dictionary(column.type) and not column.null_count:
            total += mix(_hash_values(column.dictionary) * odd_factor).take(to_numpy(column.indices))
        else:
            total += mix(_hash_values(column) * odd_factor)
    return total


def _hash_values(column: pa.Array) -> Array:
    """Hash the values of a column of any type to uint64. A null or an empty text gives 0."""
    kind = column.type
    if column.null_count:
        hashes = np.zeros(len(column), np.uint64)
        if column.null_count < len(column):
            hashes[to_numpy(column.is_valid())] = _hash_values(column.drop_null())
        return hashes
    if len(column) == 0 or (pa.types.is_struct(kind) and kind.num_fields == 0):
        return np.zeros(len(column), np.uint64)
    if isinstance(kind, pa.BaseExtensionType):
        return _hash_values(column.storage)
    if pa.types.is_dictionary(kind):
        return _hash_values(column.dictionary).take(to_numpy(column.indices))
    if pa.types.is_struct(kind):
        return _hash_fields(dict(zip(kind.names, column.flatten(), strict=True)))
    if pa.types.is_map(kind):
        return _hash_lists(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if pa.types.is_nested(kind):
        return _hash_lists(column)
    if pa.types.is_integer(kind):
        return _hash_integers(to_numpy(column))
    if pa.types.is_floating(kind):
        return _hash_floats(to_numpy(column).astype(np.float64))
    if pa.types.is_timestamp(kind):
        return _hash_integers(to_numpy(column.cast(pa.timestamp("ns", kind.tz), safe=False).view(pa.int64())))
    return _hash_texts(column)


def _hash_integers(values: Array) -> Array:
    """Hash whole numbers, so that 0 stays apart from an empty cell."""
    return mix(values.astype(np.uint64) ^ np.uint64(1 << 63))


def _hash_floats(values: Array) -> Array:
    """Hash floats. A whole one hashes as its integer, since pandas turns integers with gaps into floats."""
    is_whole = (values == np.floor(values)) & (np.abs(values) < 2**63)
    hashes = np.where(np.isnan(values), np.uint64(0), mix(values.view(np.uint64)))
    hashes[is_whole] = _hash_integers(values[is_whole].astype(np.int64))
    return hashes


def _hash_lists(column: pa.Array) -> Array:
    """Hash each list by its items and their order."""
    lengths = to_numpy(pc.list_value_length(column)).astype(np.int64)
    places = spans(np.ones_like(lengths), lengths).astype(np.uint64)
    items = mix(_hash_values(column.flatten()) + mix(places))
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(items)])
    ends = np.cumsum(lengths)
    hashes: Array = running[ends] - running[ends - lengths]
    return hashes


def _hash_texts(column: pa.Array) -> Array:
    """Hash each distinct text once, without the spaces around it."""
    if pa.types.is_binary_view(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(pa.binary())
    encoded = column.dictionary_encode()
    try:
        distinct = as_text(encoded.dictionary)
    except pa.ArrowInvalid:
        # These bytes aren't UTF-8. The line-by-line reader spells them in the same way.
        escaped = [data.decode(errors="backslashreplace") for data in encoded.dictionary.to_pylist()]
        distinct = as_text(strings(escaped))
    hashes = _hash_integers(id_keys(distinct))
    hashes[to_numpy(pc.binary_length(distinct)) == 0] = 0
    return hashes.take(to_numpy(encoded.indices))
