"""A trained policy's top movies for one user."""

import numpy as np

from movielens_assets.arrays import Array, list_values
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.observations.steps import Steps
from movielens_assets.policies.options import ALGORITHMS, PolicyError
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
    scorer = policy.scorer(episodes, after=True)
    steps = Steps.of(episodes.table_of_user(user_id))
    scores = scorer(steps, steps.rows[-1:])[0].astype(np.float64)
    scores[0] = scores[steps.actions] = scores[_filtered_out(episodes, len(scores))] = -np.inf
    ranked = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    weights = np.exp(scores[ranked] - scores.max())
    return episodes.encoders.movie_encoder.decode(ranked[:count]), weights[:count] / weights.sum()


def _filtered_out(episodes: StoredEpisodes, action_count: int) -> Array:
    """Movies that the minimum counts removed. They keep their codes, but no step tells who rated them."""
    if episodes.manifest.movies == action_count - 1:
        return np.zeros(action_count, bool)
    is_absent = np.ones(action_count, bool)
    for table in episodes.tables(["actions"]):
        is_absent[list_values(table["actions"])] = False
    return is_absent
