"""Gives a network the numbers of the movies that it scores, such as their prices at each state's time."""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.catalogue import Catalogue
from movielens_assets.observations.layout import Layout


class MovieNumbers:
    """Holds a catalogue's numbers on a network's own scales. Each number has a value and a missing flag.

    Args:
        layout: The network's layout, which must have a movie number.
        catalogue: The movies of any episodes. A number that they lack is unknown.
    """

    def __init__(self, layout: Layout, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        table = catalogue.table
        unknown = np.full(len(table.numbers), np.nan)
        columns = []
        for feature in layout.movie_numbers:
            numbers = table.values(feature.name) if feature in table.features else unknown
            columns.append(layout.number_scales[feature.name].transform(numbers))
        self._scaled = np.hstack(columns)

    @property
    def latest(self) -> Array:
        """Return a row for each action, with its latest numbers."""
        return self._scaled.take(self._catalogue.latest_rows, axis=0)

    def at(self, actions: Array, times: Array) -> Array:
        """Return the numbers of these actions at these times, along a new last axis."""
        return self._scaled.take(self._catalogue.rows(actions, times), axis=0)

    def logits(self, weights: Array, times: Array) -> Array:
        """Return what the numbers add to each action's logit, given each state's weights and its time."""
        rows, row_of_time = self._catalogue.all_rows(times)
        if len(rows) == 1:
            return np.asarray(weights @ self._scaled[rows[0]].T)
        logits = np.zeros((len(times), rows.shape[1]), np.float32)
        for column, numbers in enumerate(self._scaled.T):
            logits += weights[:, column, None] * numbers.take(rows)[row_of_time]
        return logits
