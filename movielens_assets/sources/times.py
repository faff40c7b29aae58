"""Times from a column of numbers, dates or text. A time without a zone is UTC."""

import math
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, strings, to_numpy
from movielens_assets.sources import numbers
from movielens_assets.tabular.spelling import as_ascii

_EARLIEST = 631_152_000  # 1990-01-01
_CLOCK_SLACK = 2 * 86_400
_SPREADSHEET_DAYS = range(32_874, 60_000)
_NANO = 10**9
_UNITS = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", _NANO: "nanoseconds"}
_PER_SECOND = dict(zip(("s", "ms", "us", "ns"), _UNITS, strict=True))
_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
# What 02/04/2005 or 02/04/05 may mean: day first, month first, or year first.
_ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))
_SHORT_DATE = r"\d\d?[-/.]\d\d?[-/.]\d+"
_CLOCKS = tuple(
    f"%Y {clock}{zone}" for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p") for zone in ("", "%z")
)
# A weekday, the date, the clock, its decimals, and what follows them.
_PARTS = re.compile(r"(?:[A-Z]+, )?(.*?)(?:[T ,]+(\d\d?:\d\d(?::\d\d)?)(?:(?<=:..:..)[.,](\d+))?(.*))?")
_ADVICE = "Write Unix seconds, or YYYY-MM-DD HH:MM:SS"


@dataclass
class Clock:
    """Reads one file's times, which share a unit and an order of day and month."""

    # The file's first times, whose magnitude tells the unit.
    opening: pa.Array
    # All of its times. Asked for only if a date such as 02/04/2005 comes up.
    whole_column: Callable[[], Iterable[pa.Array]]

    def read(self, column: pa.Array) -> tuple[Array, Array | None]:
        """Unix seconds, and the nanoseconds after each, unless all are 0."""
        numbers.refuse_nulls(column, "timestamp")
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return _from_moments(column.cast(pa.timestamp(getattr(column.type, "unit", "ms"))))
        if pa.types.is_integer(column.type):
            return _split(column, to_numpy(column).astype(np.int64, copy=False), self._per_second)
        if pa.types.is_floating(column.type):
            whole = numbers.whole_floats(column, "timestamp")
            # A float holds a time to about a microsecond, and what follows is noise.
            micros = np.minimum(np.round((to_numpy(column) - whole) * 1e6 / self._per_second), 999_999)
            return _split(column, whole, self._per_second, 1000 * micros.astype(np.int64))
        return self._from_text(numbers.as_text(column))

    def _from_text(self, texts: pa.Array) -> tuple[Array, Array | None]:
        if (values := numbers.plain_integers(texts)) is not None:
            return _split(texts, values, self._per_second)
        for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                texts.slice(0, 1).cast(kind)  # a cast fails only after it has tried every value
                return _from_moments(texts.cast(kind))
        if (
            self._per_second == 1
            and not pc.match_substring_regex(texts, r"^\d{9,10}(\.\d{1,9})?$").false_count
        ):
            # The words of a 128-bit decimal: in nanoseconds, every time that is in range fits the lower one.
            words = np.frombuffer(texts.cast(pa.decimal128(19, 9)).buffers()[1], np.uint64, 2 * len(texts))
            seconds, nanoseconds = np.divmod(words[::2], _NANO)
            return _split(texts, seconds.astype(np.int64), 1, nanoseconds.astype(np.int64))
        return _split(texts, numbers.each_distinct(texts, "timestamp", self._parse, np.int64), _NANO)

    @cached_property
    def _per_second(self) -> int:
        units = []
        for text in numbers.as_text(self.opening).drop_null().to_pylist():
            with suppress(ValueError):
                units.append(_unit_of(int(numbers.exact_number(as_ascii(text)) or 0)))
        return mode([unit for unit in units if unit] or [1])

    @cached_property
    def _orders(self) -> list[tuple[str, ...]]:
        """The orders that fit the most of the file's dates. More than one, if they give different days."""
        dates: set[str] = set()
        for column in self.whole_column():
            found = pc.extract_regex(numbers.as_text(column), f"^(?P<date>{_SHORT_DATE})").drop_null()
            dates.update(found.field(0).unique().to_pylist())
        days = {order: tuple(_day_or_none(date, order) for date in dates) for order in _ORDERS}
        fewest = min(each.count(None) for each in days.values())
        return list({each: order for order, each in days.items() if each.count(None) == fewest}.values())

    def _parse(self, text: str) -> int:
        """Nanoseconds since 1970."""
        if (number := numbers.exact_number(text)) is not None:
            if _unit_of(int(number)) != self._per_second:
                raise ValueError(_why_out_of_range(int(number), self._per_second))
            # With an exponent, it is a float that was printed in full.
            return int(round(number / self._per_second, 6 if "e" in text.lower() else 9) * _NANO)
        parts = _PARTS.fullmatch(text.upper())
        date, clock, decimals, rest = parts.groups("") if parts else ("", "", "", "")
        formats: tuple[str, ...] = _DATES
        if re.fullmatch(_SHORT_DATE, date):
            formats, *others = self._orders
            if others and _day_or_none(date, formats):
                raise ValueError(
                    f"is a date whose day and month are ambiguous in the whole column. {_ADVICE}"
                )
        # strptime takes a zone only as Z, or with its minutes.
        zone = re.sub(r"([-+]\d\d)$", r"\g<1>00", re.sub(r"(UTC|GMT)$", "Z", rest.replace(" ", "")))
        seconds = _midnight(date, formats) + _since_1970(f"1970 {clock or '0:00'}{zone}", _CLOCKS)
        if _unit_of(seconds) != 1:
            raise ValueError(_why_out_of_range(seconds, 1))
        return seconds * _NANO + int(decimals[:9].ljust(9, "0"))


