"""Turns a policy's scores into the probability that it offers each action, and draws the offers."""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.options import Acting
from movielens_assets.evaluation.ranking import Policy, scores_of
from movielens_assets.observations.batch import Batch

TIED_WITHIN = 1e-9
_BLOCK = 64


def offer_probabilities(policy: Policy, batch: Batch, acting: Acting, refused: Array | None = None) -> Array:
    """Return the probability that the policy offers each action, with a row for each state.

    The probabilities are (1 - epsilon) * softmax(scores / temperature) + epsilon * uniform, both over the
    allowed actions. At temperature 0, the best actions share the softmax's part equally. A policy that has
    nothing left to offer gives action 0.

    Args:
        policy: The policy that scores the actions.
        batch: The states.
        acting: The temperature and epsilon.
        refused: For each state, further actions that may not be offered, padded with zeros.
    """
    scores = scores_of(policy, batch)
    if refused is not None:
        np.put_along_axis(scores, refused, -np.inf, axis=1)
    with np.errstate(over="ignore"):
        scores -= np.nan_to_num(scores.max(axis=1, keepdims=True))
        if acting.temperature:
            weights = np.exp(np.minimum(scores, 0) / acting.temperature)
        else:
            weights = scores >= -TIED_WITHIN
    probabilities = _normalised(weights)

    if acting.epsilon:
        allowed = batch.allowed
        if refused is not None:
            allowed = allowed.copy()
            np.put_along_axis(allowed, refused, False, axis=1)
        probabilities += acting.epsilon * (_normalised(allowed) - probabilities)
    return probabilities


def _normalised(weights: Array) -> Array:
    """Scale each row to sum to 1. A row of zeros puts everything on action 0."""
    shares = weights.astype(np.float64)
    totals = shares.sum(axis=1)
    shares[totals == 0, 0] = 1
    shares /= np.where(totals, totals, 1)[:, None]
    return shares


def draw_columns(weights: Array, uniforms: Array) -> Array:
    """Draw a column of each row, in proportion to its weights, given a number in [0, 1) for each row."""
    # Running sums are slow, so a block of columns is drawn first, and then one of its columns.
    width = weights.shape[1]
    block_starts = np.arange(0, width, _BLOCK)
    blocks, remainders = _invert_cumulative(np.add.reduceat(weights, block_starts, axis=1), uniforms)

    columns = block_starts[blocks, None] + np.arange(_BLOCK)
    block_weights = np.take_along_axis(weights, columns % width, axis=1) * (columns < width)
    offsets, _ = _invert_cumulative(block_weights, remainders)
    chosen: Array = block_starts[blocks] + offsets
    return chosen


def _invert_cumulative(weights: Array, uniforms: Array) -> tuple[Array, Array]:
    """Return the column in which each number falls, and how far into it, as a new number in [0, 1)."""
    sums = np.cumsum(weights, axis=1, dtype=np.float64)
    points = uniforms * sums[:, -1]
    rows = np.arange(len(sums))
    columns = (sums > points[:, None]).argmax(axis=1)
    widths = np.maximum(weights[rows, columns], np.float64(1e-300))
    remainders = 1 - (sums[rows, columns] - points) / widths
    return columns, np.clip(remainders, 0, 1 - 1e-12)
