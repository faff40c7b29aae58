"""The trained policies that `evaluate` can name."""

from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import PolicyError
from movielens_assets.evaluation.options import HOLDOUT, LEAVE_LAST_OUT
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.policies.options import ALGORITHMS, group_name
from movielens_assets.policies.trained import Policies


def trained_policies(
    episodes: StoredEpisodes, trained_on: str | None = None, protocol: str = HOLDOUT
) -> dict[str, list[Policy]]:
    """Each algorithm's seeds, from the episodes' own snapshot unless another is given."""
    policies = Policies.find(episodes, trained_on)
    if policies is None:
        if trained_on:
            raise PolicyError(f"No policy was trained on {trained_on}.")
        return {}
    trained_for = protocol if protocol == LEAVE_LAST_OUT else HOLDOUT
    return {name: [*seeds] for name in ALGORITHMS if (seeds := policies.seeds(group_name(name, trained_for)))}
