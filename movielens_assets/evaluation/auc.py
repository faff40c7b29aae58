"""Computes the AUC, which says how well scores tell rewarded offers from the rest."""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate


def estimate_auc(scores: Array, is_rewarded: Array, users: Array, bootstrap: Bootstrap) -> Estimate:
    """Estimate the chance that a rewarded offer scores above an unrewarded one. A tie counts half.

    The pairs are those of all offers, and not only those within a user. A user's own earlier outcomes feed
    their later states, so an average within users would make a good model look bad.

    An offer's *placement* is the share of its pairs that are in the right order. The AUC is the mean
    placement of the rewarded offers, and also that of the others. To first order, a resample moves the AUC by
    the sum of what it moves those two means by, as in DeLong's method. So no resample is sorted again.

    Args:
        scores: The score of each offer.
        is_rewarded: Whether each offer earned a reward.
        users: The number of each offer's user.
        bootstrap: The resamples of those users.
    """
    if is_rewarded.all() or not is_rewarded.any():
        return Estimate.without_interval(np.nan)
    _, levels = np.unique(scores, return_inverse=True)
    placements = np.where(
        is_rewarded, _share_below(levels, ~is_rewarded), 1 - _share_below(levels, is_rewarded)
    )

    cells = 2 * users + is_rewarded
    sums = np.bincount(cells, placements, 2 * bootstrap.users).reshape(-1, 2)
    counts = np.bincount(cells, minlength=2 * bootstrap.users).reshape(-1, 2)
    of_unrewarded, of_rewarded = bootstrap.ratios(sums, counts)
    draws = of_rewarded.draws + of_unrewarded.draws - of_rewarded.value
    return Estimate(of_rewarded.value, np.clip(draws, 0, 1))


def _share_below(levels: Array, is_counted: Array) -> Array:
    """Return, for each offer, the share of the counted offers that are at a lower level. Ties count half."""
    counts = np.bincount(levels, is_counted)
    shares: Array = (np.cumsum(counts) - counts / 2) / counts.sum()
    return shares.take(levels)
