"""Stars to rewards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class RatingScaler(JsonArtifact):
    """Min-max scaling. A rating outside the range is not clipped, and with no spread every reward is 0.

    >>> RatingScaler(1.0, 5.0).encode([1, 4, 6]).tolist()
    [0.0, 0.75, 1.25]
    """

    lowest: float
    highest: float

    def encode(self, ratings: ArrayLike) -> Array:
        stars = np.asarray(ratings, np.float64)
        if self.highest == self.lowest:
            return np.zeros(stars.shape, np.float32)
        return ((stars - self.lowest) / (self.highest - self.lowest)).astype(np.float32)

    def decode(self, rewards: ArrayLike) -> Array:
        return (np.asarray(rewards, np.float64) * (self.highest - self.lowest) + self.lowest).astype(
            np.float32
        )
