"""Runs policies in the simulator, and scores them there."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.evaluation.acting import TIED_WITHIN, draw_columns, offer_probabilities
from movielens_assets.evaluation.bootstrap import Bootstrap
from movielens_assets.evaluation.options import Acting, Assumptions, EvaluationOptions, SimulationOptions
from movielens_assets.evaluation.protocols import (
    NamedPolicies,
    labelled,
    naming_the_policy,
    over_seeds,
    user_means,
)
from movielens_assets.evaluation.ranking import Policy, Shortlist, Shortlisting, highest, top_actions
from movielens_assets.evaluation.result import Evaluation
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.visits import DRAWS_PER_STEP, Answers, Simulator, Visits

_VISITS_AT_ONCE = 1000
_ORACLE_CANDIDATES = 100
_ROOM_FOR_TIES = 16
_METRICS = ("return", "visit_length", "taken_share")


class Oracle:
    """This greedy policy knows the user model, and offers the highest expected reward of the next step."""

    def __call__(self, batch: Batch) -> Array:
        """Refuse to score states, which lack what the oracle goes by."""
        raise PolicyError("The oracle reads simulated users' minds, so it runs only in the simulator.")

    def candidates(self, simulator: Simulator, visits: Visits, assumed: Assumptions) -> Shortlist:
        """Return the hundred movies that each user is likeliest to take, and their expected rewards."""
        actions = []
        scores = []
        for _, chunk in visits.chunks(len(simulator.movies)):
            promise = simulator.promise(chunk)
            likeliest = highest(promise, _ORACLE_CANDIDATES)
            actions.append(simulator.movies.actions[likeliest])
            rewards = simulator.expected_rewards(chunk, actions[-1], assumed)
            is_allowed = np.take_along_axis(promise, likeliest, axis=1) > -np.inf
            scores.append(np.where(is_allowed, rewards, -np.inf))
        return np.vstack(actions), np.vstack(scores)


class Offers(NamedTuple):
    """This is one step of each visit that is still under way. `numbers` says which visits those are."""

    numbers: Array
    before: Visits
    actions: Array
    propensities: Array
    answers: Answers


@dataclass(frozen=True)
class Trial:
    """A trial is a set of visits whose users and random draws are the same for every policy.

    Attributes:
        simulator: The simulated users.
        options: The number of visits, the assumptions, and how a policy acts.
        seed: The seed of the users and the draws.
        newcomers: Whether the states start without the users' past.
    """

    simulator: Simulator
    options: SimulationOptions
    seed: int = 0
    newcomers: bool = False

    @property
    def shows_refusals(self) -> bool:
        """Tell whether a policy's state has the refusals, or only the ratings."""
        if self.options.show_refusals is None:
            # Only a log of offers has some that nobody took, from which to learn what they mean. Formats 1
            # and 2 mark such a log by its propensities alone.
            return self.simulator.is_of_offers or self.simulator.space.episodes.has_propensities
        return self.options.show_refusals

    @property
    def settings(self) -> dict[str, Any]:
        """Return the settings that every result shows."""
        options = self.options.for_log(self.simulator.space.episodes)
        chosen = {name: getattr(options, name) for name in (*Assumptions.model_fields, *Acting.model_fields)}
        return {
            "simulated": True,
            **chosen,
            "show_refusals": self.shows_refusals,
            "simulator": self.simulator.model.version,
        }

    @property
    def users(self) -> Array:
        """Return the user of each visit."""
        return self.simulator.draw_users(np.random.default_rng(self.seed), self.options.visits)

    def describe_acting(self) -> str:
        """Complete the sentence "A policy ..." with what it knows and how it chooses its offers."""
        knows = "sees the refusals in its state" if self.shows_refusals else "is asked with the ratings alone"
        return f"{knows}, and {self.options.describe_acting()}"

    def roll_out(self, policy: Policy) -> Iterator[Offers]:
        """Let the policy make every visit's offers, and yield them step by step."""
        users = self.users
        for first in range(0, len(users), _VISITS_AT_ONCE):
            report("Simulating", first, len(users))
            numbers = np.arange(first, min(first + _VISITS_AT_ONCE, len(users)))
            visits = self.simulator.begin(users[numbers], newcomers=self.newcomers)
            # Each step has a number for the policy's choice, and then the simulator's own.
            shape = (self.options.max_steps, len(numbers), 1 + DRAWS_PER_STEP)
            uniforms = np.random.default_rng([self.seed, 1, first]).random(shape, np.float32)
            while len(visits):
                # A user's nth rating gets the same numbers, however many refusals came before it.
                of_offer = uniforms[visits.offers, numbers - first]
                of_rating = uniforms[visits.memory.position, numbers - first]
                actions, propensities = self._choose(policy, visits, of_offer[:, 0])
                draws = np.column_stack([of_offer[:, 1], of_rating[:, 2:]])
                after, answers = self.simulator.step(visits, actions, draws, self.options)
                yield Offers(numbers, visits, actions, propensities, answers)

                goes_on = ~answers.terminated & ~answers.truncated & (actions > 0)
                visits = after[goes_on]
                numbers = numbers[goes_on]
        report("Simulating", len(users), len(users))

    def totals(self, policy: Policy) -> Array:
        """Return a row for each visit, with its return, its number of ratings and its number of offers."""
        totals = np.zeros((self.options.visits, 3))
        for step in self.roll_out(policy):
            totals[step.numbers] += np.column_stack(
                [step.answers.rewards, step.answers.taken, step.actions > 0]
            )
        return totals

    def _choose(self, policy: Policy, visits: Visits, uniforms: Array) -> tuple[Array, Array]:
        """Draw each visit's offer, and return it with its probability."""
        actions = np.zeros(len(visits), np.int64)
        propensities = np.ones(len(visits))
        if self.options.is_greedy and isinstance(policy, Oracle | Shortlisting):
            actions, propensities = _draw_best(*self._best_candidates(policy, visits), uniforms)

        # The other visits need a score for every action, which costs far more in a large catalogue.
        undecided = np.flatnonzero(actions == 0)
        if len(undecided) == 0:
            return actions, propensities
        for chunk_rows, chunk in visits[undecided].chunks(visits.states.action_count):
            rows = undecided[chunk_rows]
            probabilities = offer_probabilities(
                self._policy_in(chunk, policy), chunk.states, self.options, chunk.refused
            )
            actions[rows] = draw_columns(probabilities, uniforms[rows])
            propensities[rows] = probabilities[np.arange(len(rows)), actions[rows]]
        return actions, propensities

    def _best_candidates(self, policy: Policy, visits: Visits) -> Shortlist:
        """Return scored actions that include all of a visit's best ones, or else only scores of -inf."""
        if isinstance(policy, Oracle):
            return policy.candidates(self.simulator, visits, self.options)
        asked = visits.states if self.shows_refusals else visits.rated
        actions, scores = top_actions(policy, asked, visits.refused.shape[1] + _ROOM_FOR_TIES)
        allowed_scores = np.where(visits.has_refused(actions), -np.inf, scores)
        tie_may_go_on = scores[:, -1] >= allowed_scores.max(axis=1) - TIED_WITHIN
        allowed_scores[tie_may_go_on] = -np.inf
        return actions, allowed_scores

    def _policy_in(self, visits: Visits, policy: Policy) -> Policy:
        """Return a policy for `visits.states` that goes by what this policy may know of the visits."""
        if isinstance(policy, Oracle):
            scores = np.full((len(visits), visits.states.action_count), -np.inf)
            np.put_along_axis(scores, *policy.candidates(self.simulator, visits, self.options), axis=1)
            return lambda _: scores
        if self.shows_refusals:
            return policy
        return lambda _: policy(visits.rated)


