"""Fits the bias model, the usual plain predictor of a reward."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.steps import Steps

# Each offset is shrunk as if it had this many more steps at the mean.
_MOVIE_PRIOR = 8
_USER_PRIOR = 5
_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class Biases:
    """This model predicts reward = overall mean + movie's offset + user's offset.

    Attributes:
        movies: For each action, the mean plus its offset, which is the reward from an average user.
    """

    movies: Array

    @classmethod
    def fit(cls, steps: Steps, rows: Array, action_count: int) -> Self:
        """Fit the model on these rows of `steps`, alternating between the movies and the users."""
        actions = steps.actions[rows]
        users = steps.user[rows]
        rewards = steps.rewards[rows]
        mean = rewards.mean(dtype=np.float64)
        user_count = len(steps.user_ids)

        of_user = np.zeros(user_count)
        for _ in range(_ROUNDS):
            of_movie = _shrunk_means(actions, rewards - mean - of_user[users], action_count, _MOVIE_PRIOR)
            of_user = _shrunk_means(users, rewards - mean - of_movie[actions], user_count, _USER_PRIOR)
        return cls((mean + of_movie).astype(np.float32))

    def user_offsets(self, batch: Batch) -> Array:
        """Estimate each state's user offset from the steps that it knows, so that new users have one too."""
        usual = np.append(0, np.cumsum(self.movies[batch.log.actions], dtype=np.float64))
        residuals = batch.reward_sums() - (usual[batch.stop] - usual[batch.start])
        offsets: Array = residuals / (batch.stop - batch.start + _USER_PRIOR)
        return offsets


def _shrunk_means(groups: Array, values: Array, count: int, prior: float) -> Array:
    means: Array = np.bincount(groups, values, count) / (np.bincount(groups, minlength=count) + prior)
    return means
