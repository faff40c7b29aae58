"""A vocabulary is a list of values. A value's code is its position plus one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import MovieLensError

Value = TypeVar("Value")


def extended(earlier: Sequence[Value], values: Iterable[Value]) -> list[Value]:
    """Append the values that an earlier vocabulary lacks, so that its codes keep their meaning."""
    return list(dict.fromkeys([*earlier, *values]))


def checked_codes(codes: ArrayLike, size: int, name: str) -> Array:
    """Return codes as int64, and refuse any that a vocabulary of `size` values doesn't have."""
    array = np.asarray(codes).astype(np.int64)
    if array.size and not 0 <= array.min() <= array.max() <= size:
        raise MovieLensError(f"{name} codes run from 0 to {size}, but got {array.min()} to {array.max()}.")
    return array


@dataclass(frozen=True)
class Change:
    """Says how a vocabulary differs from an earlier one."""

    name: str
    added: list[Any]
    conflict: str | None  # the first code whose meaning changed, in words


def compare(earlier: Mapping[str, Sequence[Any]], later: Mapping[str, Sequence[Any]]) -> list[Change]:
    """Compare two sets of vocabularies, name by name."""
    names = extended(list(earlier), later)
    return [_change(name, earlier.get(name, []), later.get(name, [])) for name in names]


def _change(name: str, before: Sequence[Any], after: Sequence[Any]) -> Change:
    if list(after[: len(before)]) == list(before):
        return Change(name, list(after[len(before) :]), None)
    # Values are compared as text, because the id 7 is still the same movie once ids are text.
    known = set(map(str, before))
    added = [value for value in after if str(value) not in known]
    return Change(name, added, _first_conflict(name, before, after))


def _first_conflict(name: str, before: Sequence[Any], after: Sequence[Any]) -> str | None:
    for position, value in enumerate(before):
        if position >= len(after):
            return f"{name} code {position + 1} was {value!r} and is now unused"
        if str(after[position]) != str(value):
            return f"{name} code {position + 1} was {value!r} and is now {after[position]!r}"
    return None
