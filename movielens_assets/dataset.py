"""The Python reader."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from movielens_assets.arrays import Array
from movielens_assets.episodes.schema import Episode
from movielens_assets.episodes.stored import StoredEpisodes, find_episodes
from movielens_assets.store.choice import existing_store

if TYPE_CHECKING:
    from gymnasium import spaces

    from movielens_assets.observations import ObservationPreprocessor
    from movielens_assets.policies.saved import Policy


class EpisodeDataset(StoredEpisodes):
    """One version of a snapshot's episodes. Gymnasium and the trainers are imported only when used."""

    @property
    def observation_space(self) -> "spaces.Dict":
        """The structured observation: user codes but the zip code, genres, and recent actions and rewards."""
        from movielens_assets.observations.layout import Layout

        return Layout.of(self).observation_space

    @property
    def action_space(self) -> "spaces.Discrete[Any]":
        from gymnasium import spaces

        from movielens_assets.observations.layout import action_count

        return spaces.Discrete(action_count(self))

    @cached_property
    def preprocessor(self) -> "ObservationPreprocessor":
        """Flattens structured observations, as the exports and the policies do."""
        from movielens_assets.observations import ObservationPreprocessor

        return ObservationPreprocessor(self.observation_space)

    def observations(self, episode: Episode) -> dict[str, Array]:
        """The episode's T+1 structured observations, as a batch."""
        from movielens_assets.observations.layout import Layout

        return Layout.of(self).observe_episode(episode)

    def to_d3rlpy(self, *, stored_obs: bool = False, zipcode: bool = False) -> Any:
        """A `d3rlpy.dataset.MDPDataset` of flat observations or, with `stored_obs`, of the `obs` rows."""
        from movielens_assets.exports.d3rlpy import to_d3rlpy
        from movielens_assets.exports.options import ExportOptions

        return to_d3rlpy(self, ExportOptions(stored_obs, zipcode))

    def policy(self, algorithm: str | None = None, seed: int = 0) -> "Policy":
        """The trained policy that `recommend` would use."""
        from movielens_assets.policies.serving import load_policy

        return load_policy(self, algorithm, seed)


def load_episodes(
    store: str | os.PathLike[str], as_of: str | None = None, version: str | None = None
) -> EpisodeDataset:
    """Open the newest snapshot's current version, or the month (`"2000-12"`) or version that is given."""
    opened = existing_store(store)
    dataset = EpisodeDataset(opened, find_episodes(opened, as_of, version))
    if opened.folder:  # on S3 this would download everything twice, so there each file is checked when read
        opened.verify(dataset.manifest)
    return dataset
