"""Holds what the readers of ids, ratings and times share: trimming, missing values and refusals."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, strings, to_arrow, to_numpy
from movielens_assets.common.hints import Hint
from movielens_assets.common.text import quoted
from movielens_assets.tabular.delimited import BadValueError
from movielens_assets.tabular.spelling import as_ascii

_PADDING = " \t\r\n\0\u00a0\u202f\u3000"
SPREADSHEET_ERRORS = ("#n/a", "#value!", "#ref!", "#name?", "#num!", "#null!", "#div/0!")
# What programs and spreadsheets write for a missing value, in lower case.
_PLACEHOLDERS = (
    *("", "na", "n/a", "<na>", "nan", "nat", "null", "(null)", "none", "\\n", "undefined", "(not set)"),
    *SPREADSHEET_ERRORS,
)
# What sites write for every visitor who isn't signed in.
_NO_USER = ("guest", "anonymous", "unknown")


class SpellingError(ValueError):
    """A text isn't the value that it should be. The message completes the sentence "rating 'x' ..."."""

    def __init__(self, cause: str, *hints: Hint) -> None:
        super().__init__(cause)
        self.hints = hints


def as_text(column: pa.Array) -> pa.Array:
    """Convert a column to strings, without the spaces or NULs that pad them."""
    return pc.utf8_trim(column.cast(pa.string()), _PADDING)


def or_empty(texts: pa.Array) -> pa.Array:
    """Replace each null by an empty text."""
    return pc.coalesce(texts, strings([""])[0]) if texts.null_count else texts


def matches(texts: pa.Array, pattern: str) -> Array:
    """Say of each text whether a regular expression is found in it. The texts must hold no null."""
    return to_numpy(pc.match_substring_regex(texts, pattern))


def is_missing(column: pa.Array, role: str) -> Array:
    """Say of each value whether it is null, empty, or a placeholder such as `NA`."""
    if pa.types.is_primitive(column.type):
        return to_numpy(column.is_null(nan_is_null=True))
    if pa.types.is_dictionary(column.type) and column.null_count == 0:
        return is_missing(column.dictionary, role).take(to_numpy(column.indices))
    placeholders = (*_PLACEHOLDERS, *_NO_USER) if role == "user_id" else _PLACEHOLDERS
    return to_numpy(pc.is_in(pc.ascii_lower(or_empty(as_text(column))), strings(placeholders)))


def read_present(
    column: pa.Array, is_absent: Array, read: Callable[[pa.Array], Array], absent: np.generic
) -> Array:
    """Convert the values that are there with `read`, and give all other rows the value `absent`."""
    if not is_absent.any():
        return read(column)
    converted = np.full(len(column), absent)
    present = np.flatnonzero(~is_absent)
    if len(present):
        try:
            converted[present] = read(column.take(to_arrow(present)))
        except BadValueError as error:
            raise BadValueError(int(present[error.row]), str(error), error.column, error.hints) from None
    return converted


def refuse(is_bad: Array, column: pa.Array, name: str, cause: str, *hints: Hint) -> None:
    """Raise a BadValueError for the first bad row, if there is one.

    Args:
        is_bad: A Boolean for each row.
        column: The values, of which the message shows the bad one.
        name: The column's key.
        cause: The end of the sentence "name 'value' ...".
        hints: The ways forward.
    """
    if not is_bad.any():
        return
    row = int(is_bad.argmax())
    text = as_text(column.slice(row, 1))[0].as_py()
    if not text:
        raise BadValueError(row, f"{name} is empty.", name)
    raise BadValueError(row, f"{name} {quoted(text)} {cause}.", name, hints)


def refuse_nulls(column: pa.Array, name: str) -> None:
    """Raise a BadValueError for the first null, if there is one."""
    if column.null_count:
        refuse(to_numpy(column.is_null()), column, name, "is empty")


def parse_distinct(texts: pa.Array, name: str, parse: Callable[[str], float], dtype: type) -> Array:
    """Parse a column in Python, each distinct text once. `parse` may raise a SpellingError."""
    encoded = texts.dictionary_encode()
    indices = to_numpy(encoded.indices)
    parsed = []
    for index, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            if not text:
                raise SpellingError("is empty")
            parsed.append(parse(as_ascii(text)))
        except SpellingError as error:
            refuse(indices == index, texts, name, str(error), *error.hints)
    distinct: Array = np.array(parsed, dtype)
    return distinct.take(indices)
