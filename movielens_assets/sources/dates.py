"""Parses times that are written as a date and a clock. A time without a zone is UTC."""

import calendar
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.sources.values import SpellingError, as_text

ADVICE = "Write Unix seconds, or YYYY-MM-DD HH:MM:SS"
# A date without separators, with or without a clock. As a Unix time in any unit it would be out of range.
COMPACT_DATE = r"^(199\d|20\d\d)(0[1-9]|1[0-2])([0-3]\d)(\d{4}|\d{6})?(\.0)?$"
# A date such as 02/04/2005 or 02/04/05, whose order only the whole column can tell.
_SHORT_DATE = r"\d\d?[-/.]\d\d?[-/.]\d+"

Formats = tuple[str, ...]
_CLEAR_DATES: Formats = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
# A short date may have its day first, its month first or its year first.
_ORDERS: tuple[Formats, ...] = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))
_CLOCKS: Formats = tuple(
    f"%Y {clock}{zone}" for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p") for zone in ("", "%z")
)
_PARTS = re.compile(
    r"(?:[A-Z]+, )?"  # a weekday
    r"(?P<date>.*?)"
    r"(?:[T ,]+(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:(?<=:..:..)[.,](?P<decimals>\d+))?(?P<rest>.*))?"
)

# These steps bring the formats of common programs nearer to ISO 8601. They run in this order, in Arrow on a
# whole column or in Python on one text, so each pattern must suit both engines.
_REWRITES = (
    # 20220411, and 20050402T235347Z
    (r"^(\d{4})(\d\d)(\d\d)(?:\.0)?($|[T ])", r"\1-\2-\3\4"),
    (r"^(\d{4})(\d\d)(\d\d)(\d{4}|\d{6})(?:\.0)?$", r"\1-\2-\3T\4"),
    (r"^(\d{4}-\d\d-\d\d[T ])(\d\d)(\d\d)(\d\d)", r"\1\2:\3:\4"),
    (r"^(\d{4}-\d\d-\d\d[T ])(\d\d)(\d\d)", r"\1\2:\3"),
    # Twitter and `date`: Tue Apr 03 18:00:09 +0000 2012
    (r"^[A-Za-z]{3} ([A-Za-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$", r"\4-\1-\2 \3"),
    # JavaScript: Tue Apr 03 2012 18:00:09 GMT+0000 (Coordinated Universal Time)
    (r"^[A-Za-z]{3} ([A-Za-z]{3}) (\d\d) (\d{4}) (\d\d:\d\d:\d\d) GMT([-+]\d{4}).*$", r"\3-\1-\2 \4\5"),
    # Go and Java name the zone after its offset: 21:20:11 +0000 UTC, and 21:20:11+02:00[Europe/Paris]
    (r"(:\d\d(?:\.\d+)?) ?([-+]\d\d:?\d\d|Z)(?: [A-Z]{2,5}| [-+]\d+|\[.*\])?(?: m=.*)?$", r"\1\2"),
    # BigQuery: 21:20:11 UTC
    (r"(\d) ?(?:UTC|GMT)$", r"\1Z"),
)


def cast_to_timestamps(texts: pa.Array) -> pa.Array | None:
    """Parse a column in Arrow, if all of it is in ISO 8601 or in one format that can be rewritten as that."""
    timestamps = _cast_iso(texts)
    if timestamps is not None:
        return timestamps
    for pattern, replacement in _REWRITES:
        if re.search(pattern, texts[0].as_py()):
            texts = pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
    if re.match(r"\d{4}-[A-Z]", texts[0].as_py()):
        for number in range(1, 13):
            texts = pc.replace_substring(texts, f"-{calendar.month_abbr[number]}-", f"-{number:02}-")
    return _cast_iso(texts)


def parse_time(text: str, short_date_orders: "ShortDateOrders") -> tuple[int, int]:
    """Parse one time in any known format. Return its Unix second, and the nanoseconds after that."""
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text, count=1)
    match = _PARTS.fullmatch(text.upper())
    if match is None:
        raise SpellingError(f"is not a time. {ADVICE}")
    date, clock, decimals, rest = match.groups("")
    formats = short_date_orders.formats_for(date) if re.fullmatch(_SHORT_DATE, date) else _CLEAR_DATES
    # strptime takes a zone only as Z, or with its minutes.
    zone = re.sub(r"(UTC|GMT)$", "Z", rest.replace(" ", ""))
    zone = re.sub(r"([-+]\d\d)$", r"\g<1>00", zone)
    # Dates and clocks each repeat far more often than whole times do, so they are parsed and cached apart.
    seconds = _midnight(date, formats) + _seconds_since_1970(f"1970 {clock or '0:00'}{zone}", _CLOCKS)
    return seconds, int(decimals[:9].ljust(9, "0"))


@dataclass
class ShortDateOrders:
    """Finds out whether a file's dates such as 02/04/2005 have their day, month or year first.

    Attributes:
        whole_column: Reads all of the file's times. It is called only if such a date comes up.
    """

    whole_column: Callable[[], Iterable[pa.Array]]

    def formats_for(self, date: str) -> Formats:
        """Return the formats of the file's order. Refuse the date if another order fits the file as well."""
        formats, *others = self._best_orders
        if others and _midnight_or_none(date, formats):
            raise SpellingError(f"is a date whose day and month are ambiguous in the whole column. {ADVICE}")
        return formats

    @cached_property
    def _best_orders(self) -> list[Formats]:
        """The orders that fit the most dates. Orders that give the same days count as one."""
        dates: set[str] = set()
        for column in self.whole_column():
            found = pc.extract_regex(as_text(column), f"^(?P<date>{_SHORT_DATE})").drop_null()
            dates.update(found.field(0).unique().to_pylist())
        order_by_days = {tuple(_midnight_or_none(date, order) for date in dates): order for order in _ORDERS}
        fewest_misfits = min(days.count(None) for days in order_by_days)
        return [order for days, order in order_by_days.items() if days.count(None) == fewest_misfits]


def _cast_iso(texts: pa.Array) -> pa.Array | None:
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts.slice(0, 1).cast(kind)  # a cast fails only after it has tried every value
            return texts.cast(kind)
    return None


def _midnight(date: str, formats: Formats) -> int:
    words = re.sub(r"[-/., ]+", " ", date).replace("SEPT ", "SEP ")
    return _seconds_since_1970(words, formats)


def _midnight_or_none(date: str, formats: Formats) -> int | None:
    with suppress(SpellingError):
        return _midnight(date, formats)
    return None


@lru_cache(maxsize=1 << 17)
def _seconds_since_1970(text: str, formats: Formats) -> int:
    for each in formats:
        with suppress(ValueError):
            moment = datetime.strptime(text, each)
            return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    raise SpellingError(f"is not a time. {ADVICE}")
