"""Reads ratings, propensities and other numbers. A spelling is read only if it has one meaning."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, to_numpy
from movielens_assets.common.hints import set_keys
from movielens_assets.sources import values
from movielens_assets.sources.values import SpellingError, as_text, matches, refuse, refuse_nulls
from movielens_assets.tabular.spelling import DECIMAL, plain_number

LARGEST_INTEGER = np.iinfo(np.int64).max
# `1,200` and `1.200` are 1200 in some countries, and 1.2 in others.
AMBIGUOUS_NUMBER = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Numbers that show which decimal mark their file uses, such as `0.125`, `3.5` and `1,200,000` for the point.
_PROOF_OF_MARK = {
    ".": r"^[-+]?(0|\d{4,})?\.\d|^[^.]*\.(\d{0,2}|\d{4,})$|,\d{3}[,.]",
    ",": r"^[-+]?(0|\d{4,})?,\d|^[^,]*,(\d{0,2}|\d{4,})$|\.\d{3}[,.]",
}
# Spreadsheets and accounting programs write a refund as (300.5) or 300.5-.
_ACCOUNTING_NEGATIVE = re.compile(r"\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-")
_BOOLEANS = {"true": 1.0, "t": 1.0, "false": 0.0, "f": 0.0}


@dataclass
class NumberReader:
    """Reads one column of a file, whose numbers share a decimal mark.

    Attributes:
        name: `rating`, or the name of a feature.
        opening: The file's first numbers.
        whole_column: Reads all of the file's numbers. It is called only if a number such as `1,200` comes up,
            and nothing near it shows what its mark means.
    """

    name: str
    opening: pa.Array
    whole_column: Callable[[], Iterable[pa.Array]]

    def read(self, column: pa.Array) -> Array:
        """Convert a column of numbers, Booleans or text to finite float32 values."""
        refuse_nulls(column, self.name)
        kind = column.type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            numbers = to_numpy(column)
        elif pa.types.is_decimal(kind):
            numbers = to_numpy(column.cast(pa.float64()))
        else:
            numbers = self._read_text(column)
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32, copy=False)
        if not np.isfinite(numbers).all():
            refuse(~np.isfinite(numbers), column, self.name, "is not a finite number")
        return numbers

    def read_or_nan(self, column: pa.Array) -> Array:
        """Convert a column in which values may be missing. Those become NaN."""
        return values.read_present(column, values.is_missing(column, self.name), self.read, np.float32("nan"))

    def _read_text(self, column: pa.Array) -> Array:
        encoded = column if pa.types.is_dictionary(column.type) else as_text(column).dictionary_encode()
        distinct = as_text(encoded.dictionary)
        mark = self._decimal_mark(_magnitudes(distinct))
        if mark == ".":
            with suppress(pa.ArrowInvalid):
                return to_numpy(distinct.cast(pa.float64()).take(encoded.indices))
        return values.parse_distinct(
            as_text(column), self.name, partial(_parse_number, self.name, mark), np.float64
        )

    def _decimal_mark(self, distinct: pa.Array) -> str | None:
        """Find the decimal mark by which to read numbers such as `1,200`. It is None if nothing tells."""
        if not matches(distinct, AMBIGUOUS_NUMBER).any():
            return "."
        nearby = pa.concat_arrays([_magnitudes(self.opening), distinct])
        if mark := proven_decimal_mark(nearby):
            return mark
        if matches(nearby, r"^[^,]*\.\d{3}$").all():  # as the format %.3f writes them
            return "."
        if mark := proven_decimal_mark(self._all_spellings):
            return mark
        # A writer that leaves `950` without decimals wouldn't pad 1.2 to `1.200`.
        return None if matches(self._all_spellings, r",|\.\d\d0$").any() else "."

    @cached_property
    def _all_spellings(self) -> pa.Array:
        return pa.concat_arrays([_magnitudes(part).unique() for part in self.whole_column()])


def _magnitudes(column: pa.Array) -> pa.Array:
    """Spell numbers without whatever marks them as negative, which says nothing about their decimal mark."""
    return pc.ascii_trim(as_text(column).drop_null(), "()-")


def proven_decimal_mark(texts: pa.Array) -> str | None:
    """Find the one decimal mark that some of these numbers must have, if there is just one."""
    proven = [mark for mark, proof in _PROOF_OF_MARK.items() if matches(texts, proof).any()]
    return proven[0] if len(proven) == 1 else None


def read_propensities(column: pa.Array) -> Array:
    """Convert a column to probabilities above 0, as float64."""
    refuse_nulls(column, "propensity")
    try:
        chances = to_numpy(column.cast(pa.float64()))
    except pa.ArrowInvalid:
        chances = values.parse_distinct(as_text(column), "propensity", _parse_propensity, np.float64)
    refuse(~((chances > 0) & (chances <= 1)), column, "propensity", "is not above 0 and at most 1")
    return chances


def whole_floats(column: pa.Array, name: str) -> Array:
    """Round floats down to int64. Refuse those that are too large for their type to hold every digit."""
    floats = to_numpy(column)
    refuse(~np.isfinite(floats), column, name, "is not a finite number")
    is_inexact = np.abs(floats) >= 2 ** (np.finfo(floats.dtype).nmant + 1)
    refuse(is_inexact, column, name, f"has lost digits, because it is stored as {floats.dtype}")
    return np.asarray(np.floor(floats), np.int64)


def plain_integers(texts: pa.Array) -> Array | None:
    """Convert texts that are all digits, or all digits and `.0`, to int64. Return None for any others."""
    if pc.ascii_is_decimal(texts).false_count:
        if pc.ends_with(texts, ".0").false_count:
            return None
        texts = pc.binary_slice(texts.view(pa.binary()), 0, -2).view(pa.string())
        if pc.ascii_is_decimal(texts).false_count:
            return None
    with suppress(pa.ArrowInvalid):
        return to_numpy(texts.cast(pa.int64()))
    return None


def exact_number(text: str) -> Decimal | None:
    """Parse a number with any decimal or thousands mark. Return None if the text is no number."""
    text = plain_number(text)
    if not DECIMAL.fullmatch(text):
        return None
    number = Decimal(text)
    if abs(number) > LARGEST_INTEGER:
        raise SpellingError("is too large")
    # R writes exactly 100000 as 1e+05. A spreadsheet writes anything near 964983000 as 9.64983E+08.
    if int(number.as_tuple().exponent) > 0 and not re.fullmatch(r"\de\+\d\d", text):
        raise SpellingError(
            "has lost digits, as numbers do in a spreadsheet. Save the column with all its digits"
        )
    return number


def _parse_propensity(text: str) -> float:
    if not DECIMAL.fullmatch(text):
        raise SpellingError("is not a finite number")
    return float(text.replace(",", "."))


def _parse_number(name: str, decimal_mark: str | None, text: str) -> float:
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        return -_parse_number(name, decimal_mark, negative[1] or negative[2])
    if not re.match(AMBIGUOUS_NUMBER, text):
        plain = plain_number(text)
    elif decimal_mark:
        plain = plain_number(text, decimal_mark)
    else:
        raise SpellingError(
            "is ambiguous: its mark may set off thousands or decimals. Save the column without thousands "
            "marks, and with a decimal point"
        )
    if not DECIMAL.fullmatch(plain):
        if name != "rating":
            raise SpellingError("is not a finite number. If the column holds labels, leave out its :number")
        hint = set_keys("If the column holds labels, give each a rating", "events={LABEL=RATING,...}")
        raise SpellingError("is not a finite number", hint)
    return float(plain)
