"""Reads the entries of `user_columns`, `movie_columns` and `context_columns`, such as `price:number`."""

import re
from collections.abc import Sequence

from movielens_assets.common.hints import Hint, set_keys

_NUMBER_SUFFIX = re.compile(r"\s*:\s*number$", re.IGNORECASE)


def column_names(entries: Sequence[str]) -> list[str]:
    """List the columns that the entries name."""
    return [_NUMBER_SUFFIX.sub("", entry) for entry in entries]


def number_names(entries: Sequence[str]) -> list[str]:
    """List the columns that are marked as numbers."""
    return column_names([entry for entry in entries if _NUMBER_SUFFIX.search(entry)])


def category_names(entries: Sequence[str]) -> list[str]:
    """List the columns that are not marked as numbers."""
    return [entry for entry in entries if not _NUMBER_SUFFIX.search(entry)]


def mark_as_number(key: str, name: str) -> Hint:
    """Make the hint for a category that has too many values. `key` is the recipe key that lists it."""
    return set_keys("If it is a number, say so", f"{key}={name}:number")
