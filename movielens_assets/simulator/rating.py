"""Models the rating that a user gives a movie, as a probability for each value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.biases import Biases
from movielens_assets.evaluation.liked import is_rewarded
from movielens_assets.simulator.memory import AGES, DEPTH, LoggedVisits, Memory, weighted_means
from movielens_assets.simulator.regression import Regression

_MOST_LEVELS = 12
_RANK = 8
_ROUNDS = 6
_RIDGE = 15.0
_FOLDS = 3
_MOST_ROWS = 40_000
# Where users hardly differ, the folds' factors shrink to almost nothing. If their product were scaled up, it
# would get a huge weight, which the larger factors of the whole log would then be multiplied by.
_SMALLEST_SCALE = 0.05
_RECENCY_WEIGHTS = (0.7**AGES * (AGES < 40)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Levels:
    """These are the ratings that a simulated user can give.

    Attributes:
        ratings: The ratings, in rising order.
        rewards: Their rewards.
        edges: The highest felt reward that counts as each level but the last.
    """

    ratings: Array
    rewards: Array
    edges: Array

    @classmethod
    def fit(cls, visits: LoggedVisits) -> Self:
        """Take the log's own ratings or, if it has over twelve, twelve quantiles and the two extremes.

        In a log of offers, the rewarded ones may be few, so they get levels of their own. Each level then
        pays the mean of the ratings that it stands for, which keeps the log's mean reward.
        """
        steps = visits.steps
        groups = is_rewarded(steps.rewards) & visits.is_of_offers
        chosen = [_typical_ratings(steps.ratings[groups == group]) for group in np.unique(groups)]
        ratings, firsts = np.unique(steps.ratings, return_index=True)
        firsts = firsts[np.isin(ratings, np.concatenate(chosen))]
        _, distinct = np.unique(visits.rewards[firsts], return_index=True)
        firsts = firsts[distinct]
        felt = visits.rewards[firsts]
        edges = np.where(np.diff(groups[firsts]), 0, (felt[1:] + felt[:-1]) / 2)
        if not visits.is_of_offers:
            return cls(steps.ratings[firsts], steps.rewards[firsts], edges)

        level_of_step = np.searchsorted(edges, visits.rewards)
        counts = np.maximum(np.bincount(level_of_step), 1)
        means = [np.bincount(level_of_step, column) / counts for column in (steps.ratings, steps.rewards)]
        return cls(means[0].astype(np.float32), means[1].astype(np.float32), edges)

    def __len__(self) -> int:
        return len(self.ratings)

    def nearest(self, rewards: Array) -> Array:
        """Return the level that each reward counts as, given as `LoggedVisits.felt` does."""
        return np.searchsorted(self.edges, rewards)


def _typical_ratings(ratings: Array) -> Array:
    distinct = np.unique(ratings)
    if len(distinct) <= _MOST_LEVELS:
        return distinct
    quantiles = [0, *(np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS, 1]
    return np.unique(np.quantile(ratings, quantiles, method="nearest"))


@dataclass(frozen=True, eq=False)
class Factors:
    """This is a matrix factorisation: reward = movie's bias + spread * (user's factors @ movie's factors).

    Only the movies' side is kept. A user's side is solved from their memory at each step.

    Attributes:
        biases: The bias model, whose residuals are factorised.
        spread: The standard deviation of the rewards.
        movies: Each movie's factors. The first is 1, so a user's first factor is their offset.
        log_counts: The logarithm of 1 plus each movie's number of ratings.
        amounts: In a log of offers, one column that says how much each movie earns when it earns anything.
    """

    biases: Biases
    spread: Array
    movies: Array
    log_counts: Array
    amounts: Array

    @classmethod
    def fit(cls, visits: LoggedVisits, rows: Array, random: np.random.Generator) -> Self:
        """Fit the factors on these logged steps, by alternating least squares."""
        from scipy import sparse

        steps = replace(visits.steps, actions=visits.movie_of_step, rewards=visits.rewards)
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
        amounts = np.zeros((movie_count, 0))
        rewarded = rows[is_rewarded(steps.rewards[rows])]
        if visits.is_of_offers:
            amounts = _amounts(steps.actions[rewarded], steps.rewards[rewarded], movie_count)[:, None]
        return cls(biases, spread, movies.astype(np.float32), np.log1p(counts), amounts)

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


def _amounts(movies: Array, rewards: Array, movie_count: int) -> Array:
    """Return by how much each movie's rewards exceed the mean, as if it had one more at the mean."""
    excess = 10 * (rewards - rewards.sum() / max(len(rewards), 1))  # felt amounts are tenths of logarithms
    amounts: Array = np.bincount(movies, excess, movie_count) / (
        np.bincount(movies, minlength=movie_count) + 1
    )
    return amounts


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
    """This is a multinomial regression on the factors' predictions, the recent ratings and the context."""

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
        levels = Levels.fit(visits)
        fold_of_step = random.integers(_FOLDS, size=len(steps.user_ids))[steps.user]
        rows = random.permutation(rows)[:_MOST_ROWS]
        features = []
        given_levels = []
        for fold in np.unique(fold_of_step[rows]):
            other_folds = np.flatnonzero(fold_of_step != fold)
            factors = Factors.fit(visits, other_folds if len(other_folds) else steps.rows, random)
            for chunk, memory in visits.chunks_before(rows[fold_of_step[rows] == fold]):
                features.append(_features(levels, factors, memory, visits.movie_of_step[chunk, None])[:, 0])
                given_levels.append(levels.nearest(visits.rewards[chunk]))
        regression = Regression.fit(
            np.vstack(features), np.concatenate(given_levels), len(levels), _SMALLEST_SCALE
        )
        return cls(levels, Factors.fit(visits, steps.rows, random), regression)

    def probabilities(self, memory: Memory, movies: Array) -> Array:
        """Return probabilities indexed by user, by each of the user's row of movies, and by level."""
        return self.regression.probabilities(_features(self.levels, self.factors, memory, movies))

    def chance_of_reward(self, memory: Memory, movies: Array) -> Array:
        """Return the probability that each of a user's row of movies earns a reward."""
        chances: Array = self.probabilities(memory, movies) @ is_rewarded(self.levels.rewards)
        return chances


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
            memory.circumstances,
        ]
    )

    quality = (usual_rewards[movies] - usual_rewards[0]) / factors.spread
    match = (factors.movies[movies, 1:] * users[:, None, 1:]).sum(axis=2)
    of_movie = [quality, match, (quality + match + users[:, :1]) ** 2, factors.log_counts[movies]]
    of_user_for_each_movie = np.broadcast_to(of_user[:, None], (*movies.shape, of_user.shape[1]))
    return np.concatenate(
        [np.stack(of_movie, axis=2), factors.amounts[movies], of_user_for_each_movie], axis=2
    )
