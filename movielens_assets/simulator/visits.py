"""Simulated visits: who comes, and how they answer an offer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise, starmap
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.episodes.times import VISIT_GAP_SECONDS
from movielens_assets.evaluation.acting import drawn
from movielens_assets.evaluation.options import require_movie_actions
from movielens_assets.evaluation.ranking import dense_runs
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.assumptions import Assumptions
from movielens_assets.simulator.memory import LoggedVisits, Memory
from movielens_assets.simulator.model import UserModel
from movielens_assets.simulator.regression import softmax

DRAWS_A_STEP = 3  # uniform numbers that decide the taking, the rating and the leaving


@dataclass(frozen=True, eq=False)
class Visits:
    """Visits under way, one in each row: what the policy knows, and what only the user does."""

    states: Batch
    rated: Batch  # the states without the refusals, as a log of ratings would have them
    memory: Memory
    offers: Array
    refusals: Array  # in a row

    @classmethod
    def beginning(cls, states: Batch, memory: Memory) -> Self:
        return cls(states, states, memory, np.zeros(len(states), np.int64), np.zeros(len(states), np.int64))

    def __len__(self) -> int:
        return len(self.offers)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Batch.concatenate([part.states for part in parts]),
            Batch.concatenate([part.rated for part in parts]),
            Memory.joined([part.memory for part in parts]),
            np.concatenate([part.offers for part in parts]),
            np.concatenate([part.refusals for part in parts]),
        )

    def runs(self) -> Iterator[tuple[slice, Self]]:
        """Few enough rows at a time to hold a number for every action."""
        edges = np.cumsum([0, *map(len, dense_runs(self.states))])
        for rows in starmap(slice, pairwise(edges)):
            yield rows, self[rows] if len(edges) > 2 else self

    def then(self, actions: Array, ratings: Array, taken: Array, same_time: ArrayLike = False) -> Self:
        """Every offer becomes a step of the state. The user remembers only those that were taken."""
        states = self.states.then(actions, ratings, same_time=same_time)
        rated = self.rated.then(actions, ratings, taken=taken, same_time=same_time)
        memory = self.memory.then(actions, states.log.rewards[states.end - 1], taken)
        return type(self)(states, rated, memory, self.offers + 1, (self.refusals + 1) * ~taken)


class Answers(NamedTuple):
    """What each row's user did about an offer. A refusal has the rating whose reward is 0."""

    taken: Array
    ratings: Array
    rewards: Array
    terminated: Array
    truncated: Array


class Simulator:
    """A snapshot's users, each back for one more visit. `seed` chooses among fits of the user model."""

    space: StateSpace
    seed: int
    logged: LoggedVisits
    model: UserModel
    user_ids: Array
    now: int  # when the visits take place: just after the snapshot's last rating

    def __init__(self, space: StateSpace, seed: int = 0) -> None:
        require_movie_actions(space.episodes)
        if not isinstance(seed, Integral) or seed < 0:
            raise PolicyError(f"The simulator's seed must be a whole number from 0, not {seed}.")
        self.space, self.seed = space, int(seed)
        self.logged = LoggedVisits(sampled_histories(space))
        self.model = UserModel.of(space, self.logged, self.seed)
        self.user_ids = self.logged.steps.user_ids
        self.now = int(self.logged.steps.timestamps.max()) + VISIT_GAP_SECONDS + 1

    def __repr__(self) -> str:
        return f"<simulator {self.model.version} of {self.space.episodes.as_of}, seed {self.seed}>"

    @cached_property
    def _arrivals(self) -> Array:
        return np.cumsum(2 * self.logged.visits_of_user - 1)

    def draw_users(self, random: np.random.Generator, count: int) -> Array:
        """Positions in `user_ids`. Users come as often as they have come, a first visit counting half."""
        return np.searchsorted(self._arrivals, random.integers(self._arrivals[-1], size=count), side="right")

    def find_user(self, user_id: object) -> Array:
        """The position in `user_ids`, as an array of one."""
        positions, is_known = find_sorted(id_keys(self.user_ids), id_keys([str(user_id)]))
        if not is_known[0]:
            raise PolicyError(
                f"User {user_id} is not among the simulator's {len(self.user_ids):,} users "
                f"{self.space.episodes.span}."
            )
        return positions

    def begin(self, users: Array, *, newcomers: bool = False) -> Visits:
        """With `newcomers` the users keep their tastes, but the states hold nothing of their past."""
        states = self.space.after(self.logged.steps, self.logged.user_lasts[users])
        if newcomers:
            states = replace(states, start=states.end, episode_start=states.end)
        elif self.space.episodes.recipe.session_gap_minutes:
            states = replace(states, episode_start=states.end)
        return Visits.beginning(Batch.concatenate([states]), self.logged.returning(users, self.now))

    def picks(self, visits: Visits) -> tuple[Array, Array]:
        """Each action's logit, and the chance that the user would pick it unprompted."""
        logits = self.model.taste.logits(visits.memory)
        allowed = logits.copy()
        visits.states.rule_out(allowed)
        return logits, softmax(allowed)

    def chances_of_taking(self, visits: Visits, actions: Array, acceptance: float) -> Array:
        """For the actions in each row. The odds are in proportion to the chance of an unprompted pick."""
        logits, picks = self.picks(visits)
        appeal = np.take_along_axis(logits, actions, axis=1) - np.einsum("ij,ij->i", logits, picks)[:, None]
        chances: Array = acceptance / (acceptance + (1 - acceptance) * np.exp(-appeal, dtype=np.float64))
        return chances * (np.take_along_axis(picks, actions, axis=1) > 0)

    def expected_rewards(self, visits: Visits, actions: Array, assumed: Assumptions) -> Array:
        """The true mean reward of offering each of the actions in each row."""
        rating = self.model.rating
        if_taken: Array = rating.chances(visits.memory, actions) @ rating.levels.rewards
        return if_taken * self.chances_of_taking(visits, actions, assumed.acceptance)

    def step(
        self, visits: Visits, actions: Array, draws: Array, assumed: Assumptions
    ) -> tuple[Visits, Answers]:
        """Offer each user a movie. One that isn't allowed is always refused."""
        chances = [
            self.chances_of_taking(run, actions[rows, None], assumed.acceptance)
            for rows, run in visits.runs()
        ]
        after, answers = self.answer(visits, actions, draws[:, 0] < np.vstack(chances)[:, 0], draws[:, 1:])
        terminated = answers.terminated | (after.refusals >= assumed.patience)
        return after, answers._replace(
            terminated=terminated, truncated=~terminated & (after.offers >= assumed.max_steps)
        )

    def answer(self, visits: Visits, actions: Array, taken: Array, draws: Array) -> tuple[Visits, Answers]:
        """The fitted part of a step: those who take the movie rate it, and may leave."""
        rating = self.model.rating
        levels = drawn(rating.chances(visits.memory, actions[:, None])[:, 0], draws[:, 0])
        ratings = np.where(taken, rating.levels.ratings[levels], self.space.encoders.rating_scaler.decode(0))
        after = visits.then(actions, ratings, taken)
        leaves = taken & (draws[:, 1] < self.model.leaving.chances(after.memory))
        states = after.states
        # Only so long a history can have used up the movies.
        long = np.flatnonzero(states.stop - states.start >= states.action_count - len(self.space.withheld))
        if len(long):
            leaves[long] |= ~states[long].allowed.any(axis=1)
        return after, Answers(
            taken, ratings, states.log.rewards[states.end - 1], leaves, np.zeros_like(leaves)
        )
