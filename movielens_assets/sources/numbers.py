"""Ids, ratings and propensities from a column of any type. A spelling is read only if it has one meaning."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, to_arrow, to_numpy
from movielens_assets.common.text import quoted
from movielens_assets.tabular.delimited import BadValueError
from movielens_assets.tabular.spelling import DECIMAL, as_ascii, plain_number

_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_LARGEST = np.iinfo(np.int64).max
_OR_TEXT = "If the ids are text, use --set ids=text"
_WHOLE_NUMBER = r"^\+?(0*(\d{1,18}|[1-8]\d{18})([.,]0*)?|\d{1,3}([.,' \x{a0}\x{202f}]\d{3})+|\de\+\d\d)$"
# What programs write where an id is missing, and what a spreadsheet leaves of a long one.
_NO_ID = r"^(?i:#[a-z/0]+[!?]?|n/a|na|nan|null|none|<na>|\\n|undefined|total)$"
_ROUNDED = r"^\d([.,]\d+)?E\+\d\d$"


def ids(column: pa.Array, name: str) -> Array:
    refuse_nulls(column, name)
    if pa.types.is_floating(column.type):
        values = whole_floats(column, name)
        refuse(values != to_numpy(column), column, name, f"is not a whole number. {_OR_TEXT}")
    elif pa.types.is_integer(column.type):
        values = to_numpy(column).astype(np.int64, copy=False)
    else:
        values = _ids_from_text(as_text(column), name)
    if len(values) and values.min() < 0:
        refuse(values < 0, column, name, f"is not between 0 and {_LARGEST}. {_OR_TEXT}")
    return values


def text_ids(column: pa.Array, name: str, take_any: bool) -> tuple[pa.Array, Array]:
    """The distinct ids, and each row's position among them."""
    refuse_nulls(column, name)
    if pa.types.is_floating(column.type):
        column = to_arrow(ids(column, name))
    encoded = as_text(column).dictionary_encode()
    distinct, index = encoded.dictionary, to_numpy(encoded.indices)
    if (lengths := to_numpy(pc.binary_length(distinct))).min(initial=1) == 0:
        raise BadValueError(int((lengths == 0).take(index).argmax()), f"{name} is empty.", name)
    causes = {
        _NO_ID: "is not a whole number, and hardly an id. Remove the row, or keep it with --set ids=text",
        _ROUNDED: "has lost digits, as long ids do in a spreadsheet. Save the column as text",
    }
    if not take_any and lengths.min(initial=99) < 24:  # a longer text is neither
        for pattern, cause in causes.items():
            refuse(to_numpy(pc.match_substring_regex(distinct, pattern)).take(index), column, name, cause)
    return distinct, index


def are_numbers_with_strays(distinct: pa.Array) -> bool:
    """Whether a column's ids are whole numbers but for a few mistakes: under 1%, or one beside several."""
    is_number = pc.match_substring_regex(distinct, _WHOLE_NUMBER)
    unpadded = pc.match_substring_regex(distinct.filter(is_number), r"^0\d").false_count
    return bool(100 * is_number.false_count < len(distinct) or (is_number.false_count == 1 and unpadded >= 3))


def propensities(column: pa.Array) -> Array:
    refuse_nulls(column, "propensity")
    try:
        values = to_numpy(column.cast(pa.float64()))
    except pa.ArrowInvalid:
        values = each_distinct(as_text(column), "propensity", _decimal, np.float64)
    refuse(~((values > 0) & (values <= 1)), column, "propensity", "is not above 0 and at most 1")
    return values


def stars(column: pa.Array) -> Array:
    refuse_nulls(column, "rating")
    with np.errstate(over="ignore"):
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            values = to_numpy(column).astype(np.float32, copy=False)
        else:
            values = each_distinct(as_text(column), "rating", _rating, np.float64).astype(np.float32)
    if not np.isfinite(values).all():
        refuse(~np.isfinite(values), column, "rating", "is not a finite number")
    return values


def as_text(column: pa.Array) -> pa.Array:
    """The column as strings, without the spaces or NULs that pad them."""
    return pc.utf8_trim(column.cast(pa.string()), " \t\r\n\0\u00a0\u202f\u3000")


