"""Unix seconds from a column of numbers, dates or text. A time without a zone is UTC."""

import math
import re
import time
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.arrays import Array, to_numpy
from movielens_assets.sources import numbers

_EARLIEST = 631_152_000  # 1990-01-01
_CLOCK_SLACK = 2 * 86_400
_SPREADSHEET_DAYS = range(32_874, 60_000)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FINER_UNITS = {"milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: i for i, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_DATES = [
    re.compile(pattern + r"(?P<clock>$|[t ,].*)")
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?:[a-z]+, )?(?P<day>\d\d?)[-. ]+(?P<month>[a-z]+)[-., ]+(?P<year>\d{4})",
        r"(?:[a-z]+, )?(?P<month>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_CLOCK = re.compile(
    r"[t ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(z|utc|gmt|(?P<sign>[-+])(?P<zone_hours>[01]\d)(:?(?P<zone_minutes>[0-5]\d))?)?"
)
_ADVICE = "Write Unix seconds, or YYYY-MM-DD HH:MM:SS"


def seconds(column: pa.Array) -> Array:
    numbers.refuse_nulls(column, "timestamp")
    if pa.types.is_integer(column.type):
        values = to_numpy(column).astype(np.int64, copy=False)
    elif pa.types.is_floating(column.type):
        values = numbers.whole_floats(column, "timestamp")
    elif pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        column = column.cast(pa.timestamp(getattr(column.type, "unit", "ms")))
        values = _whole_seconds(column)
    else:
        values = _from_text(numbers.as_text(column))
    latest = int(time.time()) + _CLOCK_SLACK
    if len(values) and (values.min() < _EARLIEST or values.max() > latest):
        is_bad = (values < _EARLIEST) | (values > latest)
        numbers.refuse(is_bad, column, "timestamp", _why_out_of_range(int(values[is_bad][0]), latest))
    return values


def _why_out_of_range(value: int, latest: int) -> str:
    if value in _SPREADSHEET_DAYS:
        return f"is a time before 1990. It may be cut short, or be a spreadsheet's day number. {_ADVICE}"
    if value < _EARLIEST:
        return "is a time before 1990. The line may be cut short, or its fields in another order"
    for unit, per_second in _FINER_UNITS.items():
        if _EARLIEST <= value // per_second <= latest:
            return f"looks like {unit}. Divide the times by {per_second:,} to get Unix seconds"
    return "is more than two days in the future"


def _whole_seconds(times: pa.Array) -> Array:
    return to_numpy(times.view(pa.int64())) // _PER_SECOND[times.type.unit]


def _from_text(texts: pa.Array) -> Array:
    if (values := numbers.plain_integers(texts)) is not None:
        return values
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts.slice(0, 1).cast(kind)  # a cast fails only after it has tried every value
            return _whole_seconds(texts.cast(kind))
    if not pc.match_substring_regex(texts, r"^\d{9,10}(\.\d+)?$").false_count:
        return to_numpy(pc.list_flatten(pc.list_slice(pc.split_pattern(texts, "."), 0, 1)).cast(pa.int64()))
    return numbers.each_distinct(texts, "timestamp", _parse, np.int64)


def _parse(text: str) -> int:
    if (number := numbers.exact_number(text)) is not None:
        return math.floor(number)
    if re.match(r"\d\d?([-/.])\d\d?\1\d", text):
        raise ValueError(f"is a date whose day and month are ambiguous. {_ADVICE}")
    for pattern in _DATES:
        if date := pattern.fullmatch(text.lower()):
            with suppress(ValueError, KeyError):
                month = int(date["month"]) if date["month"].isdigit() else _MONTH_NUMBERS[date["month"]]
                midnight = datetime(int(date["year"]), month, int(date["day"]), tzinfo=UTC)
                return int(midnight.timestamp()) + _seconds_into_day(date["clock"])
    raise ValueError(f"is not a time. {_ADVICE}")


def _seconds_into_day(text: str) -> int:
    clock = _CLOCK.fullmatch(text or " 0:00")
    if clock is None:
        raise ValueError(text)
    hour, minute, second, zone_hours, zone_minutes = (
        int(clock[part] or 0) for part in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    if hour > (12 if clock["half"] else 23) or minute > 59 or second > 59:
        raise ValueError(text)
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    zone = (60 * zone_hours + zone_minutes) * (-1 if clock["sign"] == "-" else 1)
    return 3600 * hour + 60 * (minute - zone) + second
