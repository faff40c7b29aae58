"""Policies that only count: the bar that a trained one has to clear."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from movielens_assets.common.arrays import Array, spans
from movielens_assets.common.threads import map_in_threads
from movielens_assets.evaluation.options import BASELINES
from movielens_assets.evaluation.ranking import Policy, Shortlist, highest
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each

_RECENT_SECONDS = 30 * 86_400
_NEIGHBOURS = 100
_KNN_RECENT, _KNN_COUNTED = 10, 200  # the steps that a state asks with, and that each user adds to the fit
_CELLS_AT_ONCE = 4_000_000


class Baselines:
    """The built-in policies by name, each fitted on the snapshot when it is first asked for."""

    def __init__(self, space: StateSpace, *, leave_last_out: bool = False) -> None:
        self._space, self._leaves_last = space, leave_last_out
        self._shape = (space.action_count, space.action_count)

    def __getitem__(self, name: str) -> Policy:
        if name not in BASELINES:
            raise KeyError(name)
        policy: Policy = getattr(self, name)
        return policy

    @property
    def random(self) -> Policy:
        """Scores so near 0 that their softmax is uniform, as is their order."""
        draws = np.random.default_rng(0)
        return lambda batch: draws.random((len(batch), batch.action_count)) * 1e-12

    @cached_property
    def popularity(self) -> "FixedOrder":
        return FixedOrder(np.argsort(-self._counts(since=0), kind="stable"))

    @cached_property
    def recent_popularity(self) -> "FixedOrder":
        """Over the last 30 days of ratings, or the last tenth of their time if that is shorter."""
        ends = [
            (times.min(), times.max())
            for steps, rows in self._training()
            if len(times := steps.timestamps[rows])
        ]
        first, last = int(np.min(ends or 0)), int(np.max(ends or 0))
        counts = self._counts(since=last - min(_RECENT_SECONDS, (last - first) // 10))
        overall = self.popularity.order
        return FixedOrder(overall[np.argsort(-counts[overall], kind="stable")])

    @cached_property
    def markov(self) -> "SparseScores":
        """By how often a movie came straight after the state's last one."""
        followed = sparse.csr_array(self._shape, dtype=np.int32)
        for steps, rows in self._training():
            later = rows[rows > steps.episode_start[rows]]
            pairs = (steps.actions[later - 1], steps.actions[later])
            followed += sparse.csr_array((np.ones(len(later), np.int32), pairs), shape=self._shape)
        lists = RankedLists(followed, self.popularity)
        return SparseScores(lambda batch: (lists, batch.recent(batch.log.actions, 1)[:, 0]), self.popularity)

    @cached_property
    def knn(self) -> "SparseScores":
        """By the summed similarity to the state's last movies: the cosine of the users who rated each."""
        similar = _nearest_neighbours(
            sparse.vstack([self._raters(*part) for part in self._training()], "csr")
        )

        def lists_of(batch: Batch) -> tuple[RankedLists, Array]:
            recent = batch.recent(batch.log.actions, _KNN_RECENT, whole=True)
            parts = np.ones(recent.size), recent.ravel(), np.arange(len(batch) + 1) * _KNN_RECENT
            sums = sparse.csr_array(parts, shape=(len(batch), batch.action_count)) @ similar
            return RankedLists(sums, self.popularity), np.arange(len(batch))

        return SparseScores(lists_of, self.popularity)

    def _training(self) -> Iterator[tuple[Steps, Array]]:
        for steps in self._space.histories():
            yield steps, np.delete(steps.rows, last_of_each(steps.user_start) if self._leaves_last else [])

    def _counts(self, since: int) -> Array:
        counts = np.zeros(self._space.action_count, np.int64)
        for steps, rows in self._training():
            counts += np.bincount(steps.actions[rows[steps.timestamps[rows] >= since]], minlength=len(counts))
        return counts

    def _raters(self, steps: Steps, rows: Array) -> Any:
        users = steps.user[rows]
        is_late = np.searchsorted(users, users, side="right") - np.arange(len(rows)) <= _KNN_COUNTED
        cells = users[is_late], steps.actions[rows[is_late]]
        shape = (len(steps.user_ids), self._space.action_count)
        return sparse.csr_array((np.ones(is_late.sum(), bool), cells), shape=shape).astype(np.float32)


