"""Converts between NumPy and Arrow.

pyarrow's own conversions import pandas, which would cost every process 0.4 s.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]


def to_arrow(values: Array) -> pa.Array:
    """Convert a flat array of numbers, booleans or `str` objects. Numbers are not copied."""
    if values.dtype.kind in "OU":
        return strings(values.tolist())
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def with_nulls(values: Array, is_null: Array) -> pa.Array:
    """Convert a flat array of numbers, with nulls where a mask says so."""
    plain = to_arrow(values)
    return pa.Array.from_buffers(
        plain.type, len(plain), [to_arrow(~is_null).buffers()[1], plain.buffers()[1]]
    )


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """Join a column's chunks into one array. A single chunk is not copied."""
    chunks = column.chunks or [pa.nulls(0, column.type)]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def to_numpy(values: pa.Array | pa.ChunkedArray) -> Array:
    """Convert a column without nulls. Numbers give a read-only view, and strings give `str` objects."""
    values = one_array(values) if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_string(values.type):
        encoded = values.dictionary_encode()
        return np.array(encoded.dictionary.to_pylist(), object).take(to_numpy(encoded.indices))
    if pa.types.is_boolean(values.type):
        return np.from_dlpack(values.cast(pa.uint8())).view(bool)
    return np.from_dlpack(values)


def strings(texts: Sequence[str]) -> pa.Array:
    """Make an Arrow array of these texts."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def table_of(**columns: Array | pa.Array | pa.ChunkedArray) -> pa.Table:
    """Make an Arrow table of NumPy or Arrow columns."""
    arrays = [to_arrow(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def spans(starts: Array, lengths: Array) -> Array:
    """Concatenate `range(start, start + length)` for each start and length."""
    indices: Array = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return indices


def list_lengths(column: pa.ChunkedArray) -> Array:
    """Return the length of each list in a column of lists."""
    return np.concatenate([to_numpy(chunk.value_lengths()) for chunk in column.chunks], dtype=np.int64)


def list_values(column: pa.ChunkedArray) -> Array:
    """Return all values in a column of lists, or of lists of lists, as one flat array."""
    while pa.types.is_list(column.type):
        column = pa.chunked_array([chunk.flatten() for chunk in column.chunks], column.type.value_type)
    return to_numpy(column)


def lists_of(values: Array | pa.Array, lengths: Array) -> pa.Array:
    """Cut flat values into consecutive lists of these lengths."""
    offsets = to_arrow(np.append(0, np.cumsum(lengths)).astype(np.int32))
    return pa.ListArray.from_arrays(offsets, to_arrow(values) if isinstance(values, np.ndarray) else values)


def rows_as_lists(matrix: Array) -> pa.Array:
    """Make a column that has a list for each row of a matrix."""
    return lists_of(matrix.ravel(), np.full(len(matrix), matrix.shape[1]))


def matrix_of(table: pa.Table, first_column: int, dtype: type[np.generic]) -> Array:
    """Copy a table's columns, from the position `first_column` on, into a matrix."""
    matrix = np.empty((len(table), table.num_columns - first_column), dtype)
    for position, column in enumerate(table.columns[first_column:]):
        matrix[:, position] = to_numpy(column)
    return matrix
