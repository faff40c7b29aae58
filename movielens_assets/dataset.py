"""The Python reader."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.episodes.holdout import Holdout, HoldoutManifest
from movielens_assets.episodes.reader import EpisodeReader, find_episodes
from movielens_assets.episodes.schema import Episode
from movielens_assets.exports.options import ExportOptions
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps
from movielens_assets.store import Store
from movielens_assets.store.choice import existing_store

if TYPE_CHECKING:
    from pathlib import Path

    from gymnasium import spaces

    from movielens_assets.observations import ObservationPreprocessor
    from movielens_assets.policies.saved import TrainedPolicy
    from movielens_assets.simulator.visits import Simulator


class EpisodeDataset(EpisodeReader):
    """One version of a snapshot's episodes. Gymnasium and the trainers are imported only when used."""

    @cached_property
    def state_space(self) -> StateSpace:
        return StateSpace(self)

    @property
    def observation_space(self) -> "spaces.Dict":
        """The structured observation: user codes but the zip code, genres, and recent actions and rewards."""
        return self.state_space.layout.observation_space

    @property
    def action_space(self) -> "spaces.Discrete[Any]":
        from gymnasium import spaces

        return spaces.Discrete(self.state_space.action_count)

    @property
    def preprocessor(self) -> "ObservationPreprocessor":
        """Flattens structured observations as the exports do, with movie vectors in place of codes."""
        return self.state_space.preprocessor

    @property
    def movie_vectors(self) -> Array:
        """A row of length 1 for each movie's code, fitted on the snapshot when it is first asked for."""
        return self.state_space.movie_vectors.vectors

    def observations(self, episode: Episode) -> dict[str, Array]:
        """The episode's T+1 structured observations, as a batch."""
        space = self.state_space
        steps = space.steps(self.whole_episode(episode))
        return space.observe_episodes(space.layout, steps, steps.rows, episode.obs)

    def states(self, user_ids: Sequence[object] | None = None) -> Batch:
        """What a policy is given to recommend to these users, or to all, after their last step."""
        return self.state_space.final_states(user_ids)

    def histories(self) -> Iterator[Steps]:
        """Every user's whole history as flat arrays, a file at a time."""
        return self.state_space.histories()

    def holdout(self, until: str | None = None) -> "HoldoutDataset":
        """The ratings after the snapshot, up to the end of `until`, with the same readers and exports."""
        return HoldoutDataset(self.snapshot, until)

    def to_d3rlpy(self, *, stored_obs: bool = False, zipcode: bool = False) -> Any:
        """A `d3rlpy.dataset.MDPDataset` of flat observations or, with `stored_obs`, of the `obs` rows."""
        from movielens_assets.exports.d3rlpy import to_d3rlpy

        return to_d3rlpy(self.state_space, ExportOptions(stored_obs, zipcode))

    def export(self, kind: str, out: str | os.PathLike[str], **options: Any) -> "Path":
        """Write `rllib`, `sample-batches` or `minari` to a new folder, with the command's options."""
        from movielens_assets.exports.build import write_export
        from movielens_assets.exports.destination import free_folder

        folder = free_folder(out)
        write_export(kind, self.state_space, ExportOptions(**options), folder)
        return folder

    def policy(
        self, name: str | None = None, seed: int = 0, trained_on: str | None = None
    ) -> "TrainedPolicy":
        """A trained policy. By default the best of the latest snapshot, up to this one, that has any."""
        from movielens_assets.policies.catalog import load_policy

        return load_policy(self.snapshot, name, seed, trained_on)

    def simulator(self, seed: int = 0) -> "Simulator":
        """The snapshot's simulated users, fitted when they are first asked for."""
        from movielens_assets.simulator.visits import Simulator

        return Simulator(StateSpace(self.snapshot), seed)

    def make_env(self, num_envs: int | None = None, **options: Any) -> Any:
        """The simulator as a Gymnasium environment or, with `num_envs`, as a vector environment."""
        import gymnasium

        from movielens_assets.simulator.env import env_spec

        spec = env_spec(self, **options)
        return gymnasium.make(spec) if num_envs is None else gymnasium.make_vec(spec, num_envs)


class HoldoutDataset(Holdout, EpisodeDataset):
    """A snapshot's holdout, read like episodes. An episode that began in the snapshot has its later steps."""

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> "HoldoutDataset":
        with suppress(DamagedFileError):
            held = store.manifest(asset, version, HoldoutManifest)
            holdout = cls(
                EpisodeDataset(store, find_episodes(store, held.as_of, held.episodes_version)), held.until
            )
            if holdout.version == version:
                return holdout
        raise StoreError(f"{asset} is older than the ratings. Materialize it again.")


def load_episodes(
    store: str | os.PathLike[str], as_of: str | None = None, version: str | None = None
) -> EpisodeDataset:
    """Open the newest snapshot's current version, or the month (`"2000-12"`) or version that is given."""
    opened = existing_store(store)
    dataset = EpisodeDataset(opened, find_episodes(opened, as_of, version))
    if opened.folder:  # on S3 this would download everything twice, so there each file is checked when read
        opened.verify(dataset.manifest)
    return dataset
