"""Rankers that only count: the bar that a trained policy has to clear."""

import numpy as np
from scipy import sparse

from movielens_assets.arrays import Array
from movielens_assets.evaluation.ranking import Scorer
from movielens_assets.observations.steps import Steps


class Counts:
    """How often each movie was rated, and rated straight after each other movie."""

    def __init__(self, action_count: int) -> None:
        self.rated = np.zeros(action_count, np.int64)
        self.followed = sparse.csr_array((action_count, action_count), dtype=np.float64)

    def add(self, steps: Steps, rows: Array) -> None:
        self.rated += np.bincount(steps.actions[rows], minlength=len(self.rated))
        later = rows[rows > steps.episode_start[rows]]
        pairs = (steps.actions[later - 1], steps.actions[later])
        self.followed += sparse.csr_array((np.ones(len(later)), pairs), shape=self.followed.shape)

    def popularity(self) -> Scorer:
        order = self._popularity_order()
        return lambda steps, rows: np.tile(order, (len(rows), 1))

    def markov(self) -> Scorer:
        """First order. Popularity breaks ties, and decides alone where no known movie came before."""
        order = self._popularity_order()

        def score(steps: Steps, rows: Array) -> Array:
            scores: Array = self.followed[steps.recent(steps.actions, rows, 1)[:, 0]].toarray()
            scores += order
            return scores

        return score

    def _popularity_order(self) -> Array:
        """Distinct values from 0 to under 1, so they never outweigh a count. The lower code wins a tie."""
        place = np.argsort(np.argsort(-self.rated, kind="stable"))
        order: Array = 1 - (place + 1) / len(place)
        return order
