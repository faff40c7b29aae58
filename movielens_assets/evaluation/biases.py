"""The user-and-movie bias model: a reward is the mean, plus an offset for the movie and one for the user."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.steps import Steps

# Each offset is shrunk as if by this many more steps at the mean.
_MOVIE_PRIOR, _USER_PRIOR = 8, 5
_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class Biases:
    movies: Array  # for each action, the reward from an average user

    @classmethod
    def fit(cls, steps: Steps, rows: Array, action_count: int) -> Self:
        actions, users, rewards = steps.actions[rows], steps.user[rows], steps.rewards[rows]
        mean, of_user = rewards.mean(dtype=np.float64), np.zeros(len(steps.user_ids))
        for _ in range(_ROUNDS):
            of_movie = _shrunk_means(actions, rewards - mean - of_user[users], action_count, _MOVIE_PRIOR)
            of_user = _shrunk_means(users, rewards - mean - of_movie[actions], len(of_user), _USER_PRIOR)
        return cls((mean + of_movie).astype(np.float32))

    def user_offsets(self, batch: Batch) -> Array:
        """From all that each state knows, so new users have one too."""
        sums = np.append(0, np.cumsum(batch.log.rewards - self.movies[batch.log.actions], dtype=np.float64))
        offsets: Array = (sums[batch.stop] - sums[batch.start]) / (batch.stop - batch.start + _USER_PRIOR)
        return offsets


def _shrunk_means(groups: Array, values: Array, count: int, prior: float) -> Array:
    means: Array = np.bincount(groups, values, count) / (np.bincount(groups, minlength=count) + prior)
    return means
