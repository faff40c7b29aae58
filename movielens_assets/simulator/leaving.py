"""Whether a user ends the visit after a rating."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.simulator.memory import LoggedVisits, Memory, weighted_means
from movielens_assets.simulator.regression import Regression


@dataclass(frozen=True, eq=False)
class Leaving:
    largest_habits: Array  # of those that it was fitted on. It doesn't extrapolate beyond them.
    regression: Regression

    @classmethod
    def fit(cls, visits: LoggedVisits, rows: Array) -> Self:
        features, largest = [], []
        for after in visits.after_each(rows):
            features.append(_signs_of_leaving(after, after.habits))
            largest.append(after.habits.max(axis=0))
        leaves = visits.is_last[rows].astype(np.int64)
        return cls(np.max(largest, axis=0), Regression.fit(np.vstack(features), leaves, 2))

    def chances(self, memory: Memory) -> Array:
        """For users who have just given a rating."""
        habits = np.minimum(memory.habits, self.largest_habits)
        return self.regression.chances(_signs_of_leaving(memory, habits))[:, 1]


def _signs_of_leaving(memory: Memory, habits: Array) -> Array:
    position = np.maximum(memory.position, 1)
    along = np.log(position)
    return np.column_stack(
        [
            *(along, along**2, position == 1, position == 2),
            *(habits * each[:, None] for each in (np.ones(len(memory)), along, 1 / position)),
            memory.rewards[:, -1],
            weighted_means(memory.rewards, memory.is_of_visit, 1e-6),
        ]
    )
