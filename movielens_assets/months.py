"""Snapshots are named by month, as YYYY-MM, in UTC."""

import re
import time

import numpy as np

from movielens_assets.errors import MovieLensError


def parse_month(text: str) -> str:
    if not re.fullmatch(r"[12][0-9]{3}-(0[1-9]|1[0-2])", text):
        raise MovieLensError(f"{text!r} is not a month. Write it as YYYY-MM, such as 2000-12.")
    return text


def begun_month(text: str) -> str:
    if parse_month(text) > current_month():
        raise MovieLensError(f"{text} has not begun. The latest snapshot is {current_month()}.")
    return text


def month_of(timestamp: int) -> str:
    return str(np.datetime64(timestamp, "s").astype("datetime64[M]"))


def current_month() -> str:
    return month_of(int(time.time()))


def month_end(month: str) -> int:
    """The first Unix second after the month."""
    return int((np.datetime64(month, "M") + 1).astype("datetime64[s]").astype(np.int64))


def month_range(first: str, last: str) -> list[str]:
    return [str(month) for month in np.arange(np.datetime64(first, "M"), np.datetime64(last, "M") + 1)]


def next_month(month: str) -> str:
    return str(np.datetime64(month) + 1)
