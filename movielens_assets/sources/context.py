"""Reads a log's `context_columns`: what was known before each step, such as the device."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, strings, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.common.ids import IdTexts, id_keys
from movielens_assets.config.feature_columns import column_names, mark_as_number, number_names
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.labels import label_text
from movielens_assets.sources.numbers import NumberReader
from movielens_assets.sources.rating_arrays import CONTEXT
from movielens_assets.sources.values import or_empty
from movielens_assets.tabular.delimited import Columns, Convert

# Reads a whole table again, and yields the column that a function picks from each batch.
ColumnReader = Callable[[Convert[pa.Array]], Iterable[pa.Array]]

# A log needs no column for these, because they follow from its times.
CLOCK_LABELS = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
}
_THURSDAY = 3  # the weekday of 1970-01-01


def clock_numbers(name: str, seconds: Array) -> Array:
    """Return the `hour` or the `weekday` of Unix seconds in UTC, as a position in its `CLOCK_LABELS`."""
    numbers: Array = seconds // 3600 % 24 if name == "hour" else (seconds // 86_400 + _THURSDAY) % 7
    return numbers


def refuse_too_many_labels(name: str, count: int) -> None:
    """Refuse a category of the context that has more values than the limit."""
    if count > limits.CATEGORIES:
        raise SourceError(
            f"The log has more than the limit of {limits.CATEGORIES:,} different values of {name}.",
            mark_as_number("context_columns", name),
        )


class ContextReader:
    """Converts the context in the batches of one table of a log. A column that it lacks is unknown.

    Args:
        schema: Its `context_columns` are read.
        opening: The table's first rows.
        whole_column: Reads the table again, for the rare number that only its whole column can explain.
    """

    def __init__(self, schema: LogSchema, opening: Columns, whole_column: ColumnReader) -> None:
        self._names = column_names(schema.context_columns)
        self._number_readers = {}
        for name in number_names(schema.context_columns):
            first = opening.get(CONTEXT + name, pa.nulls(0, pa.string()))
            whole = partial(whole_column, itemgetter(CONTEXT + name))
            self._number_readers[name] = NumberReader(name, first, whole)

    def read(self, columns: Columns, seconds: Array) -> tuple[dict[str, Array], dict[str, IdTexts]]:
        """Return the `context` of a batch's `Ratings`, and the `texts` of its categories."""
        context = {}
        texts = {}
        for name in self._names:
            column = columns.get(CONTEXT + name)
            if name in self._number_readers:
                context[name] = self._numbers(name, column, seconds)
                continue
            labels, indices = _labels(name, column, seconds)
            refuse_too_many_labels(name, len(labels))
            keys = id_keys(labels)
            context[name] = keys.take(indices)
            texts[CONTEXT + name] = IdTexts.united([IdTexts(keys, labels)])
        return context, texts

    def _numbers(self, name: str, column: pa.Array | None, seconds: Array) -> Array:
        if column is not None:
            return self._number_readers[name].read_or_nan(column)
        if header_key(name) in CLOCK_LABELS:
            return clock_numbers(header_key(name), seconds).astype(np.float32)
        return np.full(len(seconds), np.nan, np.float32)


def _labels(name: str, column: pa.Array | None, seconds: Array) -> tuple[pa.Array, Array]:
    """Return a category's labels, and each row's index among them. The empty text stands for unknown."""
    if column is None and header_key(name) in CLOCK_LABELS:
        return strings(CLOCK_LABELS[header_key(name)]), clock_numbers(header_key(name), seconds)
    if column is None or column.null_count == len(column):
        return strings([""]), np.zeros(len(seconds), np.intp)
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode(null_encoding="encode")
    return or_empty(label_text(column.dictionary)), to_numpy(column.indices)
