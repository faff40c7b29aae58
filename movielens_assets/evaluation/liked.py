"""Defines "liked" and "rewarded", which metrics, networks and serving share."""

from movielens_assets.common.arrays import Array

# This is 4 stars on MovieLens's scales. It is a reward, so it means the same on any other scale.
LIKED_REWARD = 0.75
# Ratings and rewards are float32, so a rating that is just on the threshold can round to below it.
_ROUNDING = 1e-4


def is_liked(rewards: Array) -> Array:
    """Tell for each reward whether it is at least `LIKED_REWARD`."""
    return rewards >= LIKED_REWARD - _ROUNDING


def is_rewarded(rewards: Array) -> Array:
    """Tell for each offer whether it earned anything. One that was refunded in full did not."""
    return rewards > 0
