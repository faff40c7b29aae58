"""Tells how far an estimate by importance sampling can be trusted, whether it weighs steps or episodes.

Both functions take a row of sums for each user, which starts with the columns that are named below.
"""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate

# A gain is a weight times a reward, and its size is its absolute value.
COUNT, WEIGHT, WEIGHT_SQUARED, GAIN_SIZE, GAIN_SQUARED = range(5)

# An estimate needs an effective sample of so many, and of so many with a reward.
_SMALLEST_SAMPLE = 100
_FEWEST_REWARDS = 30


def effective_size(sums: Array, bootstrap: Bootstrap) -> Estimate:
    """Estimate the effective sample size, sum(weight) ** 2 / sum(weight ** 2)."""
    # As a product of two ratios, each resample's size is that of a log as large as this one.
    evenness, mean_weight = bootstrap.ratios(sums[:, [WEIGHT, WEIGHT]], sums[:, [WEIGHT_SQUARED, COUNT]])
    count = sums[:, COUNT].sum()
    size = np.nan_to_num(count * evenness.value * mean_weight.value)
    return Estimate(float(size), count * evenness.draws * mean_weight.draws)


def reason_for_doubt(sums: Array, bootstrap: Bootstrap, unit: str) -> str | None:
    """Say why an estimate from these sums can't be trusted, if so. The `unit` is what has a weight."""
    totals = sums.sum(axis=0)
    size = totals[WEIGHT] ** 2 / (totals[WEIGHT_SQUARED] or 1)
    if size < _SMALLEST_SAMPLE:
        return f"An effective sample size of {size:.0f} is too small to conclude anything."

    rewards = totals[GAIN_SIZE] ** 2 / (totals[GAIN_SQUARED] or 1)
    if rewards < _FEWEST_REWARDS:
        return f"It rests on about {rewards:.0f} rewarded {unit}: too few to conclude anything."

    mean_weight = totals[WEIGHT] / totals[COUNT]
    weights, counts = bootstrap.resampled_sums(sums[:, [WEIGHT, COUNT]])
    standard_error = np.std(weights[counts > 0] / counts[counts > 0])
    if abs(mean_weight - 1) > max(0.05, 3 * standard_error):
        return (
            f"Its weights average {mean_weight:.2f}, and should average 1. It would take {unit} that the log "
            "has none of, or the propensities are wrong, so its estimates are biased."
        )
    return None