def _draw_best(actions: Array, scores: Array, uniforms: Array) -> tuple[Array, Array]:
    """Draw one of each row's best actions, with its probability. A row of -inf gives action 0."""
    is_best = (scores >= scores.max(axis=1, keepdims=True) - TIED_WITHIN) & (scores > -np.inf)
    counts = np.maximum(is_best.sum(axis=1), 1)
    # In descending order, a row starts with its best actions. They are drawn from in ascending order.
    descending = -np.sort(-np.where(is_best, actions, 0), axis=1)
    drawn = (uniforms * counts).astype(np.int64)
    return descending[np.arange(len(actions)), counts - 1 - drawn], 1 / counts


def simulate_returns(space: StateSpace, policies: NamedPolicies, options: EvaluationOptions) -> Evaluation:
    """Score each policy by what it earns in the snapshot's simulator."""
    trial = Trial(Simulator(space, options.simulator_seed), options)
    users, user_of_visit = np.unique(trial.users, return_inverse=True)
    user_ids = trial.simulator.user_ids[users]
    bootstrap = Bootstrap(len(users))

    estimates = {}
    user_tables = []
    for name, seeds in policies.items():
        with naming_the_policy(name):
            sums = [_sums_by_user(trial.totals(seed), user_of_visit) for seed in seeds]
        keys = [("all", metric) for metric in _METRICS]
        estimates[name] = over_seeds([dict(zip(keys, bootstrap.ratios(*pair), strict=True)) for pair in sums])
        numerators, denominators = np.mean(sums, axis=0)
        user_tables.append(
            user_means(name, "all", user_ids, _METRICS, numerators, denominators, unit="visits")
        )

    description = (
        f"SIMULATED, not measured: {options.visits:,} visits by {len(users):,} modelled users "
        f"{space.episodes.span}, with the same random draws for every policy. Assumed: "
        f"{options.describe_assumptions(space.episodes)}. A policy {trial.describe_acting()}."
    )
    return Evaluation(
        protocol=options.protocol,
        as_of=space.episodes.as_of,
        description=labelled(description, space.episodes),
        steps={"all": options.visits},
        estimates=estimates,
        facts={name: {"users": len(users), "visits": options.visits} for name in policies},
        user_table=pa.concat_tables(user_tables),
        unit="visits",
        settings=trial.settings,
    )


def _sums_by_user(totals: Array, user_of_visit: Array) -> tuple[Array, Array]:
    """Return the numerators and the denominators of the three metrics, with a row for each user."""
    returns, ratings, offers = (np.bincount(user_of_visit, column) for column in totals.T)
    visits = np.bincount(user_of_visit)
    return np.column_stack([returns, ratings, ratings]), np.column_stack([visits, visits, offers])
