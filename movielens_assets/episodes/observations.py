"""Computes the stored observations, as indices into the few values that they can take.

A mean of multi-hot vectors over n movies is one of the n + 1 fractions 0/n to n/n. So an observation can be a
row of small integers that point into a table of fractions and user codes. Parquet stores the same indices as
a dictionary-encoded column, and the floats are never made.

Such a row fits in a few 64-bit words, with one column in each *lane* of 8 or more bits. Adding words adds all
their lanes at once, which is several times quicker than adding column by column.
"""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.ratings.bucket import Coded

_LONGEST_CODED_WINDOW = 128  # past this, the fractions outnumber what a dictionary saves


def history_rows(codes: Array, genres: Coded, lengths: Array, window: int, tied: Array) -> Coded | Array:
    """Make the observations of the `history` layout: the user's codes, then the mean of recent genres.

    Args:
        codes: A row of user codes for each episode.
        genres: The multi-hot genres of each step's movie.
        lengths: The steps of each episode.
        window: How many steps before a state the mean covers, at most.
        tied: For each step, whether it has the same state as the step before it.

    Returns:
        A row for each step, and one more after each episode. The rows are plain floats for a long window.
    """
    window = min(window, int(lengths.max()))
    row_counts = lengths + 1
    row_starts = np.cumsum(row_counts) - row_counts
    # Each distinct state is worked out once, and then repeated for the steps that share it.
    is_distinct = ~np.insert(tied, np.cumsum(lengths), False)
    state_rows = np.flatnonzero(is_distinct)
    state_counts = np.add.reduceat(is_distinct, row_starts, dtype=np.intp)
    state_of_row = np.cumsum(is_distinct, dtype=np.int32) - 1
    window_sizes = np.minimum(state_rows - np.repeat(row_starts, state_counts), window)
    code_count = codes.shape[1]
    genre_count = genres.values.shape[1]
    width = code_count + genre_count

    if window > _LONGEST_CODED_WINDOW:
        lane = np.min_scalar_type(window)
        counts = _genre_counts(genres, lengths, state_rows, window_sizes, code_count, lane)
        means: Array = counts.view(lane)[:, :width] / np.maximum(window_sizes, 1)[:, None]
        means = means.astype(np.float32)
        means[:, :code_count] = np.repeat(codes, state_counts, axis=0)
        return means.take(state_of_row, axis=0)

    # The table lists 0/0, then 0/1 and 1/1, then 0/2 to 2/2, and so on. So k/n is at n(n + 1)/2 + k.
    denominators, numerators = np.tril_indices(window + 1)
    values, code_indices = _with_codes((numerators / np.maximum(denominators, 1)).astype(np.float32), codes)
    lane = np.min_scalar_type(len(values) - 1)
    sizes = np.arange(window + 1)
    first_fractions = np.repeat((sizes * (sizes + 1) // 2)[:, None], genre_count, axis=1)
    indices = _genre_counts(genres, lengths, state_rows, window_sizes, code_count, lane)
    indices += _words(first_fractions, code_count, width, lane).take(window_sizes, axis=0)
    if code_count:
        indices += np.repeat(_words(code_indices, 0, width, lane), state_counts, axis=0)
    return Coded(values, indices.take(state_of_row, axis=0).view(lane)[:, :width])


def _genre_counts(
    genres: Coded,
    lengths: Array,
    state_rows: Array,
    window_sizes: Array,
    first_lane: int,
    lane: np.dtype[np.generic],
) -> Array:
    """Count each genre in the window before each state, as words whose earlier lanes are 0.

    A window's counts are the difference of two running sums. In a running sum, lanes overflow into their
    neighbours. The difference is still exact, because no count within one window overflows its lane.
    """
    with_no_movie = np.vstack([genres.values, np.zeros_like(genres.values[:1])])
    vectors = _words(with_no_movie, first_lane, first_lane + genres.values.shape[1], lane)
    # Row t of an episode takes in the movie of step t - 1, and its first row takes in none.
    movie_of_row = np.insert(genres.index.astype(np.intp), np.cumsum(lengths) - lengths, -1)
    running = vectors.take(movie_of_row, axis=0)
    np.cumsum(running, axis=0, out=running)
    counts = running.take(state_rows, axis=0)
    counts -= running.take(state_rows - window_sizes, axis=0)
    return counts


def candidate_rows(codes: Array, genres: Coded, lengths: Array) -> Coded:
    """Make the observations of the `candidate` layout: the user's codes, then the rated movie's genres.

    Each episode's final row is all zeros. The arguments are those of `history_rows`.
    """
    values, code_indices = _with_codes(np.array([0, 1], np.float32), codes)
    lane = np.min_scalar_type(len(values) - 1)
    steps = np.hstack([np.repeat(code_indices.astype(lane), lengths, axis=0), genres.values[genres.index]])
    return Coded(values, np.insert(steps, np.cumsum(lengths), 0, axis=0))


def _with_codes(values: Array, codes: Array) -> tuple[Array, Array]:
    """Append the distinct codes to a table of values. Return it, and each code's index in it."""
    distinct, index = np.unique(codes, return_inverse=True)
    return np.concatenate([values, distinct.astype(np.float32)]), index.reshape(codes.shape) + len(values)


def _words(columns: Array, first_lane: int, width: int, lane: np.dtype[np.generic]) -> Array:
    """Pack rows into 64-bit words with `width` lanes or more. Lanes that `columns` don't fill are 0."""
    lanes_per_word = 8 // lane.itemsize
    padded_width = width + -width % lanes_per_word
    lanes = np.zeros((len(columns), padded_width), lane)
    lanes[:, first_lane : first_lane + columns.shape[1]] = columns
    return lanes.view(np.uint64)
