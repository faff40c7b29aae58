"""Holds the kinds of policy that the baselines are made of, which shortlist without scoring every action."""

from collections.abc import Callable
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array, spans
from movielens_assets.evaluation.ranking import Shortlist
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.seen import LONG_HISTORY

_CELLS_AT_ONCE = 1_000_000


class FixedOrder:
    """This policy ranks the actions in one order in every state. Its scores are distinct, from -1 up to 0."""

    def __init__(self, order: Array) -> None:
        self.order = order
        self.scores = -(np.argsort(order) + 1) / len(order)

    def __call__(self, batch: Batch) -> Array:
        """Score every action in every state."""
        return np.tile(self.scores, (len(batch), 1))

    def score_offers(self, batch: Batch, actions: Array) -> Array:
        """Score one action in each state."""
        scores: Array = self.scores[actions]
        return scores

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        """Return the first `count` allowed actions of the order for each state."""
        firsts = np.zeros(len(batch), np.int64)
        stops = np.full(len(batch), len(self.order))
        order = self.order

        # Each state of a very long history would have to skip all that it has seen. So such a user gets a
        # copy of the order without the actions that all of their states have seen.
        is_long = (batch.stop - batch.start > LONG_HISTORY) & (not batch.space.repeats)
        for start in np.unique(batch.start[is_long]):
            rows = np.flatnonzero(is_long & (batch.start == start))
            if len(rows) > 1:
                earliest = batch[[rows[batch.stop[rows].argmin()]]]
                firsts[rows] = len(order)
                order = np.append(order, self.order[~earliest.seen.at(self.order[None])[0]])
                stops[rows] = len(order)
        return _first_allowed(batch, order, self.scores[order], firsts, stops, count)


class RankedLists:
    """These are the rows of a sparse matrix of positive scores, each sorted best first.

    Row i is `actions[edges[i] : edges[i + 1]]`. The policy `ties` orders equal scores.
    """

    def __init__(self, matrix: Any, ties: FixedOrder) -> None:
        self.edges = matrix.indptr.astype(np.int64)
        # The nudge is too small to outweigh a difference of counts or float32 sums, yet float64 holds it.
        scores = matrix.data * (1 + ties.scores[matrix.indices] * 2**-26)
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(self.edges))
        order = np.lexsort((-scores, rows))
        self.actions = matrix.indices[order]
        self.scores = scores[order]


class SparseScores:
    """This policy scores a few actions in each state, and puts the others after them in a fixed order.

    Args:
        lists_of: A function from a batch to ranked lists, and to the number of each state's list.
        others: The order of the actions that a state's list lacks.
    """

    def __init__(self, lists_of: Callable[[Batch], tuple[RankedLists, Array]], others: FixedOrder) -> None:
        self._lists_of = lists_of
        self._others = others

    def __call__(self, batch: Batch) -> Array:
        """Score every action in every state."""
        rows, listed_actions, listed_scores = self._listed(batch)
        scores = self._others(batch)
        scores[rows, listed_actions] = listed_scores
        return scores

    def score_offers(self, batch: Batch, actions: Array) -> Array:
        """Score one action in each state."""
        rows, listed_actions, listed_scores = self._listed(batch)
        is_offered = listed_actions == actions[rows]
        scores = self._others.score_offers(batch, actions)
        scores[rows[is_offered]] = listed_scores[is_offered]
        return scores

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        """Return the first `count` allowed actions of each state's list, and others where it has too few."""
        lists, chosen = self._lists_of(batch)
        firsts = lists.edges[chosen]
        stops = lists.edges[chosen + 1]
        actions, scores = _first_allowed(batch, lists.actions, lists.scores, firsts, stops, count)

        short = np.flatnonzero(actions[:, -1] == 0)
        filler = np.zeros_like(actions)
        filler_scores = np.full_like(scores, -np.inf)
        filler[short], filler_scores[short] = self._others.shortlist(batch[short], count)
        # The shift makes each row's actions distinct from all other rows', so that one search serves all.
        shift = short[:, None] * batch.action_count
        is_listed = np.isin(filler[short] + shift, actions[short] + shift)
        filler_scores[short] = np.where(is_listed, -np.inf, filler_scores[short])
        return np.hstack([actions, filler]), np.hstack([scores, filler_scores])

    def _listed(self, batch: Batch) -> tuple[Array, Array, Array]:
        """Return the row, the action and the score of every entry of the states' lists."""
        lists, chosen = self._lists_of(batch)
        lengths = lists.edges[chosen + 1] - lists.edges[chosen]
        entries = spans(lists.edges[chosen], lengths)
        return np.repeat(np.arange(len(batch)), lengths), lists.actions[entries], lists.scores[entries]


def _first_allowed(
    batch: Batch, actions: Array, scores: Array, firsts: Array, stops: Array, count: int
) -> Shortlist:
    """Return the first `count` allowed of each row's `actions[first:stop]`, read in ever longer pieces."""
    chosen = np.zeros((len(batch), count), np.int64)
    chosen_scores = np.full((len(batch), count), -np.inf)
    found = np.zeros(len(batch), np.int64)
    rows = np.flatnonzero(firsts < stops)
    read = 0
    while len(rows):
        width = 2 * count + min(read, _CELLS_AT_ONCE // len(rows))
        entries = firsts[rows, None] + np.arange(read, read + width)
        is_open = batch.allows(actions.take(entries, mode="clip"), rows) & (entries < stops[rows, None])
        places = found[rows, None] + np.cumsum(is_open, axis=1)

        row, column = np.nonzero(is_open & (places <= count))
        cells = (rows[row], places[row, column] - 1)
        chosen[cells] = actions[entries[row, column]]
        chosen_scores[cells] = scores[entries[row, column]]

        found[rows] = places[:, -1]
        read += width
        rows = rows[(found[rows] < count) & (firsts[rows] + read < stops[rows])]
    return chosen, chosen_scores
