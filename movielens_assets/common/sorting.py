"""Sorting kernels."""

import numpy as np

from movielens_assets.common.arrays import Array, to_arrow, to_numpy


def distinct_and_index(values: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, but only the distinct values are sorted."""
    encoded = to_arrow(values).dictionary_encode()
    distinct = to_numpy(encoded.dictionary)
    order = np.argsort(distinct)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks.take(to_numpy(encoded.indices))


def stable_order(major: Array, minor: Array | None = None, *, is_nearly_sorted: bool = False) -> Array:
    """The stable sort order of rows by (major, minor), both non-negative integers.

    Both keys and the row's number are packed into one uint64, because NumPy sorts plain integers several
    times faster than it finds an order. Rows that the packed bits can't tell apart are sorted again in full.
    """
    count = len(major)
    if count == 0:
        return np.arange(0)
    row_bits = (count - 1).bit_length()
    major = _from_zero(major)
    major_bits = int(major.max()).bit_length()
    if major_bits > 32:  # hashes, which would leave no room
        distinct, ranks = distinct_and_index(major)
        major, major_bits = ranks.view(np.uint64), (len(distinct) - 1).bit_length()
    minor = np.zeros(1, np.uint64) if minor is None else _from_zero(minor)
    room = 64 - row_bits - major_bits
    minor_bits = int(minor.max()).bit_length()
    lost_bits = max(0, minor_bits - room)
    packed = major << np.uint64(minor_bits - lost_bits + row_bits)
    if minor_bits:
        packed |= (minor >> np.uint64(lost_bits) if lost_bits else minor) << np.uint64(row_bits)
    packed |= np.arange(count, dtype=np.uint64)
    packed.sort(kind="stable" if is_nearly_sorted else None)  # the stable sort merges runs that it finds
    order: Array = (packed & np.uint64((1 << row_bits) - 1)).view(np.int64)
    if lost_bits:
        packed >>= np.uint64(row_bits)
        unsettled = np.flatnonzero(equals_a_neighbour(packed[1:] == packed[:-1]))
        groups, minors = packed[unsettled], minor[order[unsettled]]
        disordered = groups[1:][(groups[1:] == groups[:-1]) & (minors[1:] < minors[:-1])]
        again = np.flatnonzero(find_sorted(disordered, groups)[1])
        order[unsettled[again]] = order[unsettled[again[np.lexsort((minors[again], groups[again]))]]]
    return order


def _from_zero(values: Array) -> Array:
    shifted: Array = np.subtract(values, values.min(), dtype=np.uint64, casting="unsafe")
    return shifted


def equals_a_neighbour(same_as_next: Array) -> Array:
    """Which rows equal a neighbour, given which equal their successor."""
    tied = np.zeros(len(same_as_next) + 1, bool)
    tied[:-1] = same_as_next
    tied[1:] |= same_as_next
    return tied


def group_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]])[: len(values)])


def find_sorted(ids: Array, wanted: Array) -> tuple[Array, Array]:
    """Each wanted id's position among sorted ids, and whether it is there."""
    if len(ids) == 0:
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), bool)
    positions = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    return positions, ids[positions] == wanted
