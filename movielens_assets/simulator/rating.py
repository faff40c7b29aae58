"""Models the rating that a user gives a movie, as a probability for each value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.biases import Biases
from movielens_assets.observations.steps import Steps
from movielens_assets.simulator.memory import AGES, DEPTH, LoggedVisits, Memory, weighted_means
from movielens_assets.simulator.regression import Regression

_MOST_LEVELS = 12
_RANK = 8
_ROUNDS = 6
_RIDGE = 15.0
_FOLDS = 3
_MOST_ROWS = 40_000
_RECENCY_WEIGHTS = (0.7**AGES * (AGES < 40)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Levels:
    """These are the ratings that a simulated user can give, in rising order, and their rewards."""

    ratings: Array
    rewards: Array

    @classmethod
    def fit(cls, steps: Steps) -> Self:
        """Take the log's own ratings or, if it has over twelve, twelve quantiles and the two extremes."""
        ratings, firsts = np.unique(steps.ratings, return_index=True)
        if len(ratings) <= _MOST_LEVELS:
            return cls(ratings, steps.rewards[firsts])
        quantiles = [0, *(np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS, 1]
        is_level = np.isin(ratings, np.quantile(steps.ratings, quantiles, method="nearest"))
        return cls(ratings[is_level], steps.rewards[firsts[is_level]])

    def __len__(self) -> int:
        return len(self.ratings)

    def nearest(self, rewards: Array) -> Array:
        """Return the level that is nearest to each reward."""
        return np.searchsorted((self.rewards[1:] + self.rewards[:-1]) / 2, rewards)


@dataclass(frozen=True, eq=False)
class Factors:
    """This is a matrix factorisation: reward = movie's bias + spread * (user's factors @ movie's factors).

    Only the movies' side is kept. A user's side is solved from their memory at each step.

    Attributes:
        biases: The bias model, whose residuals are factorised.
        spread: The standard deviation of the rewards.
        movies: Each movie's factors. The first is 1, so a user's first factor is their offset.
        log_counts: The logarithm of 1 plus each movie's number of ratings.
    """

    biases: Biases
    spread: Array
    movies: Array
    log_counts: Array

    @classmethod
    def fit(cls, visits: LoggedVisits, rows: Array, random: np.random.Generator) -> Self:
        """Fit the factors on these logged steps, by alternating least squares."""
        from scipy import sparse

        steps = replace(visits.steps, actions=visits.movie_of_step)
        movie_count = len(visits.movies)
        rated_movies = steps.actions[rows]
        biases = Biases.fit(steps, rows, movie_count)
        spread = np.array(steps.rewards[rows].std() or 1, np.float32)
        residuals = (steps.rewards[rows] - biases.movies[rated_movies]) / spread

        cells = (steps.user[rows], rated_movies)
        shape = (len(steps.user_ids), movie_count)
        rated = sparse.csr_array((np.ones_like(residuals), cells), shape)
        values = sparse.csr_array((residuals, cells), shape)
        movies = np.column_stack([np.ones(movie_count), random.normal(0, 0.3, (movie_count, _RANK))])
        for _ in range(_ROUNDS):
            users = _solve_ridge(rated @ _outer_products(movies), values @ movies)
            offsets = users[:, :1]
            tastes = users[:, 1:]
            targets = values.T @ tastes - rated.T @ (offsets * tastes)
            movies[:, 1:] = _solve_ridge(rated.T @ _outer_products(tastes), targets)

        counts = np.bincount(rated_movies, minlength=movie_count) * len(steps) / len(rows)
        return cls(biases, spread, movies.astype(np.float32), np.log1p(counts))

    @cached_property
    def _products(self) -> Array:
        return _outer_products(self.movies)

    def users(self, memory: Memory, residuals: Array) -> Array:
        """Solve for each user's factors, given the residual of each remembered rating."""
        from scipy import sparse

        def by_movie(values: Array) -> Any:
            parts = (values.ravel(), memory.movies.ravel(), np.arange(len(memory) + 1) * DEPTH)
            return sparse.csr_array(parts, (len(memory), len(self.movies)))

        rated = by_movie(memory.is_filled.astype(np.float32))
        return _solve_ridge(rated @ self._products, by_movie(residuals) @ self.movies)


def _outer_products(rows: Array) -> Array:
    """Return each row's outer product with itself, flattened."""
    products: Array = (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
    return products


def _solve_ridge(products: Array, targets: Array) -> Array:
    """Solve a ridge regression for each row, given its flattened X'X and its X'y."""
    size = targets.shape[1]
    matrices = products.reshape(-1, size, size) + _RIDGE * np.eye(size)
    return np.linalg.solve(matrices, targets[..., None])[..., 0]


@dataclass(frozen=True, eq=False)
class RatingModel:
    """This is a multinomial regression on the factors' predictions and on the user's recent ratings."""

    levels: Levels
    factors: Factors
    regression: Regression

    @classmethod
    def fit(cls, visits: LoggedVisits, rows: Array, random: np.random.Generator) -> Self:
        """Fit the factors on all steps, and the regression on a sample of these steps.

        The regression must learn how far to trust factors for ratings that they haven't seen. So each user's
        features come from factors that were fitted on the other folds of users.
        """
        steps = visits.steps
        levels = Levels.fit(steps)
        fold_of_step = random.integers(_FOLDS, size=len(steps.user_ids))[steps.user]
        rows = random.permutation(rows)[:_MOST_ROWS]
        features = []
        given_levels = []
        for fold in np.unique(fold_of_step[rows]):
            other_folds = np.flatnonzero(fold_of_step != fold)
            factors = Factors.fit(visits, other_folds if len(other_folds) else steps.rows, random)
            for chunk, memory in visits.chunks_before(rows[fold_of_step[rows] == fold]):
                features.append(_features(levels, factors, memory, visits.movie_of_step[chunk, None])[:, 0])
                given_levels.append(levels.nearest(steps.rewards[chunk]))
        regression = Regression.fit(np.vstack(features), np.concatenate(given_levels), len(levels))
        return cls(levels, Factors.fit(visits, steps.rows, random), regression)

    def probabilities(self, memory: Memory, movies: Array) -> Array:
        """Return probabilities indexed by user, by each of the user's row of movies, and by level."""
        return self.regression.probabilities(_features(self.levels, self.factors, memory, movies))


def _features(levels: Levels, factors: Factors, memory: Memory, movies: Array) -> Array:
    """Return the features, indexed by user, by each of the user's row of movies, and by feature."""
    is_filled = memory.is_filled
    is_of_visit = memory.is_of_visit
    recency = is_of_visit * _RECENCY_WEIGHTS
    usual_rewards = factors.biases.movies
    residuals = (memory.rewards - usual_rewards[memory.movies]) / factors.spread * is_filled
    users = factors.users(memory, residuals)

    level_cells = (levels.nearest(memory.rewards) + np.arange(len(memory))[:, None] * len(levels)).ravel()

    def level_counts(weights: Array) -> Array:
        return np.bincount(level_cells, weights.ravel(), len(memory) * len(levels)).reshape(-1, len(levels))

    overall = level_counts(is_filled) + 1
    of_user = np.column_stack(
        [
            users[:, 0],
            weighted_means(residuals, is_of_visit, 3),
            weighted_means(residuals, recency, 0.5),
            np.log1p(memory.position),
            memory.habits[:, 0],
            np.log(overall / overall.sum(axis=1, keepdims=True)),
            level_counts(recency),
        ]
    )

    quality = (usual_rewards[movies] - usual_rewards[0]) / factors.spread
    match = (factors.movies[movies, 1:] * users[:, None, 1:]).sum(axis=2)
    of_movie = [quality, match, (quality + match + users[:, :1]) ** 2, factors.log_counts[movies]]
    of_user_for_each_movie = np.broadcast_to(of_user[:, None], (*movies.shape, of_user.shape[1]))
    return np.concatenate([np.stack(of_movie, axis=2), of_user_for_each_movie], axis=2)
