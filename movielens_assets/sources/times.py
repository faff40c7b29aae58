"""Reads a column of times, which may be Unix times in any unit, timestamps, dates or text."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, strings, to_arrow, to_numpy
from movielens_assets.sources import dates, numbers, values
from movielens_assets.sources.values import SpellingError, as_text, is_missing, matches, refuse
from movielens_assets.tabular.spelling import as_ascii

# Unix seconds, and the nanoseconds after each. These are None if all are 0.
Times = tuple[Array, Array | None]

_EARLIEST = 631_152_000  # 1990-01-01
_FAR_FUTURE = 4_102_444_800  # 2100-01-01
_CLOCK_SLACK = 2 * 86_400
_SPREADSHEET_DAYS = range(32_874, 60_000)
_NANO = 10**9
# A unit is written as its count per second.
_UNIT_NAMES = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", _NANO: "nanoseconds"}
_ARROW_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": _NANO}


class TimeReader:
    """Reads the times of one file, which share a unit and an order of day and month.

    Args:
        opening: The file's first times, whose magnitude tells the unit.
        whole_column: Reads all of the file's times. It is called only if a date such as 02/04/2005 comes up.
        name: What errors call the column.
        is_of_events: Whether these are times at which something happened, and so lie between 1990 and two
            days from now. The rows of a table may also be dated 0, by any earlier date, or in the future.
    """

    def __init__(
        self,
        opening: pa.Array,
        whole_column: Callable[[], Iterable[pa.Array]],
        *,
        name: str = "timestamp",
        is_of_events: bool = True,
    ) -> None:
        self._name = name
        self._is_of_events = is_of_events
        first = _present_texts(opening)
        self._per_second = _usual_unit(first)
        compact_count = sum(re.match(dates.COMPACT_DATE, text) is not None for text in first)
        self._numbers_are_dates = 2 * compact_count > len(first)
        self._short_date_orders = dates.ShortDateOrders(whole_column)

    def read(self, column: pa.Array) -> Times:
        """Convert a column of any type, and refuse a time that is out of range."""
        values.refuse_nulls(column, self._name)
        if pa.types.is_timestamp(column.type):
            return self._from_timestamps(column)
        if pa.types.is_date(column.type):
            return self._from_timestamps(column.cast(pa.timestamp("ms")))
        if self._numbers_are_dates:
            return self._from_dates(as_text(column))
        if pa.types.is_integer(column.type):
            return self._split(column, to_numpy(column).astype(np.int64, copy=False), self._per_second)
        if pa.types.is_floating(column.type):
            return self._from_floats(column)
        return self._from_text(as_text(column))

    def read_nanoseconds(self, column: pa.Array) -> Array:
        """Convert a column of any type to nanoseconds since 1970."""
        seconds, nanoseconds = self.read(column)
        return seconds * _NANO if nanoseconds is None else seconds * _NANO + nanoseconds

    def _from_floats(self, column: pa.Array) -> Times:
        whole = numbers.whole_floats(column, self._name)
        # A float holds a time to about a microsecond, and what follows is noise.
        microseconds = np.minimum(np.round((to_numpy(column) - whole) * 1e6 / self._per_second), 999_999)
        return self._split(column, whole, self._per_second, 1000 * microseconds.astype(np.int64))

    def _from_text(self, texts: pa.Array) -> Times:
        ticks = numbers.plain_integers(texts)
        if ticks is not None:
            return self._split(texts, ticks, self._per_second)
        unix_seconds = r"^\d{9,10}(\.\d{1,9})?$"
        may_be_seconds = self._per_second == 1 and re.match(unix_seconds, texts[0].as_py())
        if may_be_seconds and matches(texts, unix_seconds).all():
            return self._from_decimal_seconds(texts)
        return self._from_dates(texts)

    def _from_dates(self, texts: pa.Array) -> Times:
        timestamps = dates.cast_to_timestamps(texts)
        if timestamps is not None:
            return self._from_timestamps(timestamps)
        return self._split(texts, values.parse_distinct(texts, self._name, self._parse, np.int64), _NANO)

    def _parse(self, text: str) -> int:
        """Parse one time as nanoseconds since 1970."""
        is_date = self._numbers_are_dates and re.match(dates.COMPACT_DATE, text)
        number = None if is_date else numbers.exact_number(text)
        if number is None:
            seconds, nanoseconds = dates.parse_time(text, self._short_date_orders)
            if not self._is_of_events:
                return min(max(seconds, _EARLIEST), _FAR_FUTURE) * _NANO + nanoseconds
            if _unit_of(seconds) != 1:
                raise SpellingError(_why_out_of_range(seconds, 1))
            return seconds * _NANO + nanoseconds
        if _unit_of(int(number)) != self._per_second:
            raise SpellingError(_why_out_of_range(int(number), self._per_second))
        # With an exponent, it is a float that was printed in full, and is exact to about a microsecond.
        decimals = 6 if "e" in text.lower() else 9
        return int(round(number / self._per_second, decimals) * _NANO)

    def _from_timestamps(self, timestamps: pa.Array) -> Times:
        ticks = to_numpy(timestamps.view(pa.int64()))
        per_second = _ARROW_UNITS[timestamps.type.unit]
        if not self._is_of_events:  # no event lies outside these bounds, so their order stays the same
            ticks = ticks.clip(_EARLIEST * per_second, _FAR_FUTURE * per_second)
        return self._split(timestamps, ticks, per_second)

    def _from_decimal_seconds(self, texts: pa.Array) -> Times:
        """Read Unix seconds with up to nine decimals exactly, which a float can't do."""
        decimals = texts.cast(pa.decimal128(19, 9))
        # A decimal is two 64-bit words. In nanoseconds, every time that is in range fits the lower one.
        lower_words = np.frombuffer(decimals.buffers()[1], np.uint64, 2 * len(texts))[::2]
        seconds, nanoseconds = np.divmod(lower_words, _NANO)
        return self._split(texts, seconds.astype(np.int64), 1, nanoseconds.astype(np.int64))

    def _split(
        self, column: pa.Array, ticks: Array, per_second: int, nanoseconds: Array | None = None
    ) -> Times:
        """Split ticks into seconds and nanoseconds, and refuse a time that is out of range.

        Args:
            column: The times as the file has them, for the message.
            ticks: The times since 1970, in their unit.
            per_second: That unit.
            nanoseconds: What to add to each time, if anything.
        """
        seconds = ticks
        if per_second > 1:
            seconds, remainder = np.divmod(ticks, per_second)
            fraction = remainder * (_NANO // per_second)
            nanoseconds = fraction if nanoseconds is None else fraction + nanoseconds
        if len(seconds) and (seconds.min() < _EARLIEST or seconds.max() > _latest()):
            is_bad = (seconds < _EARLIEST) | (seconds > _latest())
            if not self._is_of_events:
                is_bad = ((seconds < _EARLIEST) & (seconds != 0)) | (seconds > _FAR_FUTURE)
            refuse(is_bad, column, self._name, _why_out_of_range(int(ticks[is_bad.argmax()]), per_second))
        if nanoseconds is None or not nanoseconds.any():
            return seconds, None
        return seconds, nanoseconds.astype(np.uint32)


def is_time_of_day(opening: pa.Array) -> bool:
    """Say whether a column starts with a clock that has no date, such as `10:05`."""
    first = _present_texts(opening)
    return bool(first and re.match(r"\d\d?:\d\d", first[0]))


def with_date(days: pa.Array, clocks: pa.Array) -> pa.Array:
    """Join a column of dates and a column of clocks into one of times."""
    # pandas and spreadsheets may have given the dates a midnight.
    days = pc.replace_substring_regex(as_text(days), r"[ T]0?0:00(:00(\.0+)?)?$", "")
    joined = pc.binary_join_element_wise(days, as_text(clocks), strings([" "])[0])
    # A date alone would be read as midnight, so half a time counts as none.
    is_partial = is_missing(days, "timestamp") | is_missing(clocks, "timestamp")
    return pc.if_else(to_arrow(is_partial), pa.nulls(len(joined), pa.string()), joined)


def _present_texts(column: pa.Array) -> list[str]:
    present = column.filter(to_arrow(~is_missing(column, "timestamp")))
    return [as_ascii(text) for text in as_text(present).to_pylist()]


def _usual_unit(texts: list[str]) -> int:
    """Find the unit that most of these times have, if they are Unix times. Otherwise it is seconds."""
    units = []
    for text in texts:
        with suppress(SpellingError):
            unit = _unit_of(int(numbers.exact_number(text) or 0))
            if unit:
                units.append(unit)
    return mode(units) if units else 1


def _latest() -> int:
    return int(time.time()) + _CLOCK_SLACK


def _unit_of(ticks: int) -> int | None:
    """Find the one unit in which a Unix time lies between 1990 and today."""
    for per_second in _UNIT_NAMES:
        if _EARLIEST <= ticks // per_second <= _latest():
            return per_second
    return None


def _why_out_of_range(ticks: int, per_second: int) -> str:
    if unit := _unit_of(ticks):
        return f"looks like {_UNIT_NAMES[unit]}, but the file's other times are {_UNIT_NAMES[per_second]}"
    if ticks in _SPREADSHEET_DAYS:
        return f"is a time before 1990. It may be cut short, or be a spreadsheet's day number. {dates.ADVICE}"
    if ticks // per_second < _EARLIEST:
        return "is a time before 1990. The line may be cut short, or its fields in another order"
    return "is more than two days in the future"