def _nearest_neighbours(raters: Any) -> Any:
    movies, by_movie = raters.shape[1], raters.T.tocsr()
    scale = np.maximum(np.diff(by_movie.indptr), 1).astype(np.float32) ** -0.5
    size = max(1, _CELLS_AT_ONCE // movies)

    def block(first: int) -> Any:
        cosines = (by_movie[first : first + size] @ raters).toarray()
        cosines *= scale
        each = np.arange(len(cosines))
        cosines[each, first + each] = 0
        nearest = highest(cosines, _NEIGHBOURS)
        values = np.take_along_axis(cosines, nearest, axis=1) * scale[first + each, None]
        cells = np.repeat(each, nearest.shape[1]), nearest.ravel()
        return sparse.csr_array((values.ravel(), cells), shape=cosines.shape)

    similar = sparse.vstack(list(map_in_threads(block, range(0, movies, size))), "csr")
    similar.eliminate_zeros()
    return similar


class FixedOrder:
    """One order of the actions for every state. Its scores are distinct, from -1 to just under 0."""

    def __init__(self, order: Array) -> None:
        self.order, self.place = order, np.argsort(order)
        self.scores = -(self.place + 1) / len(order)

    def __call__(self, batch: Batch) -> Array:
        return np.tile(self.scores, (len(batch), 1))

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        firsts = np.zeros(len(batch), np.int64)
        return _first_allowed(
            batch, self.order, self.scores[self.order], firsts, firsts + len(self.order), count
        )


class RankedLists:
    """The rows of a sparse matrix of positive values, each sorted best first. `ties` orders equal ones."""

    def __init__(self, matrix: Any, ties: FixedOrder) -> None:
        self.edges = matrix.indptr.astype(np.int64)
        # Too small to outweigh a difference of counts or float32 sums, and large enough for float64 to hold.
        scores = matrix.data * (1 + ties.scores[matrix.indices] * 2**-26)
        order = np.lexsort(
            (-scores, np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(self.edges)))
        )
        self.actions, self.scores = matrix.indices[order], scores[order]


class SparseScores:
    """A policy that has an opinion of few actions in each state, and puts the others in a fixed order."""

    def __init__(self, lists_of: Callable[[Batch], tuple[RankedLists, Array]], others: FixedOrder) -> None:
        self._lists_of, self._others = lists_of, others

    def __call__(self, batch: Batch) -> Array:
        (lists, chosen), scores = self._lists_of(batch), self._others(batch)
        lengths = lists.edges[chosen + 1] - lists.edges[chosen]
        entries = spans(lists.edges[chosen], lengths)
        scores[np.repeat(np.arange(len(batch)), lengths), lists.actions[entries]] = lists.scores[entries]
        return scores

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        lists, chosen = self._lists_of(batch)
        ends = lists.edges[chosen], lists.edges[chosen + 1]
        actions, scores = _first_allowed(batch, lists.actions, lists.scores, *ends, count)
        short = np.flatnonzero(actions[:, -1] == 0)
        more, more_scores = np.zeros_like(actions), np.full_like(scores, -np.inf)
        more[short], more_scores[short] = self._others.shortlist(batch[short], count)
        shift = short[:, None] * batch.action_count
        more_scores[short] -= np.where(np.isin(more[short] + shift, actions[short] + shift), np.inf, 0)
        return np.hstack([actions, more]), np.hstack([scores, more_scores])


def _first_allowed(
    batch: Batch, actions: Array, scores: Array, firsts: Array, stops: Array, count: int
) -> Shortlist:
    """The first `count` allowed of each row's `actions[first:stop]`, read in ever longer pieces."""
    chosen, chosen_scores = np.zeros((len(batch), count), np.int64), np.full((len(batch), count), -np.inf)
    found, rows = np.zeros(len(batch), np.int64), np.flatnonzero(firsts < stops)
    read, width = 0, 2 * count
    while len(rows):
        entries = firsts[rows, None] + np.arange(read, read + width)
        is_open = batch.allows(actions.take(entries, mode="clip"), rows) & (entries < stops[rows, None])
        places = found[rows, None] + np.cumsum(is_open, axis=1)
        row, column = np.nonzero(is_open & (places <= count))
        cells, taken = (rows[row], places[row, column] - 1), entries[row, column]
        chosen[cells], chosen_scores[cells] = actions[taken], scores[taken]
        found[rows], read, width = places[:, -1], read + width, 2 * width
        rows = rows[(found[rows] < count) & (firsts[rows] + read < stops[rows])]
    return chosen, chosen_scores
