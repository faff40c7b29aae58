"""Describes the circumstances of a visit for the user model: its context, and a profile that can change."""

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.fits import SnapshotFits


class Circumstances:
    """Flattens the features that a user's earlier steps can't tell the model.

    These are the context, and the profile if the users table is dated. A profile that never changes already
    shows in what the user has picked.

    Args:
        space: The fits of a snapshot, or of its holdout.
    """

    def __init__(self, space: SnapshotFits) -> None:
        # The asset graph imports the simulator, and must load without Gymnasium.
        from movielens_assets.observations.layout import Layout
        from movielens_assets.observations.preprocessor import ObservationPreprocessor

        tables = ("events", "users") if space.snapshot.user_features.is_dated else ("events",)
        layout = Layout.of(space.snapshot, shorten=True)
        parts = layout.observation_space
        self._preprocessors = {
            feature: ObservationPreprocessor(parts[feature.name])
            for feature in layout.features
            if feature.table in tables
        }

    def of(self, states: Batch) -> Array:
        """Return a row of numbers for each state, which has no columns if there is no such feature."""
        columns = [np.zeros((len(states), 0), np.float32)]
        for feature, preprocessor in self._preprocessors.items():
            columns.append(preprocessor.transform_batch(states.part(feature, 1)))
        return np.hstack(columns)
