"""The rating that a user gives a movie: a chance for each value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.biases import Biases
from movielens_assets.observations.steps import Steps
from movielens_assets.simulator.memory import AGES, DEPTH, LoggedVisits, Memory, weighted_means
from movielens_assets.simulator.regression import Regression

_MOST_LEVELS = 12
_RANK, _ROUNDS, _RIDGE = 8, 6, 15.0
_FOLDS, _MOST_ROWS = 3, 40_000
_RECENT = (0.7**AGES * (AGES < 40)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Levels:
    """The ratings that can be given: the log's own or, if it has over twelve, one for each quantile."""

    ratings: Array
    rewards: Array

    @classmethod
    def fit(cls, steps: Steps) -> Self:
        ratings, firsts = np.unique(steps.ratings, return_index=True)
        if len(ratings) <= _MOST_LEVELS:
            return cls(ratings, steps.rewards[firsts])
        middles = (np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS
        ratings, rewards = (
            np.unique(np.append(np.quantile(each, middles, method="nearest"), [each.min(), each.max()]))
            for each in (steps.ratings, steps.rewards)
        )
        return cls(ratings, rewards)

    def __len__(self) -> int:
        return len(self.ratings)

    @property
    def edges(self) -> Array:
        """The rewards that are halfway between two levels."""
        edges: Array = (self.rewards[1:] + self.rewards[:-1]) / 2
        return edges

    def nearest(self, rewards: Array) -> Array:
        return np.searchsorted(self.edges, rewards)


@dataclass(frozen=True, eq=False)
class Factors:
    """A matrix factorisation of what the biases leave. A user's side is solved from memory at each step."""

    biases: Biases
    spread: Array  # of the rewards, which is the unit of `movies`
    movies: Array  # the first column is 1, for the user's offset
    log_counts: Array

    @classmethod
    def fit(cls, steps: Steps, rows: Array, action_count: int, random: np.random.Generator) -> Self:
        """By alternating least squares."""
        from scipy import sparse

        biases, actions = Biases.fit(steps, rows, action_count), steps.actions[rows]
        spread = np.array(steps.rewards[rows].std() or 1, np.float32)
        left = (steps.rewards[rows] - biases.movies[actions]) / spread
        cells, shape = (steps.user[rows], actions), (len(steps.user_ids), action_count)
        rated, values = (sparse.csr_array((each, cells), shape) for each in (np.ones_like(left), left))
        movies = np.column_stack([np.ones(action_count), random.normal(0, 0.3, (action_count, _RANK))])
        for _ in range(_ROUNDS):
            users = _ridge(rated @ _outer(movies), values @ movies)
            tastes = users[:, 1:]
            movies[:, 1:] = _ridge(
                rated.T @ _outer(tastes), values.T @ tastes - rated.T @ (users[:, :1] * tastes)
            )
        counts = np.bincount(actions, minlength=action_count) * len(steps) / len(rows)
        return cls(biases, spread, movies.astype(np.float32), np.log1p(counts))

    @cached_property
    def _products(self) -> Array:
        return _outer(self.movies)

    def users(self, memory: Memory, left: Array) -> Array:
        from scipy import sparse

        def by_movie(values: Array) -> Any:
            parts = values.ravel(), memory.actions.ravel(), np.arange(len(memory) + 1) * DEPTH
            return sparse.csr_array(parts, (len(memory), len(self.movies)))

        return _ridge(
            by_movie(memory.is_filled.astype(np.float32)) @ self._products, by_movie(left) @ self.movies
        )


def _outer(rows: Array) -> Array:
    products: Array = (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
    return products


def _ridge(products: Array, targets: Array) -> Array:
    size = targets.shape[1]
    matrices = products.reshape(-1, size, size) + _RIDGE * np.eye(size)
    return np.linalg.solve(matrices, targets[..., None])[..., 0]


@dataclass(frozen=True, eq=False)
class RatingModel:
    levels: Levels
    factors: Factors
    regression: Regression

    @classmethod
    def fit(cls, visits: LoggedVisits, rows: Array, action_count: int, random: np.random.Generator) -> Self:
        """The regression learns how far to trust factors from users whom those factors haven't seen."""
        steps, levels = visits.steps, Levels.fit(visits.steps)
        fold_of_step = random.integers(_FOLDS, size=len(steps.user_ids))[steps.user]
        rows, features, given = random.permutation(rows)[:_MOST_ROWS], [], []
        for fold in np.unique(fold_of_step[rows]):
            others = np.flatnonzero(fold_of_step != fold)
            unaware = Factors.fit(steps, others if len(others) else steps.rows, action_count, random)
            for run, memory in visits.in_runs(rows[fold_of_step[rows] == fold]):
                features.append(_features(levels, unaware, memory, steps.actions[run, None])[:, 0])
                given.append(levels.nearest(steps.rewards[run]))
        regression = Regression.fit(np.vstack(features), np.concatenate(given), len(levels))
        return cls(levels, Factors.fit(steps, steps.rows, action_count, random), regression)

    def chances(self, memory: Memory, actions: Array) -> Array:
        """By user, by each of the actions in the user's row, and by level."""
        return self.regression.chances(_features(self.levels, self.factors, memory, actions))


def _features(levels: Levels, factors: Factors, memory: Memory, actions: Array) -> Array:
    is_filled, is_of_visit, usual = memory.is_filled, memory.is_of_visit, factors.biases.movies
    left = (memory.rewards - usual[memory.actions]) / factors.spread * is_filled
    users = factors.users(memory, left)
    # How often the user gives each level, overall and just now.
    given = levels.nearest(memory.rewards) + np.arange(len(memory))[:, None] * len(levels)
    overall, lately = (
        np.bincount(given.ravel(), weights.ravel(), len(memory) * len(levels)).reshape(-1, len(levels))
        for weights in (is_filled, is_of_visit * _RECENT)
    )
    of_user = np.column_stack(
        [
            users[:, 0],
            weighted_means(left, is_of_visit, 3),
            weighted_means(left, is_of_visit * _RECENT, 0.5),
            np.log1p(memory.position),
            memory.habits[:, 0],
            np.log((overall + 1) / (overall + 1).sum(axis=1, keepdims=True)),
            lately,
        ]
    )
    quality = (usual[actions] - usual[0]) / factors.spread
    match = (factors.movies[actions, 1:] * users[:, None, 1:]).sum(axis=2)
    of_movie = [quality, match, (quality + match + users[:, :1]) ** 2, factors.log_counts[actions]]
    each_user = np.broadcast_to(of_user[:, None], (*actions.shape, of_user.shape[1]))
    return np.concatenate([np.stack(of_movie, axis=2), each_user], axis=2)
