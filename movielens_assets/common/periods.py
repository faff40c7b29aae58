"""Arithmetic on periods, which name snapshots.

A period is a month, written `2000-12`, or a day, written `2000-12-31`. Both are in UTC. All the periods
of one store have the same unit, so their names sort in order of time.
"""

import re
import time
from contextlib import suppress
from functools import cache
from typing import Literal

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import MovieLensError

PeriodUnit = Literal["month", "day"]

_NUMPY_TYPES = {"month": "datetime64[M]", "day": "datetime64[D]"}
_FORMS = {"month": "YYYY-MM, such as 2000-12", "day": "YYYY-MM-DD, such as 2000-12-31"}
_SECONDS_PER_DAY = 86_400
_MOST_LISTED = 12


def unit_of(period: str) -> PeriodUnit:
    """Tell whether a period is a month or a day."""
    return "day" if len(period) > len("YYYY-MM") else "month"


def parse_period(text: str, unit: PeriodUnit | None = None) -> str:
    """Check that a text names a period, and return it.

    Args:
        text: What the user typed.
        unit: The store's unit, if it is known. A period of the other unit is then refused.
    """
    expected = unit or unit_of(text)
    if re.fullmatch(r"[12][0-9]{3}(-[0-9]{2}){1,2}", text):
        if unit_of(text) != expected:
            raise MovieLensError(
                f"{text} is a {unit_of(text)}, but this store has a snapshot for each {expected}. Write "
                f"{_FORMS[expected]}, or build a new store whose period is {unit_of(text)}."
            )
        with suppress(ValueError):
            return str(np.datetime64(text))
    raise MovieLensError(f"{text!r} is not a {expected}. Write it as {_FORMS[expected]}.")


def parse_begun_period(text: str, unit: PeriodUnit | None = None) -> str:
    """Check that a text names a period that is not in the future, and return it."""
    latest = current_period(unit_of(text))
    if parse_period(text, unit) > latest:
        raise MovieLensError(f"{text} has not begun. The latest snapshot is {latest}.")
    return text


def period_at(timestamp: int, unit: PeriodUnit = "month") -> str:
    """Return the period that holds a Unix second."""
    return str(np.datetime64(timestamp, "s").astype(_NUMPY_TYPES[unit]))


def current_period(unit: PeriodUnit = "month") -> str:
    """Return the period that holds the present moment."""
    return period_at(int(time.time()), unit)


def period_end(period: str) -> int:
    """Return the first Unix second after a period."""
    return int((np.datetime64(period) + 1).astype("datetime64[s]").astype(np.int64))


def period_range(first: str, last: str) -> list[str]:
    """List the periods from `first` to `last`, both included, in the unit of `first`."""
    stop = np.datetime64(period_at(period_end(last) - 1, unit_of(first))) + 1
    return [str(period) for period in np.arange(np.datetime64(first), stop)]


def describe_periods(periods: list[str]) -> str:
    """Name a few snapshots one by one, or many by their span, for a message."""
    if len(periods) <= _MOST_LISTED:
        return ", ".join(periods)
    return f"{len(periods)} snapshots from {periods[0]} to {periods[-1]}"


def next_period(period: str) -> str:
    """Return the period that follows this one."""
    return str(np.datetime64(period) + 1)


def period_numbers(timestamps: Array, unit: PeriodUnit) -> Array:
    """Count the whole months or days from 1970 to each of these uint32 Unix seconds."""
    return _period_number_of_day(unit).take(timestamps // _SECONDS_PER_DAY)


def period_name(number: int, unit: PeriodUnit) -> str:
    """Return the name of a period that `period_numbers` has counted."""
    return str(np.array(number).astype(_NUMPY_TYPES[unit]))


@cache
def _period_number_of_day(unit: PeriodUnit) -> Array:
    """Tabulate the period of every day, since a look-up is far quicker than calendar arithmetic."""
    days = np.arange(2**32 // _SECONDS_PER_DAY + 1).astype(_NUMPY_TYPES["day"])
    return days.astype(_NUMPY_TYPES[unit]).astype(np.intp)
