"""Models whether a user ends the visit after a rating."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.simulator.memory import LoggedVisits, Memory, weighted_means
from movielens_assets.simulator.regression import Regression


@dataclass(frozen=True, eq=False)
class Leaving:
    """This is a logistic regression on the visit's length and rewards, its context, and the user's habits.

    Attributes:
        largest_habits: The largest habits that it was fitted on. It doesn't extrapolate beyond them.
        regression: The regression, whose class 1 is leaving.
    """

    largest_habits: Array
    regression: Regression

    @classmethod
    def fit(cls, visits: LoggedVisits, rows: Array) -> Self:
        """Fit the model on these logged steps."""
        features = []
        largest_habits = []
        for memory in visits.chunks_after(rows):
            features.append(_features(memory, memory.habits))
            largest_habits.append(memory.habits.max(axis=0))
        leaves = visits.is_last[rows].astype(np.int64)
        return cls(np.max(largest_habits, axis=0), Regression.fit(np.vstack(features), leaves, 2))

    def probabilities(self, memory: Memory) -> Array:
        """Return the probability that each user leaves, having just given a rating."""
        habits = np.minimum(memory.habits, self.largest_habits)
        return self.regression.probabilities(_features(memory, habits))[:, 1]


def _features(memory: Memory, habits: Array) -> Array:
    position = np.maximum(memory.position, 1)
    log_position = np.log(position)
    return np.column_stack(
        [
            log_position,
            log_position**2,
            position == 1,
            position == 2,
            habits,
            habits * log_position[:, None],
            habits / position[:, None],
            memory.rewards[:, -1],
            weighted_means(memory.rewards, memory.is_of_visit, 1e-6),
            memory.circumstances,
        ]
    )
