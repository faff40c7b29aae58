"""Holds users' steps as flat columns, which states point into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.feedback import Feedback

_COLUMNS = ("actions", "rewards", "ratings", "movies", "new_visit", "tied")


@dataclass(frozen=True, eq=False)
class History:
    """Holds what later states know of some steps. A user's steps are adjacent and in time order.

    Attributes:
        actions: Each step's action. A movie that the snapshot hasn't seen is 0.
        rewards: Each step's reward, with all its feedback. A state may know less: ask its `Batch`.
        ratings: Each step's rating, likewise.
        movies: Each step's row of the movies table, as of its time. A movie without an action has one too.
        new_visit: Whether the step starts a visit.
        tied: Whether the step before was hidden from this one, since they share a time or a slate.
        feedback: When the steps' feedback arrived. It is None if every state knows all of it.
    """

    actions: Array
    rewards: Array
    ratings: Array
    movies: Array
    new_visit: Array
    tied: Array
    feedback: Feedback | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.actions)

    def take(self, rows: Array) -> "History":
        """Copy the steps at these indices, without the times of their feedback."""
        return History(*(getattr(self, name)[rows] for name in _COLUMNS))

    @staticmethod
    def joined(parts: Sequence["History"]) -> "History":
        """Put histories end to end, without the times of their feedback."""
        return History(*(np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS))

    def next_step_with(self, actions: Array, start: Array) -> Array:
        """Find the first step from the index `start` on that has each action, by binary search.

        The arguments are broadcast together. Where no such step exists, the result is `len(self)` or more.
        """
        first_key = actions.astype(np.int64) * len(self)
        found: Array = self._keys_by_action[np.searchsorted(self._keys_by_action, first_key + start)]
        return found - first_key

    @cached_property
    def _keys_by_action(self) -> Array:
        """Sort the steps as the keys `action * len(self) + index`, and add a key that ends every search."""
        keys = self.actions.astype(np.int64) * len(self) + np.arange(len(self))
        return np.append(np.sort(keys), np.iinfo(np.int64).max)