def refuse(is_bad: Array, column: pa.Array, name: str, cause: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        raise BadValueError(row, f"{name} {quoted(str(as_text(column.slice(row, 1))[0]))} {cause}.", name)


def refuse_nulls(column: pa.Array, name: str) -> None:
    if column.null_count:
        raise BadValueError(int(to_numpy(column.is_null()).argmax()), f"{name} is empty.", name)


def whole_floats(column: pa.Array, name: str) -> Array:
    """Floats rounded down, if their type could hold the whole number exactly."""
    values = to_numpy(column)
    refuse(~np.isfinite(values), column, name, "is not a finite number")
    inexact = np.abs(values) >= 2 ** (np.finfo(values.dtype).nmant + 1)
    refuse(inexact, column, name, f"has lost digits, because it is stored as {values.dtype}")
    return np.asarray(np.floor(values), np.int64)


def plain_integers(texts: pa.Array) -> Array | None:
    """The values, if all are digits with at most a `.0`. This covers nearly every file without a loop."""
    if pc.ascii_is_decimal(texts).false_count:
        if pc.ends_with(texts, ".0").false_count:
            return None
        texts = pc.binary_slice(texts.view(pa.binary()), 0, -2).view(pa.string())
        if pc.ascii_is_decimal(texts).false_count:
            return None
    with suppress(pa.ArrowInvalid):
        return to_numpy(texts.cast(pa.int64()))
    return None


def each_distinct(texts: pa.Array, name: str, parse: Callable[[str], float], dtype: type) -> Array:
    """Parse each spelling once. `parse` raises a ValueError that completes the sentence "name 'text' ..."."""
    encoded = texts.dictionary_encode()
    codes, values = to_numpy(encoded.indices), []
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            if not text:
                raise BadValueError(int((codes == code).argmax()), f"{name} is empty.", name)
            values.append(parse(as_ascii(text)))
        except ValueError as error:
            refuse(codes == code, texts, name, str(error))
    parsed: Array = np.array(values, dtype)
    return parsed.take(codes)


def exact_number(text: str) -> Decimal | None:
    """A number with any decimal mark or thousands separator, or None if `text` is not a number."""
    if not DECIMAL.fullmatch(text := plain_number(text)):
        return None
    number = Decimal(text)
    if abs(number) > _LARGEST:
        raise ValueError("is too large")
    # R writes exactly 100000 as 1e+05. A spreadsheet writes anything near 964983000 as 9.64983E+08.
    if int(number.as_tuple().exponent) > 0 and not re.fullmatch(r"\de\+\d\d", text):
        raise ValueError(
            "has lost digits, as numbers do in a spreadsheet. Save the column with all its digits"
        )
    return number


def _ids_from_text(texts: pa.Array, name: str) -> Array:
    if (values := plain_integers(texts)) is not None:
        return values
    # 1.193 can only be the id 1193. That settles 1.000 too, unless other ids do without the mark.
    is_grouped = pc.match_substring_regex(texts, r"^\d{1,3}([.,]\d{3})*$").false_count == 0 and bool(
        pc.match_substring_regex(texts, r"[.,](\d{3}[.,]|0?0?[1-9])").true_count
    )

    def parse(text: str) -> int:
        if not is_grouped and _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise ValueError("is ambiguous: its mark may set off thousands or decimals. Write only digits")
        if re.fullmatch(r"\d{19,}", text) and int(text[:30]) > _LARGEST:
            raise ValueError(f"is too large for a number. {_OR_TEXT}")
        number = exact_number(text)
        if number is None or number != int(number):
            raise ValueError(f"is not a whole number. {_OR_TEXT}")
        return int(number)

    return each_distinct(texts, name, parse, np.int64)


def _decimal(text: str, advice: str = "") -> float:
    if not DECIMAL.fullmatch(text):
        raise ValueError(f"is not a finite number{advice}")
    return float(text.replace(",", "."))


def _rating(text: str) -> float:
    return _decimal(text, ". If the column holds labels, give each a rating in the recipe's events")
