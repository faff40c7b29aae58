"""The episodes as Python users get them, with their states, exports, policies and simulator."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from movielens_assets.common.arrays import Array
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.episodes.schema import Episode
from movielens_assets.exports.options import ExportOptions
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps
from movielens_assets.store.choice import existing_store

if TYPE_CHECKING:
    from pathlib import Path

    from gymnasium import spaces

    from movielens_assets.observations import ObservationPreprocessor
    from movielens_assets.policies.trained_policy import TrainedPolicy
    from movielens_assets.simulator.visits import Simulator


def load_episodes(
    store: str | os.PathLike[str], as_of: str | None = None, version: str | None = None
) -> "EpisodeDataset":
    """Open episodes that were built before. This imports neither Dagster nor Ray.

    Args:
        store: The store's folder or s3:// prefix.
        as_of: The snapshot, such as "2000-12". By default it is the newest.
        version: A version that `movielens-assets list` shows, or its start. By default it is the current one.

    Example:
        >>> for episode in load_episodes("movielens-store/demo"):  # doctest: +SKIP
        ...     print(episode.user_id, episode.rewards.sum())
    """
    opened = existing_store(store)
    dataset = EpisodeDataset(opened, find_episodes(opened, as_of, version))
    if opened.folder:  # on S3 this would download everything twice, so there each file is checked when read
        dataset.verify()
    return dataset


class EpisodeDataset(EpisodeReader):
    """A dataset is one version of a snapshot's episodes, or its holdout.

    `EpisodeReader` has the members that read rows. This class adds what is made from them. Gymnasium and the
    trainers are imported only when they are used.

    Example:
        >>> episodes = load_episodes("movielens-store/demo", as_of="2023-11")  # doctest: +SKIP
        >>> train, test = episodes.to_pandas(), episodes.holdout().to_pandas()  # doctest: +SKIP
    """

    @cached_property
    def state_space(self) -> StateSpace:
        """Return the object that makes these episodes' states."""
        return StateSpace(self)

    @property
    def observation_space(self) -> "spaces.Dict":
        """Return the space of structured observations: a part for each feature, and the recent steps."""
        return self.state_space.layout.observation_space

    @property
    def action_space(self) -> "spaces.Discrete[Any]":
        """Return the space of actions, in which 0 stands for an unknown movie."""
        from gymnasium import spaces

        return spaces.Discrete(self.state_space.action_count)

    @property
    def preprocessor(self) -> "ObservationPreprocessor":
        """Return the preprocessor that flattens structured observations as the exports do."""
        return self.state_space.preprocessor

    @property
    def movie_vectors(self) -> Array:
        """Return a unit vector for each action. They are fitted now, unless their asset has stored them."""
        return self.state_space.movie_vectors.vectors

    def observations(self, episode: Episode) -> dict[str, Array]:
        """Return an episode's T + 1 structured observations, as one array for each part.

        Args:
            episode: One of these episodes.
        """
        space = self.state_space
        steps = space.steps(self.whole_episode(episode))
        return space.observe_episodes(space.layout, steps, steps.rows, episode.obs)

    def states(self, user_ids: Sequence[object] | None = None) -> Batch:
        """Return the states in which users come back after the snapshot, and are recommended to.

        Args:
            user_ids: The users, in the order of the rows. By default all users are taken.
        """
        return self.state_space.final_states(user_ids)

    def histories(self) -> Iterator[Steps]:
        """Yield every user's whole history as flat arrays, a part at a time."""
        return self.state_space.histories()

    def to_d3rlpy(self, *, stored_obs: bool = False, zipcode: bool = False) -> Any:
        """Return a `d3rlpy.dataset.MDPDataset` of flat observations.

        Args:
            stored_obs: Whether to take the stored `obs` rows in place of the flat observations.
            zipcode: Whether the observations include the zip code.
        """
        from movielens_assets.exports.d3rlpy import to_d3rlpy

        return to_d3rlpy(self.state_space, ExportOptions(stored_obs=stored_obs, zipcode=zipcode))

    def export(self, kind: str, out: str | os.PathLike[str], **options: Any) -> "Path":
        """Write the episodes in a trainer's format, and return the folder.

        Args:
            kind: The format, which is "rllib", "sample-batches" or "minari".
            out: A new or empty folder.
            **options: The command's options: `stored_obs`, `zipcode`, `action_mask` and `gamma`.
        """
        from movielens_assets.exports.build import write_export
        from movielens_assets.exports.destination import free_folder

        folder = free_folder(out)
        write_export(kind, self.state_space, ExportOptions.checked(**options), folder)
        return folder

    def policy(
        self, name: str | None = None, seed: int = 0, trained_on: str | None = None
    ) -> "TrainedPolicy":
        """Open a trained policy, to be used on these episodes.

        Args:
            name: The policy's name. By default it is the promoted one.
            seed: Which of its seeds.
            trained_on: Its snapshot. By default it is the latest, up to this one, that has such a policy.
        """
        from movielens_assets.policies.choice import load_policy

        return load_policy(self.snapshot, name, seed, trained_on)

    def simulator(self, seed: int = 0) -> "Simulator":
        """Return the snapshot's simulated users, who are fitted when they are first asked for.

        Args:
            seed: Another seed gives another fit of the same snapshot.
        """
        from movielens_assets.simulator.visits import Simulator

        return Simulator(StateSpace(self.snapshot), seed)

    def make_env(self, num_envs: int | None = None, **options: Any) -> Any:
        """Return the simulator as a Gymnasium environment.

        Args:
            num_envs: With a number, the result is a vector environment of that many.
            **options: The environment's options, such as `max_steps`.
        """
        import gymnasium

        from movielens_assets.simulator.env import env_spec

        spec = env_spec(self, **options)
        return gymnasium.make(spec) if num_envs is None else gymnasium.make_vec(spec, num_envs)
