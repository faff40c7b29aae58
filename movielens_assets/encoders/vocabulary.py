"""A vocabulary is a list of values. A value's code is its position plus one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, to_numpy
from movielens_assets.common.errors import MovieLensError
from movielens_assets.sources.labels import first_times

Value = TypeVar("Value")
NEVER = np.iinfo(np.int64).max


def in_order_of_appearance(labels: pa.Array, times: Array) -> list[str]:
    """List the labels by their earliest time, and then by letter. Nulls and the time `NEVER` don't count."""
    encoded = labels.dictionary_encode(null_encoding="encode")
    earliest = first_times(to_numpy(encoded.indices), times, len(encoded.dictionary)).tolist()
    pairs = zip(earliest, encoded.dictionary.to_pylist(), strict=True)
    return [label for _, label in sorted(pair for pair in pairs if pair[0] != NEVER and pair[1] is not None)]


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
