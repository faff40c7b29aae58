"""All arithmetic on snapshots' names: a month, YYYY-MM, or in a daily store a day, YYYY-MM-DD. All in UTC."""

import re
import time
from contextlib import suppress
from functools import cache
from typing import Literal

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.errors import MovieLensError

Period = Literal["month", "day"]
_TYPES = {"month": "datetime64[M]", "day": "datetime64[D]"}
_FORMS = {"month": "YYYY-MM, such as 2000-12", "day": "YYYY-MM-DD, such as 2000-12-31"}
_DAY = 86_400


def period_of(name: str) -> Period:
    return "day" if len(name) > len("YYYY-MM") else "month"


def parse_month(text: str, period: Period | None = None) -> str:
    """A snapshot's name. Give the store's `period`, once it is known, to refuse the other kind."""
    expected = period or period_of(text)
    if re.fullmatch(r"[12][0-9]{3}(-[0-9]{2}){1,2}", text):
        if period_of(text) != expected:
            raise MovieLensError(
                f"{text} is a {period_of(text)}, but this store has a snapshot for each {expected}. Write "
                f"{_FORMS[expected]}, or build a new store with --period {period_of(text)}."
            )
        with suppress(ValueError):
            return str(np.datetime64(text))
    raise MovieLensError(f"{text!r} is not a {expected}. Write it as {_FORMS[expected]}.")


def begun_month(text: str, period: Period | None = None) -> str:
    if parse_month(text, period) > (latest := current_month(period_of(text))):
        raise MovieLensError(f"{text} has not begun. The latest snapshot is {latest}.")
    return text


def month_of(timestamp: int, period: Period = "month") -> str:
    return str(np.datetime64(timestamp, "s").astype(_TYPES[period]))


def current_month(period: Period = "month") -> str:
    return month_of(int(time.time()), period)


def month_end(name: str) -> int:
    """The first Unix second after the month or day."""
    return int((np.datetime64(name) + 1).astype("datetime64[s]").astype(np.int64))


def month_range(first: str, last: str) -> list[str]:
    """In the period of `first`."""
    stop = np.datetime64(month_of(month_end(last) - 1, period_of(first))) + 1
    return [str(name) for name in np.arange(np.datetime64(first), stop)]


def some_months(names: list[str]) -> str:
    """For a message: all of a few snapshots, or the span of many."""
    return ", ".join(names) if len(names) <= 12 else f"{len(names)} snapshots from {names[0]} to {names[-1]}"


def next_month(name: str) -> str:
    return str(np.datetime64(name) + 1)


def period_numbers(timestamps: Array, period: Period) -> Array:
    """The months or days since 1970 of uint32 times."""
    return _number_of_day(period).take(timestamps // _DAY)


def period_name(number: int, period: Period) -> str:
    return str(np.array(number).astype(_TYPES[period]))


@cache
def _number_of_day(period: Period) -> Array:
    return np.arange(2**32 // _DAY + 1).astype(_TYPES["day"]).astype(_TYPES[period]).astype(np.intp)
