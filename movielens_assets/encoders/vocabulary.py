"""A vocabulary is a list of values. A value's code is its position plus one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.arrays import Array
from movielens_assets.errors import MovieLensError

Value = TypeVar("Value")


def natural_order(values: Iterable[str]) -> list[str]:
    """Numbers by size, so that age 7 comes before 18."""

    def key(text: str) -> tuple[list[tuple[int, str]], str]:
        parts = re.split(r"([0-9]+)", text)
        # Comparing digits by length and then as text sorts numbers of any size.
        return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)], text

    return sorted(values, key=key)


def extended(earlier: Sequence[Value], values: Iterable[Value]) -> list[Value]:
    return list(dict.fromkeys([*earlier, *values]))


def checked_codes(codes: ArrayLike, size: int, name: str) -> Array:
    array = np.asarray(codes).astype(np.int64)
    if array.size and not 0 <= array.min() <= array.max() <= size:
        raise MovieLensError(f"{name} codes run from 0 to {size}, but got {array.min()} to {array.max()}.")
    return array


@dataclass(frozen=True)
class Change:
    """How a vocabulary differs from an earlier one."""

    name: str
    added: list[Any]
    conflict: str | None  # the first code whose meaning changed, in words


def compare(earlier: Mapping[str, Sequence[Any]], later: Mapping[str, Sequence[Any]]) -> list[Change]:
    changes = []
    for name in extended(list(earlier), later):
        before, after = earlier.get(name, []), later.get(name, [])
        known = set(before)
        conflicts = (
            f"{name} code {position + 1} was {value!r} and is now "
            + (repr(after[position]) if position < len(after) else "unused")
            for position, value in enumerate(before)
            if position >= len(after) or after[position] != value
        )
        changes.append(Change(name, [value for value in after if value not in known], next(conflicts, None)))
    return changes
