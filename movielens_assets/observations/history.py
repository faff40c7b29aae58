"""Users' steps as flat columns, which states point into."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from movielens_assets.common.arrays import Array


@dataclass(frozen=True, eq=False)
class History:
    """What steps leave behind for later states. A user's steps are adjacent and in time order."""

    actions: Array
    rewards: Array
    ratings: Array
    movies: Array  # rows of `SnapshotFits.genres`, since a movie without an action still has genres
    new_visit: Array
    tied: Array  # whether the step before has the same time, and was hidden from this one

    def __len__(self) -> int:
        return len(self.actions)

    def take(self, rows: Array) -> "History":
        return History(*(getattr(self, column.name)[rows] for column in fields(History)))

    @staticmethod
    def joined(parts: Sequence["History"]) -> "History":
        return History(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(History))
        )
