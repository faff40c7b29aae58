"""Sorts, groups and searches NumPy columns."""

import numpy as np

from movielens_assets.common.arrays import Array, to_arrow, to_numpy


def distinct_and_index(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values, and each row's position among them.

    This is `np.unique` with its inverse, but it hashes the rows and sorts only the distinct values.
    """
    encoded = to_arrow(values).dictionary_encode()
    distinct = to_numpy(encoded.dictionary)
    order = np.argsort(distinct)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks.take(to_numpy(encoded.indices))


def stable_order(major: Array, minor: Array | None = None, *, is_nearly_sorted: bool = False) -> Array:
    """Return the order that sorts rows by `major` and then `minor`, and keeps ties as they are.

    NumPy sorts plain integers several times faster than it finds an order. So both keys and the row's number
    are packed into one uint64, from the highest bits down. After a plain sort, the lowest bits are the order.
    If the three need more than 64 bits, the minor key loses its lowest ones, and the few rows that this
    leaves out of order are sorted again.

    Args:
        major: Non-negative integers.
        minor: Non-negative integers that order the rows with the same major key.
        is_nearly_sorted: Whether the rows are a few sorted parts, which a merge sort joins quickly.
    """
    count = len(major)
    if count == 0:
        return np.arange(0)
    row_bits = (count - 1).bit_length()
    major = _from_zero(major)
    major_bits = int(major.max()).bit_length()
    if major_bits > 32:  # such keys are hashes. Their ranks sort alike, and leave room for the rest.
        distinct, ranks = distinct_and_index(major)
        major = ranks.view(np.uint64)
        major_bits = (len(distinct) - 1).bit_length()
    minor = np.zeros(1, np.uint64) if minor is None else _from_zero(minor)
    minor_bits = int(minor.max()).bit_length()
    lost_bits = max(0, major_bits + minor_bits + row_bits - 64)

    packed = major << np.uint64(minor_bits - lost_bits + row_bits)
    if minor_bits:
        shortened = minor >> np.uint64(lost_bits) if lost_bits else minor
        packed |= shortened << np.uint64(row_bits)
    packed |= np.arange(count, dtype=np.uint64)
    packed.sort(kind="stable" if is_nearly_sorted else None)
    order: Array = (packed & np.uint64((1 << row_bits) - 1)).view(np.int64)
    if lost_bits:
        packed >>= np.uint64(row_bits)
        _sort_ties_in_full(order, packed, minor)
    return order


def _sort_ties_in_full(order: Array, sorted_keys: Array, minor: Array) -> None:
    """Correct `order` in place, wherever rows with the same shortened key differ in the whole minor key."""
    tied = np.flatnonzero(equals_a_neighbour(sorted_keys[1:] == sorted_keys[:-1]))
    groups = sorted_keys[tied]
    minors = minor[order[tied]]
    disordered_groups = groups[1:][(groups[1:] == groups[:-1]) & (minors[1:] < minors[:-1])]
    redone = np.flatnonzero(find_sorted(disordered_groups, groups)[1])
    in_order = redone[np.lexsort((minors[redone], groups[redone]))]
    order[tied[redone]] = order[tied[in_order]]


def _from_zero(values: Array) -> Array:
    shifted: Array = np.subtract(values, values.min(), dtype=np.uint64, casting="unsafe")
    return shifted


def equals_a_neighbour(same_as_next: Array) -> Array:
    """Mark the rows that equal the row before or after them, given which rows equal the next."""
    tied = np.zeros(len(same_as_next) + 1, bool)
    tied[:-1] = same_as_next
    tied[1:] |= same_as_next
    return tied


def group_starts(values: Array) -> Array:
    """Return the position at which each group of consecutive equal values begins."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def group_numbers(*columns: Array) -> Array:
    """Give each row a number from 0 up, which it shares with the rows that equal it in every column."""
    order, is_start = _sorted_groups(columns)
    numbers = np.empty_like(order)
    numbers[order] = np.cumsum(is_start) - 1
    return numbers


def occurrence_numbers(*columns: Array) -> Array:
    """Count, for each row, the earlier rows that equal it in every column."""
    order, is_start = _sorted_groups(columns)
    positions = np.arange(len(order))
    numbers = np.empty_like(order)
    numbers[order] = positions - np.maximum.accumulate(positions * is_start)
    return numbers


def _sorted_groups(columns: tuple[Array, ...]) -> tuple[Array, Array]:
    """Return the stable order of the rows, and which of the sorted rows differ from the one before."""
    order = np.lexsort(columns[::-1])
    is_start = np.ones(len(order), bool)
    is_start[1:] = np.any([column[order[1:]] != column[order[:-1]] for column in columns], axis=0)
    return order, is_start


def find_sorted(ids: Array, wanted: Array) -> tuple[Array, Array]:
    """Return each wanted id's position among sorted ids, and whether it is there at all."""
    if len(ids) == 0:
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), bool)
    positions = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    return positions, ids[positions] == wanted