def is_time_of_day(column: pa.Array) -> bool:
    return len(column) > 0 and bool(re.match(r"\d\d?:\d\d", str(numbers.as_text(column.slice(0, 1))[0])))


def with_date(dates: pa.Array, clocks: pa.Array) -> pa.Array:
    """One column from two. pandas and spreadsheets may have given the dates a midnight."""
    days = pc.replace_substring_regex(numbers.as_text(dates), r"[ T]0?0:00(:00(\.0+)?)?$", "")
    return pc.binary_join_element_wise(days, numbers.as_text(clocks), strings([" "])[0])


def _from_moments(moments: pa.Array) -> tuple[Array, Array | None]:
    return _split(moments, to_numpy(moments.view(pa.int64())), _PER_SECOND[moments.type.unit])


def _split(
    column: pa.Array, values: Array, per_second: int, nanoseconds: Array | None = None
) -> tuple[Array, Array | None]:
    """`values` count in units of 1 / `per_second`, and `nanoseconds` are to be added."""
    seconds = values
    if per_second > 1:
        seconds, rest = np.divmod(values, per_second)
        nanoseconds = rest * (_NANO // per_second) + (0 if nanoseconds is None else nanoseconds)
    if len(seconds) and (seconds.min() < _EARLIEST or seconds.max() > _latest()):
        is_bad = (seconds < _EARLIEST) | (seconds > _latest())
        numbers.refuse(is_bad, column, "timestamp", _why_out_of_range(int(values[is_bad][0]), per_second))
    return seconds, None if nanoseconds is None or not nanoseconds.any() else nanoseconds.astype(np.uint32)


def _latest() -> int:
    return int(time.time()) + _CLOCK_SLACK


def _unit_of(value: int) -> int | None:
    """The one unit, as a count per second, in which the value lies between 1990 and today."""
    return next((per_second for per_second in _UNITS if _EARLIEST <= value // per_second <= _latest()), None)


def _why_out_of_range(value: int, per_second: int) -> str:
    if unit := _unit_of(value):
        return f"looks like {_UNITS[unit]}, but the file's other times are {_UNITS[per_second]}"
    if value in _SPREADSHEET_DAYS:
        return f"is a time before 1990. It may be cut short, or be a spreadsheet's day number. {_ADVICE}"
    if value // per_second < _EARLIEST:
        return "is a time before 1990. The line may be cut short, or its fields in another order"
    return "is more than two days in the future"


def _midnight(date: str, formats: tuple[str, ...]) -> int:
    return _since_1970(re.sub(r"[-/., ]+", " ", date).replace("SEPT ", "SEP "), formats)


def _day_or_none(date: str, formats: tuple[str, ...]) -> int | None:
    with suppress(ValueError):
        return _midnight(date, formats)
    return None


@lru_cache(maxsize=1 << 17)
def _since_1970(text: str, formats: tuple[str, ...]) -> int:
    for each in formats:
        with suppress(ValueError):
            moment = datetime.strptime(text, each)
            return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    raise ValueError(f"is not a time. {_ADVICE}")
