"""Unix seconds from a column of numbers, dates or text. A time without a zone is UTC."""

import math
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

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
_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = tuple(
    f"%Y {clock}{zone}"
    for clock in ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p")
    for zone in ("", "%z")
)
# A weekday, the date, and the clock with its zone.
_PARTS = re.compile(r"(?:[A-Z]+, )?(.*?)(?:[T ,]+(\d\d?:.*))?")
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
    parts = _PARTS.fullmatch(text.upper())
    date, clock = parts.groups("0:00") if parts else ("", "")
    return _since_1970(re.sub(r"[-/., ]+", " ", date).replace("SEPT ", "SEP "), _DATES) + _into_day(clock)


def _into_day(clock: str) -> int:
    # strptime takes six decimals at most, and a zone only as Z or with its minutes.
    clock = re.sub(r"(UTC|GMT)$", "Z", re.sub(r"[.,](\d{1,6})\d*", r".\1", clock.replace(" ", "")))
    return _since_1970("1970 " + re.sub(r"([-+]\d\d)$", r"\g<1>00", clock), _CLOCKS)


@lru_cache(maxsize=1 << 17)
def _since_1970(text: str, formats: tuple[str, ...]) -> int:
    for each in formats:
        with suppress(ValueError):
            moment = datetime.strptime(text, each)
            return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    raise ValueError(f"is not a time. {_ADVICE}")
