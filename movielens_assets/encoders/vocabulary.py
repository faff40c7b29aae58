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
        if list(after[: len(before)]) == list(before):
            changes.append(Change(name, list(after[len(before) :]), None))
            continue
        known = set(map(str, before))  # the id 7 is still the same movie once ids are text
        conflicts = (
            f"{name} code {position + 1} was {value!r} and is now "
            + (repr(after[position]) if position < len(after) else "unused")
            for position, value in enumerate(before)
            if position >= len(after) or str(after[position]) != str(value)
        )
        changes.append(
            Change(name, [value for value in after if str(value) not in known], next(conflicts, None))
        )
    return changes
