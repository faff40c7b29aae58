"""Computes the stored observations: the user's features, the means over recent movies, and the context.

A mean of multi-hot vectors over n movies is one of the n + 1 fractions 0/n to n/n. So an observation can be a
row of small integers that point into a table of fractions, codes and numbers. Parquet stores the same indices
as a dictionary-encoded column, and the floats are never made.

Such a row fits in a few 64-bit words, with one column in each *lane* of 8 or more bits. Adding words adds all
their lanes at once, which is several times quicker than adding column by column.
"""

from dataclasses import dataclass, replace

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.sorting import distinct_and_index
from movielens_assets.episodes.states import States
from movielens_assets.episodes.step_features import StepFeatures
from movielens_assets.ratings.bucket import Coded

_LONGEST_CODED_WINDOW = 128  # past this, the fractions outnumber what a dictionary saves
_MOST_CODED_VALUES = 1 << 16  # past this, an index is nearly as wide as a float


@dataclass(frozen=True)
class _Block:
    """Holds adjacent columns of the observations. Row r has the values `values[index[r]]`."""

    first_column: int
    values: Array
    index: Array

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + self.values.shape[1])


def history_rows(steps: StepFeatures, states: States) -> Coded | Array:
    """Make the observations of the `history` layout.

    Returns:
        A row for each step, and one more after each episode. The rows are plain floats if the window is long
        or the numbers take very many values.
    """
    blocks = _user_and_context_blocks(steps, states.lengths)
    first_number = _first_label(steps) + steps.movies.labels.shape[1]
    for column, numbers in enumerate(steps.movies.numbers[steps.movie_rows.values].T, first_number):
        means = states.means(numbers.take(steps.movie_rows.index))
        blocks.append(_Block(column, means[:, None], states.of_row))
    if states.longest_window > _LONGEST_CODED_WINDOW:
        return _filled(_label_means(steps, states), blocks)

    # The table lists 0/0, then 0/1 and 1/1, then 0/2 to 2/2, and so on. So k/n is at n(n + 1)/2 + k.
    denominators, numerators = np.tril_indices(states.longest_window + 1)
    values, indexed = _with_values((numerators / np.maximum(denominators, 1)).astype(np.float32), blocks)
    if _has_numbers(steps) and len(values) > _MOST_CODED_VALUES:
        return _filled(_label_means(steps, states), blocks)
    lane = np.min_scalar_type(len(values) - 1)
    sizes = np.arange(states.longest_window + 1)
    first_fractions = np.repeat((sizes * (sizes + 1) // 2)[:, None], steps.movies.labels.shape[1], axis=1)
    width = _width(steps)
    indices = _label_counts(steps, states, lane)
    indices += _words(first_fractions, _first_label(steps), width, lane).take(states.window_sizes, axis=0)
    return Coded(values, _filled(indices.take(states.of_row, axis=0).view(lane)[:, :width], indexed))


def _label_means(steps: StepFeatures, states: States) -> Array:
    """Make float rows that have the means of the labels, and 0 in all other columns."""
    lane = np.min_scalar_type(states.longest_window)
    counts = _label_counts(steps, states, lane).take(states.of_row, axis=0)
    rows = counts.view(lane)[:, : _width(steps)].astype(np.float32)
    rows /= np.maximum(states.window_sizes, 1).astype(np.float32).take(states.of_row)[:, None]
    return rows


def _label_counts(steps: StepFeatures, states: States, lane: np.dtype[np.generic]) -> Array:
    """Count each label in the window before each distinct state, as words whose other lanes are 0.

    A window's counts are the difference of two running sums. In a running sum, lanes overflow into their
    neighbours. The difference is still exact, because no count within one window overflows its lane.
    """
    labels = steps.movies.labels.take(np.append(steps.movie_rows.values, 0), axis=0)
    vectors = _words(labels, _first_label(steps), _width(steps), lane)
    # The last of the vectors is that of the table's row 0, which has no labels.
    running = vectors.take(states.after_each_step(steps.movie_rows.index.astype(np.intp), -1), axis=0)
    np.cumsum(running, axis=0, out=running)
    counts = running.take(states.rows, axis=0)
    counts -= running.take(states.rows - states.window_sizes, axis=0)
    return counts


def candidate_rows(steps: StepFeatures, lengths: Array) -> Coded | Array:
    """Make the observations of the `candidate` layout, which describe each step's own movie.

    Everything in an episode's final row is unknown.
    """
    ends = np.cumsum(lengths)
    finals = ends + np.arange(len(lengths))
    movie_rows = steps.movie_rows.values
    movie_of_row = np.insert(steps.movie_rows.index, ends, 0)
    blocks = _user_and_context_blocks(steps, lengths)
    shape = len(movie_of_row), _width(steps)

    if _has_numbers(steps):
        movies = np.hstack([steps.movies.labels[movie_rows], steps.movies.numbers[movie_rows]])
        rows = _filled(
            np.empty(shape, np.float32), [*blocks, _Block(_first_label(steps), movies, movie_of_row)]
        )
        rows[finals] = [feature.unknown for feature in steps.features for _ in feature.columns]
        return rows
    values, blocks = _with_values(np.array([0, 1], np.float32), blocks)
    labels = _Block(_first_label(steps), steps.movies.labels[movie_rows], movie_of_row)
    indices = _filled(np.empty(shape, np.min_scalar_type(len(values) - 1)), [*blocks, labels])
    indices[finals] = 0
    return Coded(values, indices)


def _filled(rows: Array, blocks: list[_Block]) -> Array:
    """Write the blocks into their columns of `rows`, and return those."""
    for block in blocks:
        # Copying a row's values as one item is far quicker than cell by cell.
        item = f"V{block.values.shape[1] * rows.itemsize}"
        values = np.ascontiguousarray(block.values, rows.dtype).take(block.index, axis=0)
        if values.size:
            rows[:, block.columns].view(item)[:] = values.view(item)
    return rows


def _user_and_context_blocks(steps: StepFeatures, lengths: Array) -> list[_Block]:
    """Give the columns that depend on no movie. A final state has the last step's user, and no context."""
    ends = np.cumsum(lengths)
    if not steps.features:
        return [_Block(0, np.ones((1, 1), np.float32), np.zeros(ends[-1] + len(ends), np.uint8))]
    blocks = []
    if steps.users.features:
        rows, index = steps.user_rows.values, steps.user_rows.index
        values = np.hstack([steps.users.codes[rows], steps.users.numbers[rows]], dtype=np.float32)
        blocks.append(_Block(0, values, np.insert(index, ends, index[ends - 1])))
    for column, (feature, context) in enumerate(steps.context.items(), _width(steps) - len(steps.context)):
        if not isinstance(context, Coded):
            context = Coded(context, np.arange(len(context)))
        values = np.append(context.values, np.float32(feature.unknown))[:, None]
        blocks.append(_Block(column, values, np.insert(context.index.astype(np.intp), ends, -1)))
    return blocks


def _has_numbers(steps: StepFeatures) -> bool:
    return any(feature.kind == "number" for feature in steps.features)


def _width(steps: StepFeatures) -> int:
    return max(1, sum(len(feature.columns) for feature in steps.features))


def _first_label(steps: StepFeatures) -> int:
    return len(steps.users.features)


def _with_values(table: Array, blocks: list[_Block]) -> tuple[Array, list[_Block]]:
    """Append the blocks' distinct values to a table. Return it, and blocks of indices into it."""
    if not blocks:
        return table, []
    # Floats are compared by their bits, because NaN differs from itself.
    bits = np.concatenate([block.values.ravel() for block in blocks]).view(np.uint32)
    distinct, index = distinct_and_index(bits)
    parts = np.split(index + len(table), np.cumsum([block.values.size for block in blocks[:-1]]))
    indexed = [
        replace(block, values=part.reshape(block.values.shape))
        for block, part in zip(blocks, parts, strict=True)
    ]
    return np.concatenate([table, distinct.view(np.float32)]), indexed


def _words(columns: Array, first_lane: int, width: int, lane: np.dtype[np.generic]) -> Array:
    """Pack rows into 64-bit words with `width` lanes or more. Lanes that `columns` don't fill are 0."""
    lanes_per_word = 8 // lane.itemsize
    padded_width = width + -width % lanes_per_word
    lanes = np.zeros((len(columns), padded_width), lane)
    lanes[:, first_lane : first_lane + columns.shape[1]] = columns
    return lanes.view(np.uint64)
