"""Reads a column of ids, as whole numbers or as text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, to_arrow, to_numpy
from movielens_assets.common.hints import set_keys
from movielens_assets.sources import numbers, values
from movielens_assets.sources.values import SpellingError, as_text, is_missing, matches, refuse, refuse_nulls

ID_ROLES = ("user_id", "movie_id")

_READ_AS_TEXT = set_keys("If the ids are text, read them", "ids=text")
_WHOLE_NUMBER = r"^\+?(0*(\d{1,18}|[1-8]\d{18})([.,]0*)?|\d{1,3}([.,' \x{a0}\x{202f}]\d{3})+|\de\+\d\d)$"
_ZERO_PADDED = r"^0\d+$"
# This is what a spreadsheet leaves of a long id.
_ROUNDED = r"^\d([.,]\d+)?E\+\d\d$"
_LONGEST_NON_ID = 24


def number_ids(column: pa.Array, role: str) -> Array:
    """Convert a column of any type to whole numbers from 0 up, as int64."""
    refuse_nulls(column, role)
    if pa.types.is_floating(column.type):
        ids = numbers.whole_floats(column, role)
        refuse(ids != to_numpy(column), column, role, "is not a whole number", _READ_AS_TEXT)
    elif pa.types.is_integer(column.type):
        ids = to_numpy(column).astype(np.int64, copy=False)
    else:
        ids = _numbers_from_text(as_text(column), role)
    if len(ids) and ids.min() < 0:
        refuse(ids < 0, column, role, f"is not between 0 and {numbers.LARGEST_INTEGER}", _READ_AS_TEXT)
    return ids


def refuse_zero_padded(column: pa.Array, role: str) -> None:
    """Refuse an id such as `0123`, which would lose its zeros as a number, and merge with `123`."""
    if pa.types.is_primitive(column.type):
        return
    texts = values.or_empty(as_text(column))
    if matches(texts.filter(pc.starts_with(texts, "0")), _ZERO_PADDED).any():
        refuse(matches(texts, _ZERO_PADDED), texts, role, "starts with a zero, and so is text")


def text_ids(column: pa.Array, role: str, *, is_declared: bool) -> tuple[pa.Array, Array]:
    """Read ids as text. Return the distinct ids, and each row's index among them.

    Args:
        column: The ids, of any type.
        role: `user_id` or `movie_id`.
        is_declared: Whether the recipe says that ids are text. Then only a missing id is refused.
    """
    refuse_nulls(column, role)
    if pa.types.is_floating(column.type):
        column = to_arrow(number_ids(column, role))
    encoded = as_text(column).dictionary_encode()
    distinct = encoded.dictionary
    indices = to_numpy(encoded.indices)
    # Hashes and UUIDs are too long to be any of what follows, so they skip the search.
    if (to_numpy(pc.binary_length(distinct)) >= _LONGEST_NON_ID).all():
        return distinct, indices
    refuse(is_missing(distinct, role).take(indices), column, role, "stands for a missing id")
    if not is_declared:
        is_total = matches(distinct, "^(?i:total)$").take(indices)
        refuse(is_total, column, role, "is hardly an id. Remove a row of totals", _READ_AS_TEXT)
        is_rounded = matches(distinct, _ROUNDED).take(indices)
        cause = "has lost digits, as long ids do in a spreadsheet. Save the column as text"
        refuse(is_rounded, column, role, cause)
    return distinct, indices


def are_numbers_with_strays(distinct: pa.Array) -> bool:
    """Say whether ids are whole numbers but for a few mistakes: under 1%, or one beside three or more."""
    if matches(distinct, _ZERO_PADDED).any():
        return False
    number_count = int(matches(distinct, _WHOLE_NUMBER).sum())
    stray_count = len(distinct) - number_count
    return 100 * stray_count < len(distinct) or (stray_count == 1 and number_count >= 3)


def _numbers_from_text(texts: pa.Array, role: str) -> Array:
    ids = numbers.plain_integers(texts)
    if ids is not None:
        return ids
    refuse(is_missing(texts, role), texts, role, "stands for a missing id")
    # 1.193 can only be the id 1193. That settles 1.000 too, unless other ids do without the mark.
    may_be_grouped = matches(texts, r"^\d{1,3}([.,]\d{3})*$").all()
    is_grouped = may_be_grouped and matches(texts, r"[.,](\d{3}[.,]|0?0?[1-9])").any()

    def parse(text: str) -> int:
        if not is_grouped and re.match(numbers.AMBIGUOUS_NUMBER, text):
            raise SpellingError("is ambiguous: its mark may set off thousands or decimals. Write only digits")
        if re.fullmatch(r"\d{19,}", text) and int(text[:30]) > numbers.LARGEST_INTEGER:
            raise SpellingError("is too large for a number", _READ_AS_TEXT)
        number = numbers.exact_number(text)
        if number is None or number != int(number):
            raise SpellingError("is not a whole number", _READ_AS_TEXT)
        return int(number)

    return values.parse_distinct(texts, role, parse, np.int64)
