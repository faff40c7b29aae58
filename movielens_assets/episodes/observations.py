"""Observation rows, as indices into the few values that they can take.

A mean over n movies is one of n + 1 fractions, so a row is small integers, and a row of genres is summed
a few 64-bit words at a time. The floats are never made: Parquet stores the same indices.
"""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.ratings.bucket import Coded

_LONGEST_CODED_WINDOW = 128  # past this, the fractions outnumber what a dictionary saves


def history_rows(codes: Array, genres: Coded, lengths: Array, window: int, tied: Array) -> Coded | Array:
    """Each episode's `codes`, then the mean of the up to `window` genre vectors before each step.

    A step that is `tied` with the one before it has that step's state.
    """
    row_counts = lengths + 1
    window = min(window, int(lengths.max()))
    row_starts = np.cumsum(row_counts) - row_counts
    # Each distinct state is worked out once, and then repeated for the steps that share it.
    is_distinct = ~np.insert(tied, np.cumsum(lengths), False)
    known, state_counts = np.flatnonzero(is_distinct), np.add.reduceat(is_distinct, row_starts, dtype=np.intp)
    state_of_row = np.cumsum(is_distinct, dtype=np.int32) - 1
    depth = np.minimum(known - np.repeat(row_starts, state_counts), window)
    is_coded = window <= _LONGEST_CODED_WINDOW
    sizes, counts = np.tril_indices(window + 1 if is_coded else 1)
    values, code_index = _with_codes((counts / np.maximum(sizes, 1)).astype(np.float32), codes)
    lane = np.min_scalar_type(len(values) - 1 if is_coded else window)
    width = codes.shape[1] + genres.values.shape[1]

    # Row t takes in the movie of step t - 1. Lanes may overflow into their neighbours in the running sum,
    # but the difference of two sums is exact, because no window's count overflows.
    vectors = _words(
        np.vstack([genres.values, np.zeros_like(genres.values[:1])]), codes.shape[1], width, lane
    )
    sums = vectors.take(np.insert(genres.index.astype(np.intp), np.cumsum(lengths) - lengths, -1), axis=0)
    np.cumsum(sums, axis=0, out=sums)
    before_window, sums = sums.take(known - depth, axis=0), sums.take(known, axis=0)
    sums -= before_window
    if not is_coded:
        means: Array = (sums.view(lane)[:, :width] / np.maximum(depth, 1)[:, None]).astype(np.float32)
        means[:, : codes.shape[1]] = np.repeat(codes, state_counts, axis=0)
        return means.take(state_of_row, axis=0)

    depths = np.arange(window + 1)
    first_fraction = np.repeat((depths * (depths + 1) // 2)[:, None], genres.values.shape[1], axis=1)
    sums += _words(first_fraction, codes.shape[1], width, lane).take(depth, axis=0)
    if codes.shape[1]:
        sums += np.repeat(_words(code_index, 0, width, lane), state_counts, axis=0)
    return Coded(values, sums.take(state_of_row, axis=0).view(lane)[:, :width])


def candidate_rows(codes: Array, genres: Coded, lengths: Array) -> Coded:
    """Each episode's `codes`, then the genres of the movie being rated. The final row is zeros."""
    values, code_index = _with_codes(np.array([0, 1], np.float32), codes)
    lane = np.min_scalar_type(len(values) - 1)
    steps = np.hstack([np.repeat(code_index.astype(lane), lengths, axis=0), genres.values[genres.index]])
    return Coded(values, np.insert(steps, np.cumsum(lengths), 0, axis=0))


def _with_codes(values: Array, codes: Array) -> tuple[Array, Array]:
    distinct, index = np.unique(codes, return_inverse=True)
    return np.concatenate([values, distinct.astype(np.float32)]), index.reshape(codes.shape) + len(values)


def _words(columns: Array, first: int, width: int, lane: np.dtype[np.generic]) -> Array:
    """Rows of `width` lanes, zero but for `columns` from lane `first` on, padded to whole 64-bit words."""
    per_word = 8 // lane.itemsize
    lanes = np.zeros((len(columns), -(-width // per_word) * per_word), lane)
    lanes[:, first : first + columns.shape[1]] = columns
    return lanes.view(np.uint64)
