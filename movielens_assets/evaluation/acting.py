"""How a policy's scores become the chance that it offers each action."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.evaluation.options import ACTING_OPTIONS, EvaluationOptions
from movielens_assets.evaluation.ranking import Policy, scores_of
from movielens_assets.observations.batch import Batch

_TIED_WITHIN = 1e-9
_BLOCK = 64


@dataclass(frozen=True)
class Acting:
    """At temperature 0 the best allowed actions share the chance. Above, it is the softmax of the scores."""

    temperature: float = 0.0
    epsilon: float = 0.0  # the share of offers that are uniform over the allowed actions

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < np.inf:
            raise PolicyError(f"temperature must be a number from 0, not {self.temperature}.")
        if not 0 <= self.epsilon <= 1:
            raise PolicyError(f"epsilon must be from 0 to 1, not {self.epsilon}.")

    @classmethod
    def of(cls, options: EvaluationOptions) -> Self:
        return cls(**options.given(*ACTING_OPTIONS))

    def __str__(self) -> str:
        rule = (
            f"draws from the softmax of its scores at temperature {self.temperature:g}"
            if self.temperature
            else "offers its best allowed movie, with ties shared equally"
        )
        return rule + (f", but {self.epsilon * 100:g}% of its offers are uniform" if self.epsilon else "")

    def chances(self, policy: Policy, batch: Batch) -> Array:
        """A row for each state, which sums to 1. A policy with nothing left to offer gives action 0."""
        scores = scores_of(policy, batch)
        best = np.nan_to_num(scores.max(axis=1, keepdims=True))
        with np.errstate(over="ignore"):
            scores -= best
            weights = (
                np.exp(np.minimum(scores, 0) / self.temperature)
                if self.temperature
                else scores >= -_TIED_WITHIN
            )
        chances = _shares(weights)
        if self.epsilon:
            chances += self.epsilon * (_shares(batch.allowed) - chances)
        return chances


def _shares(weights: Array) -> Array:
    shares = weights.astype(np.float64)
    totals = shares.sum(axis=1)
    shares[totals == 0, 0] = 1
    shares /= np.where(totals, totals, 1)[:, None]
    return shares


def drawn(weights: Array, uniforms: Array) -> Array:
    """A column of each row, with chances in proportion to its weights, given a number in [0, 1) for each."""
    # Running sums are slow, so a block of columns is drawn first, and then one of its columns.
    firsts = np.arange(0, weights.shape[1], _BLOCK)
    blocks, rest = _cut(np.add.reduceat(weights, firsts, axis=1), uniforms)
    columns = firsts[blocks, None] + np.arange(_BLOCK)
    within = np.take_along_axis(weights, columns % weights.shape[1], axis=1) * (columns < weights.shape[1])
    chosen: Array = firsts[blocks] + _cut(within, rest)[0]
    return chosen


def _cut(weights: Array, uniforms: Array) -> tuple[Array, Array]:
    """The column in which each number falls, and how far into it, as a new number in [0, 1)."""
    sums = np.cumsum(weights, axis=1, dtype=np.float64)
    points = uniforms * sums[:, -1]
    cells = np.arange(len(sums)), (sums > points[:, None]).argmax(axis=1)
    return cells[1], np.clip(
        1 - (sums[cells] - points) / np.maximum(weights[cells], np.float64(1e-300)), 0, 1 - 1e-12
    )
