"""Numbers the movies that the user model knows."""

import numpy as np

from movielens_assets.common.arrays import Array


class ModelledMovies:
    """These are the movies that the modelled users have rated, each with an index from 1.

    The user model works with these indices, so its cost doesn't grow with movies that it knows nothing about,
    such as a crawler's. All those share index 0. In most logs, a movie's index is simply its action.

    Attributes:
        actions: The action of each index.
        index_of_action: The index of each action.
    """

    def __init__(self, rated_actions: Array, action_count: int) -> None:
        has_index = np.bincount(rated_actions, minlength=action_count) > 0
        has_index[0] = True
        self.actions = np.flatnonzero(has_index)
        self.index_of_action = np.zeros(action_count, np.int32)
        self.index_of_action[self.actions] = np.arange(len(self.actions))

    def __len__(self) -> int:
        return len(self.actions)
