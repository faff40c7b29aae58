"""Scales a number by its rank among a snapshot's values, which no outlier or heavy tail can upset."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array

# Ranks that are spread evenly between this and its negative have a variance of 1.
SCALED_BOUND = 3**0.5
_QUANTILES = np.linspace(0, 1, 33)


@dataclass(frozen=True)
class NumberScale:
    """This is a quantile transform. It maps a number to its rank, on a scale from -1.73 to 1.73.

    Between two fitted values it interpolates, and beyond the outermost ones it stays constant.

    Attributes:
        values: Some of the fitted values, in rising order.
        scaled: The result for each of those.

    Example:
        >>> scale = NumberScale.fit(np.array([1, 2, 3, 1e9]))
        >>> scale.transform(np.array([1, 2.5, 1e9, np.nan])).astype(float).round(1).tolist()
        [[-1.3, 0.0], [0.0, 0.0], [1.3, 0.0], [0.0, 1.0]]
    """

    values: tuple[float, ...]
    scaled: tuple[float, ...]

    @classmethod
    def fit(cls, numbers: Array) -> Self:
        """Fit the scale on these numbers, among which NaN is ignored."""
        known = np.sort(numbers[~np.isnan(numbers)])
        if len(known) == 0:
            return cls((0.0,), (0.0,))
        # Where most values are equal, such as 0, only the quantiles of the distinct values resolve the rest.
        values = np.union1d(
            np.quantile(known, _QUANTILES, method="nearest"),
            np.quantile(np.unique(known), _QUANTILES, method="nearest"),
        )
        middle_ranks = (np.searchsorted(known, values) + np.searchsorted(known, values, side="right")) / 2
        scaled = (2 * middle_ranks / len(known) - 1) * SCALED_BOUND
        return cls(tuple(values.tolist()), tuple(scaled.tolist()))

    def ranks(self, numbers: Array) -> Array:
        """Return each number's rank, from 0 to 1."""
        ranks: Array = (self.transform(numbers)[..., 0] / SCALED_BOUND + 1) / 2
        return ranks

    def inverse(self, scaled: Array) -> Array:
        """Return the numbers that these scaled values stand for, within the fitted range."""
        return np.interp(scaled, np.array(self.scaled, np.float32), self.values).astype(np.float32)

    def transform(self, numbers: Array) -> Array:
        """Add a last axis with two values: the scaled number or 0, and a flag that is 1 if it is missing."""
        is_missing = np.isnan(numbers)
        scaled = np.where(is_missing, 0, np.interp(numbers, self.values, self.scaled))
        return np.stack([scaled, is_missing], axis=-1, dtype=np.float32)
