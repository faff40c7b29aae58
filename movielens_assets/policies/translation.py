"""Translates the codes of some episodes into those that a policy was trained with.

A code means something only within its own encoders. A back-dated rating, a new age in the users file or a
retention rule can renumber the next build's codes. So a policy keeps its encoders, and matches movies by
their ids, and profile values and genres by their text. Whatever it has never seen counts as unknown.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.encoders import Encoders


@dataclass(frozen=True, eq=False)
class Translation:
    """Maps the codes of some episodes to a policy's.

    Attributes:
        actions: The policy's action for each of the episodes' actions, or 0 if it doesn't know the movie.
        profile_codes: For each user field that both have, the policy's code for each of the episodes' codes.
        genre_columns: The episodes' column for each of the policy's genres, or -1 if they lack the genre.
    """

    actions: Array
    profile_codes: dict[str, Array]
    genre_columns: Array

    @classmethod
    def between(cls, episodes: Encoders, policy: Encoders) -> Self:
        """Work out the translation from the episodes' encoders to the policy's."""
        actions = np.append(0, policy.movie_encoder.encode(episodes.movie_encoder.movie_ids))
        profile_codes = {
            name: np.append(0, policy.user_encoder.encode(name, values))
            for name, values in episodes.user_encoder.vocabularies.items()
            if name in policy.user_encoder.vocabularies
        }
        column_of_genre = {genre: column for column, genre in enumerate(episodes.movie_encoder.genres)}
        genre_columns = [column_of_genre.get(genre, -1) for genre in policy.movie_encoder.genres]
        return cls(actions, profile_codes, np.array(genre_columns, np.intp))

    @property
    def keeps_actions(self) -> bool:
        """Tell whether every movie has the same action on both sides."""
        return np.array_equal(self.actions, np.arange(len(self.actions)))

    @cached_property
    def unknown_actions(self) -> Array:
        """List the episodes' actions whose movies the policy doesn't know. Action 0 is no movie."""
        return np.flatnonzero(self.actions[1:] == 0) + 1

    def genres(self, shares: Array) -> Array:
        """Rearrange a column for each of the episodes' genres into a column for each of the policy's."""
        with_column_of_zeros = np.pad(shares, [(0, 0), (0, 1)])
        return with_column_of_zeros[:, self.genre_columns]
