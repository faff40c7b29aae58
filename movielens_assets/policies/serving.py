"""A trained policy's top movies for one user."""

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import PolicyError
from movielens_assets.evaluation.ranking import scores_of
from movielens_assets.observations.state import StateSpace
from movielens_assets.policies.options import ALGORITHMS
from movielens_assets.policies.saved import Policy
from movielens_assets.policies.trained import Policies


def load_policy(
    episodes: StoredEpisodes, algorithm: str | None = None, seed: int = 0, trained_on: str | None = None
) -> Policy:
    """By default from the latest month up to the episodes' that has one, and BC before MARWIL."""
    store = episodes.store
    months = [month for month in store.partitions("policies") if month <= episodes.as_of]
    for month in [trained_on] if trained_on else reversed(months):
        policies = Policies.find(episodes, month)
        for name in [algorithm] if algorithm else ALGORITHMS:
            if policies and (seeds := policies.seeds(name)):
                if not 0 <= seed < len(seeds):
                    raise PolicyError(
                        f"The {name} policies of {month} have seeds 0 to {len(seeds) - 1}, not {seed}."
                    )
                seeds[seed].check(episodes)
                return seeds[seed]
    month = trained_on or episodes.as_of
    raise PolicyError(
        f"There is no {f'{algorithm} ' if algorithm else ''}policy for {month}. Make one with "
        f"`movielens-assets train --as-of {month}{f' --algorithm {algorithm}' if algorithm else ''}`."
    )


def recommend(policy: Policy, episodes: StoredEpisodes, user_id: int, count: int = 10) -> tuple[Array, Array]:
    """The ids of the best movies that the user hasn't rated, and the policy's probability of each."""
    policy.check(episodes)
    scores = scores_of(policy, StateSpace(episodes).final_states([user_id]))[0].astype(np.float64)
    ranked = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    weights = np.exp(scores[ranked] - scores.max())
    return episodes.encoders.movie_encoder.decode(ranked[:count]), weights[:count] / weights.sum()
