"""The rating scaler, which turns ratings into rewards."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array
from movielens_assets.store import JsonArtifact


@dataclass(frozen=True)
class RatingScaler(JsonArtifact):
    """Turns ratings into rewards and back: `reward = (rating - lowest) / (highest - lowest)`.

    Nothing is clipped. Two scalers are equal if they give every rating the same reward.

    Attributes:
        lowest: The rating whose reward is 0.
        highest: The rating whose reward is 1.
        signed: Whether the fit met negative ratings, so that rewards are expected to go down to -1.
        raw: Whether the rewards are the ratings as they are, so that they may have any size.
        summed: Whether a step's rating is the sum of several events', so that it may have any size too.

    Example:
        >>> RatingScaler(1.0, 5.0).encode([1, 4, 6]).tolist()
        [0.0, 0.75, 1.25]
        >>> RatingScaler.fit(-50.0, 100.0).encode([-50, 0, 25]).tolist()
        [-0.5, 0.0, 0.25]
    """

    lowest: float
    highest: float
    signed: bool = field(default=False, compare=False)
    raw: bool = field(default=False, compare=False)
    summed: bool = field(default=False, compare=False)

    @classmethod
    def fit(cls, lowest: float, highest: float) -> Self:
        """Choose the scale for ratings that go from `lowest` to `highest`.

        Usually these become the rewards 0 and 1. If any rating is negative, as a refund is, then 0 has a
        meaning of its own and stays 0: ratings are divided by their largest magnitude. If all ratings are
        the same, as in a log of clicks, each is worth 1, unless it is 0.
        """
        if lowest < 0:
            return cls(0.0, max(-lowest, highest), signed=True)
        if lowest == highest:
            return cls(0.0, highest or 1.0)
        return cls(lowest, highest)

    @property
    def reward_range(self) -> tuple[float, float]:
        """Return the lowest and the highest reward that the scale expects."""
        if self.raw or self.summed:
            return -np.inf, np.inf
        return (-1.0, 1.0) if self.signed else (0.0, 1.0)

    @property
    def rating_range(self) -> tuple[float, float]:
        """Return the ratings whose rewards are 0 and 1, or -1 and 1 if the scale is signed."""
        return (-self.highest, self.highest) if self.signed else (self.lowest, self.highest)

    def describe(self) -> str:
        """Say what the rewards are, for a summary."""
        if self.raw:
            return "the ratings as they are"
        if self.signed:
            return f"-1 for a rating of {-self.highest:g}, 0 for 0, and 1 for {self.highest:g}"
        return f"0 for a rating of {self.lowest:g}, and 1 for {self.highest:g}"

    def encode(self, ratings: ArrayLike) -> Array:
        """Return the float32 reward of each rating.

        Args:
            ratings: The ratings, in an array of any shape.
        """
        values = np.asarray(ratings, np.float64)
        if self.highest == self.lowest:  # `fit` never gives this, but a store of format 1 may hold it
            return np.zeros(values.shape, np.float32)
        return ((values - self.lowest) / (self.highest - self.lowest)).astype(np.float32)

    def decode(self, rewards: ArrayLike) -> Array:
        """Return the float32 rating of each reward.

        Args:
            rewards: The rewards, in an array of any shape.
        """
        ratings = np.asarray(rewards, np.float64) * (self.highest - self.lowest) + self.lowest
        return ratings.astype(np.float32)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields to store. A flag appears only when it is set, as stored versions hash these."""
        return {name: value for name, value in super().to_dict().items() if value is not False}
