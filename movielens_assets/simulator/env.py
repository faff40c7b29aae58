"""Wraps the simulator as a Gymnasium environment, single and batched. Importing this module registers it."""

import os
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import OptionError, PolicyError
from movielens_assets.encoders.vocabulary import checked_codes
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.evaluation.options import Assumptions
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.layout import Layout
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.visits import DRAWS_PER_STEP, Simulator, Visits
from movielens_assets.store.choice import existing_store

NAME = "SimulatedVisit-v0"
ENV_ID = f"{__name__}:{NAME}"  # With this id, Gymnasium imports the module by itself.
_NO_TIME_LIMIT = (None, -1)  # These are Gymnasium's two spellings.

Info = dict[str, Any]


class VisitVectorEnv(VectorEnv[Any, Any, Any]):
    """This environment steps simulated visits side by side. An action offers a movie.

    A row whose visit has ended starts the next visit at the following step.

    Args:
        num_envs: The number of visits at once.
        store: The store's folder or s3:// prefix.
        as_of: The snapshot. By default it is the newest.
        version: The version of its episodes. By default it is the current one.
        simulator_seed: Which fit of the user model to use.
        flat: Whether to flatten the observations, as the exports do.
        zipcode: Whether the observations have the zip code.
        newcomers: Whether each state starts empty but for the profile. The user keeps their taste.
        max_episode_steps: A time limit, which works as Gymnasium's `TimeLimit` wrapper does.
        render_mode: Must be None, because nothing is rendered.
        **assumptions: Any of `acceptance`, `patience` and `max_steps`.

    Example:
        ```python
        envs = episodes.make_env(num_envs=64, patience=3)
        observations, infos = envs.reset(seed=0)
        observations, rewards, terminated, truncated, infos = envs.step(infos["action_mask"].argmax(axis=1))
        ```
    """

    def __init__(
        self,
        num_envs: int,
        store: str | os.PathLike[str],
        as_of: str | None = None,
        version: str | None = None,
        *,
        simulator_seed: int = 0,
        flat: bool = False,
        zipcode: bool = False,
        newcomers: bool = False,
        max_episode_steps: int | None = None,
        render_mode: None = None,
        **assumptions: Any,
    ) -> None:
        if num_envs < 1:
            raise OptionError(f"num_envs must be at least 1, not {num_envs}.")
        self.num_envs = num_envs
        given = Assumptions.checked(**assumptions)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "simulated": True}
        self._time_limit = _time_limit(max_episode_steps)
        self._newcomers = newcomers

        opened = existing_store(store)
        record = find_episodes(opened, as_of, version)
        self.simulator = _shared_simulator(opened.url, record.period, record.episodes, simulator_seed)

        space = self.simulator.space
        self.assumptions = given.for_log(space.episodes)
        self._layout = Layout.of(space.snapshot, zipcode=zipcode)
        self._preprocessor = space.preprocessor_of(self._layout) if flat else None
        if self._preprocessor:
            self.single_observation_space = self._preprocessor.output_space
        else:
            self.single_observation_space = self._layout.observation_space
        self.single_action_space = spaces.Discrete(space.action_count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        self._visits: Visits | None = None
        self._has_ended = np.zeros(num_envs, bool)

    @property
    def visits(self) -> Visits:
        """Return the visits that are under way."""
        if self._visits is None:
            raise ResetNeeded("Call reset first.")
        return self._visits

    @property
    def states(self) -> Batch:
        """Return what the observations show, as a policy takes it."""
        return self.visits.states

    @property
    def rated_states(self) -> Batch:
        """Return the states without the refusals, for a policy that learned from ratings."""
        return self.visits.rated

    def action_masks(self) -> Array:
        """Tell for each visit and action whether the action may be offered."""
        return self.visits.allowed

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start new visits, and return every row's observation and info.

        Args:
            seed: The seed of the environment's one random generator.
            options: `user_id` chooses who comes. `reset_mask` has a boolean for each row, and the rows where
                it is false go on with their visits.
        """
        options = options or {}
        is_reset = self._checked_mask(options.get("reset_mask"))
        super().reset(seed=seed)
        count = int(is_reset.sum())
        if "user_id" in options:
            users = np.full(count, self.simulator.find_user(options["user_id"]))
        else:
            users = self.simulator.draw_users(self.np_random, count)
        self._begin_visits(is_reset, users)
        self._has_ended = self._has_ended & ~is_reset
        return self._observations(), self._infos(is_reset)

    def step(self, actions: ArrayLike) -> tuple[Any, Array, Array, Array, Info]:
        """Offer each row's user a movie. A row whose visit had ended ignores its action, and is reset."""
        codes = checked_codes(actions, self.states.action_count - 1, "Action")
        if codes.shape != (self.num_envs,):
            raise PolicyError(f"Expected {self.num_envs} actions, not an array of shape {codes.shape}.")
        draws = self.np_random.random((self.num_envs, DRAWS_PER_STEP))
        self._visits, answers = self.simulator.step(self.visits, codes, draws, self.assumptions)
        answers = answers._replace(truncated=answers.truncated | (self._visits.offers >= self._time_limit))

        is_reset = self._has_ended
        if is_reset.any():
            self._begin_visits(is_reset, self.simulator.draw_users(self.np_random, int(is_reset.sum())))
        taken, ratings, rewards, terminated, truncated = (values * ~is_reset for values in answers)
        self._has_ended = terminated | truncated
        infos = self._infos(np.ones(self.num_envs, bool), taken=taken, rating=ratings)
        return self._observations(), rewards, terminated, truncated, infos

    def _checked_mask(self, reset_mask: ArrayLike | None) -> Array:
        if reset_mask is None:
            return np.ones(self.num_envs, bool)
        mask = np.asarray(reset_mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise OptionError(f"reset_mask must be {self.num_envs} booleans, of which at least one is true.")
        return mask

    def _begin_visits(self, is_reset: Array, users: Array) -> None:
        """Replace the visits of these rows with new ones by these users."""
        begun = self.simulator.begin(users, newcomers=self._newcomers)
        if is_reset.all():
            self._visits = begun
            return
        rows = np.arange(self.num_envs)
        rows[is_reset] = self.num_envs + np.arange(len(users))
        self._visits = Visits.concatenate([self.visits, begun])[rows]

    def _observations(self) -> Any:
        parts = self.states.observe(self._layout)
        if self._preprocessor:
            return self._preprocessor.transform_batch(parts)
        return dict(sorted(parts.items()))

    def _infos(self, has_info: Array, **more: Array) -> Info:
        """Return Gymnasium's batched infos, in which `_name` says which rows have the entry `name`."""
        infos = {
            "action_mask": self.action_masks().astype(np.int8),
            "user_id": self.states.user_ids.copy(),
            **more,
        }
        return infos | {f"_{name}": has_info.copy() for name in infos}


class VisitEnv(gymnasium.Env[Any, Any]):
    """This environment steps one simulated visit at a time. An action offers a movie.

    It takes the arguments of `VisitVectorEnv`, but for `num_envs`.

    Example:
        ```python
        env = episodes.make_env()
        observation, info = env.reset(seed=0)
        action = env.action_space.sample(info["action_mask"])
        observation, reward, terminated, truncated, info = env.step(action)
        ```
    """

    metadata: ClassVar[Info] = {"render_modes": [], "simulated": True}  # type: ignore[misc]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._vector = VisitVectorEnv(1, *arguments, **options)
        self._has_ended = True
        self.simulator = self._vector.simulator
        self.assumptions = self._vector.assumptions
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space

    @property
    def states(self) -> Batch:
        """Return the state as a policy takes it, in a batch of one."""
        return self._vector.states

    @property
    def rated_states(self) -> Batch:
        """Return the state without the refusals, for a policy that learned from ratings."""
        return self._vector.rated_states

    def action_masks(self) -> Array:
        """Tell for each action whether it may be offered."""
        mask: Array = self._vector.action_masks()[0]
        return mask

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start a visit. `options={"user_id": 7}` chooses who comes."""
        super().reset(seed=seed)
        self._vector.np_random = self.np_random
        observations, infos = self._vector.reset(options=options)
        self._has_ended = False
        return _only_row(observations), _only_row(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Offer the user a movie."""
        if self._has_ended:
            raise ResetNeeded("No visit is under way. Call reset.")
        observations, rewards, terminated, truncated, infos = self._vector.step(np.ravel(action))
        self._has_ended = bool(terminated[0] or truncated[0])
        return (
            _only_row(observations),
            float(rewards[0]),
            bool(terminated[0]),
            bool(truncated[0]),
            _only_row(infos),
        )


def _time_limit(max_episode_steps: object) -> float:
    if max_episode_steps in _NO_TIME_LIMIT:
        return np.inf
    if not isinstance(max_episode_steps, Integral) or int(max_episode_steps) < 1:
        raise OptionError(f"max_episode_steps must be a whole number from 1, not {max_episode_steps!r}.")
    return int(max_episode_steps)


def _only_row(batched: Any) -> Any:
    """Take the one row of a batched observation or info, without the `_name` masks of an info."""
    if not isinstance(batched, dict):
        return batched[0]
    masks = {f"_{name}" for name in batched}
    return {name: values[0] for name, values in batched.items() if name not in masks}


@lru_cache(maxsize=2)
def _shared_simulator(url: str, as_of: str, version: str, seed: int) -> Simulator:
    """Open a simulator only once, because a trainer makes many environments."""
    store = existing_store(url)
    return Simulator(StateSpace(EpisodeReader(store, find_episodes(store, as_of, version))), seed)


def env_spec(episodes: EpisodeReader, **options: Any) -> EnvSpec:
    """Return what `gymnasium.make` needs to make the simulator of these very episodes, in any process.

    Args:
        episodes: A snapshot's episodes.
        **options: Keyword arguments of `VisitVectorEnv`.

    Example:
        ```python
        config = PPOConfig().environment(ENV_ID, env_config=env_spec(episodes).kwargs)
        ```
    """
    snapshot = episodes.snapshot
    location = {"store": snapshot.store.url, "as_of": snapshot.as_of, "version": snapshot.version}
    return replace(gymnasium.spec(NAME), kwargs=location | options)


# The environment enforces its own order of calls, and so needs no wrapper that would hide its attributes.
gymnasium.register(
    NAME,
    entry_point=f"{__name__}:VisitEnv",
    vector_entry_point=f"{__name__}:VisitVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
