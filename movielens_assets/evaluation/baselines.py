"""Fits the baselines: policies that only count, and that a trained policy has to beat."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from movielens_assets.common.arrays import Array
from movielens_assets.common.threads import map_in_threads
from movielens_assets.evaluation.options import BASELINES
from movielens_assets.evaluation.ranking import Policy, highest
from movielens_assets.evaluation.sparse_policies import FixedOrder, RankedLists, SparseScores
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each

_RECENT_SECONDS = 30 * 86_400
_PRIOR_STEPS = 20  # A movie's mean reward is shrunk as if it had this many more steps at the overall mean.
_NEIGHBOURS = 100
_KNN_RECENT = 10  # A state's neighbours are those of this many of its last movies.
_KNN_COUNTED = 200  # Each user adds this many of their last steps to the similarities.
_CELLS_AT_ONCE = 4_000_000


class Baselines:
    """This holds the built-in policies by name. Each is fitted on the snapshot when it is first asked for.

    Args:
        space: The snapshot's state space.
        leave_last_out: Whether to keep each user's last step out of the fits, because it will be tested.
    """

    def __init__(self, space: StateSpace, *, leave_last_out: bool = False) -> None:
        self._space = space
        self._leave_last_out = leave_last_out

    def __getitem__(self, name: str) -> Policy:
        if name not in BASELINES:
            raise KeyError(name)
        policy: Policy = getattr(self, name)
        return policy

    @property
    def random(self) -> Policy:
        """Rank at random, with scores so near 0 that their softmax is uniform too."""
        generator = np.random.default_rng(0)
        return lambda batch: generator.random((len(batch), batch.action_count)) * 1e-12

    @cached_property
    def popularity(self) -> FixedOrder:
        """Rank by the number of ratings."""
        return FixedOrder(np.argsort(-self._counts(since=0), kind="stable"))

    @cached_property
    def recent_popularity(self) -> FixedOrder:
        """Rank by the ratings of the last 30 days, or of the last tenth of the time if that is shorter."""
        extremes = []
        for steps, rows in self._training_steps():
            if len(rows):
                times = steps.timestamps[rows]
                extremes += [int(times.min()), int(times.max())]
        first = min(extremes, default=0)
        last = max(extremes, default=0)
        counts = self._counts(since=last - min(_RECENT_SECONDS, (last - first) // 10))
        overall = self.popularity.order
        return FixedOrder(overall[np.argsort(-counts[overall], kind="stable")])

    @cached_property
    def mean_reward(self) -> FixedOrder:
        """Rank by a movie's mean reward, shrunk towards the mean of all steps."""
        counts = self._counts(since=0)
        sums = np.zeros(len(counts))
        for steps, rows in self._training_steps():
            sums += np.bincount(steps.actions[rows], steps.rewards[rows], len(sums))
        overall_mean = sums.sum() / max(counts.sum(), 1)
        means = (sums + _PRIOR_STEPS * overall_mean) / (counts + _PRIOR_STEPS)
        return FixedOrder(np.lexsort((-counts, -means)))

    @cached_property
    def markov(self) -> SparseScores:
        """Rank by how often a movie came straight after the state's last one."""
        shape = (self._space.action_count, self._space.action_count)
        followed = sparse.csr_array(shape, dtype=np.int32)
        for steps, rows in self._training_steps():
            later = rows[rows > steps.episode_start[rows]]
            pairs = (steps.actions[later - 1], steps.actions[later])
            followed += sparse.csr_array((np.ones(len(later), np.int32), pairs), shape=shape)
        lists = RankedLists(followed, self.popularity)

        def lists_of(batch: Batch) -> tuple[RankedLists, Array]:
            return lists, batch.recent(batch.log.actions, 1)[:, 0]

        return SparseScores(lists_of, self.popularity)

    @cached_property
    def knn(self) -> SparseScores:
        """Rank by the summed similarity to the state's last movies.

        The similarity of two movies is the cosine |A & B| / sqrt(|A| * |B|) of their sets of raters.
        """
        raters = sparse.vstack([self._raters(steps, rows) for steps, rows in self._training_steps()], "csr")
        similar = _nearest_neighbours(raters)

        def lists_of(batch: Batch) -> tuple[RankedLists, Array]:
            recent = batch.recent(batch.log.actions, _KNN_RECENT, whole=True)
            edges = np.arange(len(batch) + 1) * _KNN_RECENT
            shape = (len(batch), batch.action_count)
            sums = sparse.csr_array((np.ones(recent.size), recent.ravel(), edges), shape=shape) @ similar
            return RankedLists(sums, self.popularity), np.arange(len(batch))

        return SparseScores(lists_of, self.popularity)

    def _training_steps(self) -> Iterator[tuple[Steps, Array]]:
        """Yield each part's histories, and the rows of them that may be fitted on."""
        for steps in self._space.histories():
            if self._leave_last_out:
                yield steps, np.delete(steps.rows, last_of_each(steps.user_start))
            else:
                yield steps, steps.rows

    def _counts(self, since: int) -> Array:
        """Count each action's steps from this time on."""
        counts = np.zeros(self._space.action_count, np.int64)
        for steps, rows in self._training_steps():
            counted = rows[steps.timestamps[rows] >= since]
            counts += np.bincount(steps.actions[counted], minlength=len(counts))
        return counts

    def _raters(self, steps: Steps, rows: Array) -> Any:
        """Return a sparse matrix of users by actions, with a 1 for each of a user's last movies."""
        users = steps.user[rows]
        steps_left = np.searchsorted(users, users, side="right") - np.arange(len(rows))
        counted = rows[steps_left <= _KNN_COUNTED]
        cells = (steps.user[counted], steps.actions[counted])
        shape = (len(steps.user_ids), self._space.action_count)
        return sparse.csr_array((np.ones(len(counted), bool), cells), shape=shape).astype(np.float32)


def _nearest_neighbours(raters: Any) -> Any:
    """Return a sparse matrix of actions by actions, with each one's cosines to its nearest."""
    # The work grows with the square of the movies, so those without raters, such as a crawler's, stay out.
    action_count = raters.shape[1]
    has_raters = np.bincount(raters.indices, minlength=action_count) > 0
    has_raters[0] = True  # This keeps a column even if nothing was rated.
    actions = np.flatnonzero(has_raters).astype(np.int32)
    by_user = raters[:, actions]
    by_movie = by_user.T.tocsr()
    scale = np.maximum(np.diff(by_movie.indptr), 1).astype(np.float32) ** -0.5
    block_size = max(1, _CELLS_AT_ONCE // len(actions))

    def block(first: int) -> tuple[Array, Array]:
        cosines = (by_movie[first : first + block_size] @ by_user).toarray()
        cosines *= scale
        rows = np.arange(len(cosines))
        cosines[rows, first + rows] = 0  # A movie is not its own neighbour.
        nearest = highest(cosines, _NEIGHBOURS)
        return actions[nearest], np.take_along_axis(cosines, nearest, axis=1) * scale[first + rows, None]

    blocks = map_in_threads(block, range(0, len(actions), block_size))
    neighbours, cosines = map(np.vstack, zip(*blocks, strict=True))
    cells = (np.repeat(actions, neighbours.shape[1]), neighbours.ravel())
    similar = sparse.csr_array((cosines.ravel(), cells), shape=(action_count, action_count))
    similar.eliminate_zeros()
    return similar
