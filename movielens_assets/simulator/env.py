"""The simulator as a Gymnasium environment, single and batched. Importing this registers it."""

import os
from dataclasses import replace
from functools import lru_cache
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
from movielens_assets.common.errors import PolicyError
from movielens_assets.encoders.vocabulary import checked_codes
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.layout import Layout
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.assumptions import Assumptions
from movielens_assets.simulator.visits import DRAWS_A_STEP, Simulator, Visits
from movielens_assets.store.choice import existing_store

NAME = "SimulatedVisit-v0"
ENV_ID = f"{__name__}:{NAME}"  # with which Gymnasium imports this module by itself

Info = dict[str, Any]


class VisitVectorEnv(VectorEnv[Any, Any, Any]):
    """Simulated visits side by side. A row whose visit has ended starts the next at the following step."""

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
        render_mode: None = None,
        **assumptions: Any,
    ) -> None:
        if num_envs < 1:
            raise PolicyError(f"num_envs must be at least 1, not {num_envs}.")
        self.assumptions, self.num_envs, self._newcomers = Assumptions(**assumptions), num_envs, newcomers
        opened = existing_store(store)
        pointer = find_episodes(opened, as_of, version)
        self.simulator = _simulator(opened.url, pointer.period, pointer.episodes, simulator_seed)
        space = self.simulator.space
        self._layout = Layout.of(space.snapshot, zipcode=zipcode)
        self._flatten = space.preprocessor_of(self._layout) if flat else None
        self.single_observation_space = (
            self._flatten.output_space if self._flatten else self._layout.observation_space
        )
        self.single_action_space = spaces.Discrete(space.action_count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "simulated": True}
        self._visits: Visits | None = None
        self._has_ended = np.zeros(num_envs, bool)

    @property
    def visits(self) -> Visits:
        if self._visits is None:
            raise ResetNeeded("Call reset first.")
        return self._visits

    @property
    def states(self) -> Batch:
        """What the observations show, as a policy takes it."""
        return self.visits.states

    @property
    def rated_states(self) -> Batch:
        """The same without the refusals, for a policy that learned from ratings."""
        return self.visits.rated

    def action_masks(self) -> Array:
        return self.states.allowed

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """`options={"user_id": 7}` chooses who comes."""
        super().reset(seed=seed)
        if options and "user_id" in options:
            users = self.simulator.find_user(options["user_id"]).repeat(self.num_envs)
        else:
            users = self.simulator.draw_users(self.np_random, self.num_envs)
        self._visits = self.simulator.begin(users, newcomers=self._newcomers)
        self._has_ended = np.zeros(self.num_envs, bool)
        return self._observations(), self._infos()

    def step(self, actions: ArrayLike) -> tuple[Any, Array, Array, Array, Info]:
        codes = checked_codes(actions, self.states.action_count - 1, "Action")
        if codes.shape != (self.num_envs,):
            raise PolicyError(f"Expected {self.num_envs} actions, not an array of shape {codes.shape}.")
        draws = self.np_random.random((self.num_envs, DRAWS_A_STEP))
        visits, answers = self.simulator.step(self.visits, codes, draws, self.assumptions)
        goes_on, ended = ~self._has_ended, np.flatnonzero(self._has_ended)
        if len(ended):
            users = self.simulator.draw_users(self.np_random, len(ended))
            rows = np.arange(self.num_envs)
            rows[ended] = self.num_envs + np.arange(len(ended))
            visits = Visits.joined([visits, self.simulator.begin(users, newcomers=self._newcomers)])[rows]
        taken, ratings, rewards, terminated, truncated = (each * goes_on for each in answers)
        self._visits, self._has_ended = visits, terminated | truncated
        return self._observations(), rewards, terminated, truncated, self._infos(taken=taken, rating=ratings)

    def _observations(self) -> Any:
        parts = self.states.observe(self._layout)
        return self._flatten.transform_batch(parts) if self._flatten else dict(sorted(parts.items()))

    def _infos(self, **more: Array) -> Info:
        infos = {
            "action_mask": self.action_masks().astype(np.int8),
            "user_id": self.states.user_ids.copy(),
            **more,
        }
        return infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}


class VisitEnv(gymnasium.Env[Any, Any]):
    """One simulated visit at a time. An action offers a movie. It takes `VisitVectorEnv`'s options."""

    metadata: ClassVar[Info] = {"render_modes": [], "simulated": True}  # type: ignore[misc]

    def __init__(self, *place: Any, **options: Any) -> None:
        self._row, self._has_ended = VisitVectorEnv(1, *place, **options), True
        self.simulator, self.assumptions = self._row.simulator, self._row.assumptions
        self.observation_space, self.action_space = (
            self._row.single_observation_space,
            self._row.single_action_space,
        )

    @property
    def states(self) -> Batch:
        """As a batch of one."""
        return self._row.states

    @property
    def rated_states(self) -> Batch:
        return self._row.rated_states

    def action_masks(self) -> Array:
        mask: Array = self._row.action_masks()[0]
        return mask

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._row.np_random = self.np_random
        observations, infos = self._row.reset(options=options)
        self._has_ended = False
        return _only_row(observations), _only_row(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._has_ended:
            raise ResetNeeded("No visit is under way. Call reset.")
        observations, rewards, terminated, truncated, infos = self._row.step(np.ravel(action))
        self._has_ended = bool(terminated[0] or truncated[0])
        return (
            _only_row(observations),
            float(rewards[0]),
            bool(terminated[0]),
            bool(truncated[0]),
            _only_row(infos),
        )


def _only_row(batched: Any) -> Any:
    if isinstance(batched, dict):
        return {name: values[0] for name, values in batched.items() if name[1:] not in batched}
    return batched[0]


@lru_cache(maxsize=2)
def _simulator(url: str, as_of: str, version: str, seed: int) -> Simulator:
    """A trainer makes many environments, which can share one."""
    store = existing_store(url)
    return Simulator(StateSpace(EpisodeReader(store, find_episodes(store, as_of, version))), seed)


def env_spec(episodes: EpisodeReader, **options: Any) -> EnvSpec:
    """What `gymnasium.make` needs to make the simulator of these very episodes, in any process."""
    snapshot = episodes.snapshot
    place = {"store": snapshot.store.url, "as_of": snapshot.as_of, "version": snapshot.version}
    return replace(gymnasium.spec(NAME), kwargs=place | options)


# The environment keeps its own order, and so needs no wrapper that would hide its attributes.
gymnasium.register(
    NAME,
    entry_point=f"{__name__}:VisitEnv",
    vector_entry_point=f"{__name__}:VisitVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
