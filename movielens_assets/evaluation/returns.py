"""Estimates the return of a policy's whole episodes from a log that another policy made.

The estimator is weighted per-decision importance sampling. An episode's weight W[t] is the product of its
steps' weights up to step t. After its end, an episode keeps its last weight and earns nothing. With the sums
taken over episodes:

    return_wpdis = sum over t of gamma ** t * sum(W[t] * r[t]) / sum(W[t])
    return_ess   = sum(W[last]) ** 2 / sum(W[last] ** 2)
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.bootstrap import DRAWS, Bootstrap, Estimate
from movielens_assets.evaluation.reliability import effective_size, reason_for_doubt
from movielens_assets.evaluation.result import Estimates
from movielens_assets.observations.steps import Steps

RETURN = "return_wpdis"
# The square of a weight must fit a float. A weight anywhere near this has collapsed the estimate anyway.
_LARGEST_LOG_WEIGHT = 300
_PLACES_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class WeightedEpisodes:
    """Holds the steps of whole episodes, in order.

    Attributes:
        users: The number of each step's user.
        places: Each step's place in its episode, counted from 0.
        weights: The product of the episode's weights up to and including each step.
        rewards: Each step's reward.
    """

    users: Array
    places: Array
    weights: Array
    rewards: Array

    @classmethod
    def of(cls, steps: Steps, step_weights: Array, users: Array) -> Self:
        """Take the episodes that begin in a holdout. One that began before it has no whole return there.

        Args:
            steps: The holdout's histories.
            step_weights: The weight of each of `steps.rows`.
            users: The number of the user of each of `steps.rows`.
        """
        is_whole = np.isin(steps.episode_start[steps.rows], steps.rows)
        rows = steps.rows[is_whole]
        places = rows - steps.episode_start[rows]
        weights = step_weights[is_whole]

        is_zero = weights == 0
        log_products = _running_sums(np.log(np.where(is_zero, 1, weights)), places)
        products = np.exp(np.minimum(log_products, _LARGEST_LOG_WEIGHT))
        products[_running_sums(is_zero, places) > 0] = 0
        return cls(users[is_whole], places, products, steps.rewards[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put the episodes of several parts end to end."""
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    @property
    def count(self) -> int:
        """Return the number of episodes."""
        return int(np.count_nonzero(self.places == 0))

    @property
    def lasts(self) -> Array:
        """Return the index of each episode's last step."""
        return np.flatnonzero(np.roll(self.places, -1) == 0)


def _running_sums(values: Array, places: Array) -> Array:
    """Add up the values of each episode, from its first step to each of its steps."""
    totals = np.append(0, np.cumsum(values))
    indices = np.arange(len(values))
    sums: Array = totals[indices + 1] - totals[indices - places]
    return sums


def estimate_return(
    episodes: WeightedEpisodes, gamma: float, bootstrap: Bootstrap
) -> tuple[Estimates, str | None]:
    """Estimate the mean return and its effective sample size.

    Returns:
        The estimates, and the reason why the return is withheld, if it is. It is then NaN.
    """
    lasts = episodes.lasts
    users = episodes.users[lasts]
    weights = episodes.weights[lasts]
    gains = gamma**episodes.places * episodes.weights * episodes.rewards
    episode_gains = np.bincount(np.cumsum(episodes.places == 0) - 1, gains)

    columns = (np.ones(len(lasts)), weights, weights**2, np.abs(episode_gains), episode_gains**2)
    sums = np.column_stack([np.bincount(users, column, bootstrap.users) for column in columns])
    size = effective_size(sums, bootstrap)
    reason = reason_for_doubt(sums, bootstrap, "episodes")
    if episodes.count == 0:
        reason = "No episode begins in the holdout. Build with session_gap_minutes to make one of each visit."

    if reason:
        estimate = Estimate.without_interval(np.nan)
    else:
        estimate = _per_decision_sum(episodes, gains, bootstrap)
        if not size.has_interval:
            estimate = Estimate.without_interval(estimate.value)
    return {("all", RETURN): estimate, ("all", "return_ess"): size}, reason


def _per_decision_sum(episodes: WeightedEpisodes, gains: Array, bootstrap: Bootstrap) -> Estimate:
    """Add up the weighted mean reward of every place, in the log and in each resample."""
    from scipy import sparse

    lasts = episodes.lasts
    cells = (episodes.users, episodes.places)
    shape = (bootstrap.users, episodes.places.max() + 2)
    gains_at = sparse.csc_array((gains, cells), shape)
    under_way_at = sparse.csc_array((episodes.weights, cells), shape)
    after_the_end = (episodes.users[lasts], episodes.places[lasts] + 1)
    just_ended_at = sparse.csc_array((episodes.weights[lasts], after_the_end), shape)

    def sums(matrix: sparse.csc_array) -> Array:
        """Return a row for each place. Its first column is the log's sum, and the others the resamples'."""
        return np.column_stack([matrix.sum(axis=0), bootstrap.resampled_sums(matrix)])

    returns = np.zeros(1 + DRAWS)
    ended = np.zeros((1, 1 + DRAWS))
    # A bot's episode may have a million places, so only some are held at once.
    for first in range(0, shape[1], _PLACES_AT_ONCE):
        places = slice(first, first + _PLACES_AT_ONCE)
        ended = ended[-1] + np.cumsum(sums(just_ended_at[:, places]), axis=0)
        weights = sums(under_way_at[:, places]) + ended
        returns += (sums(gains_at[:, places]) / np.where(weights > 0, weights, 1)).sum(axis=0)
    return Estimate(float(returns[0]), returns[1:])
