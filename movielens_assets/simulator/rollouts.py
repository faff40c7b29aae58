"""Running policies in the simulator, and the protocol that scores them there."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.acting import Acting, drawn
from movielens_assets.evaluation.bootstrap import Bootstrap
from movielens_assets.evaluation.options import ASSUMPTION_OPTIONS, SIMULATED_VISITS, EvaluationOptions
from movielens_assets.evaluation.protocols import Seeds, naming, over_seeds, user_means
from movielens_assets.evaluation.ranking import Policy, highest
from movielens_assets.evaluation.result import Evaluation
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.assumptions import Assumptions
from movielens_assets.simulator.visits import DRAWS_A_STEP, Answers, Simulator, Visits

_VISITS_AT_ONCE = 1000
_SHORTLIST = 100
_METRICS = ("return", "visit_length", "taken_share")


class Oracle:
    """The greedy policy that knows the user model: it offers the highest expected reward of the next step."""

    def __call__(self, batch: Batch) -> Array:
        raise PolicyError("The oracle reads simulated users' minds, so it runs only in the simulator.")

    def expected_rewards(self, simulator: Simulator, visits: Visits, assumed: Assumptions) -> Array:
        """Of the hundred movies that each user is likeliest to take, and -inf for the others."""
        likely = highest(simulator.picks(visits)[1], _SHORTLIST)
        scores = np.full((len(visits), visits.states.action_count), -np.inf)
        np.put_along_axis(scores, likely, simulator.expected_rewards(visits, likely, assumed), axis=1)
        return scores


class Offers(NamedTuple):
    """One step of each visit that is still under way."""

    numbers: Array  # of the visits
    before: Visits
    actions: Array
    propensities: Array
    answers: Answers


@dataclass(frozen=True)
class Trial:
    """Some visits, whose users and luck are the same for every policy that is run on them."""

    simulator: Simulator
    count: int
    assumed: Assumptions
    acting: Acting
    seed: int = 0
    newcomers: bool = False
    show_refusals: bool = False  # or else policies are asked with the ratings alone

    @classmethod
    def of(cls, episodes: EpisodeReader, options: EvaluationOptions) -> Self:
        assumed, acting = Assumptions(**options.given(*ASSUMPTION_OPTIONS)), Acting.of(options)
        simulator = Simulator(StateSpace(episodes), options.simulator_seed or 0)
        # Only a log with propensities has offers that nobody took, from which to learn what they mean.
        shown = episodes.has_propensities if options.show_refusals is None else options.show_refusals
        return cls(simulator, options.visits or SIMULATED_VISITS, assumed, acting, show_refusals=shown)

    @property
    def settings(self) -> dict[str, Any]:
        """What every result shows."""
        chosen = asdict(self.assumed) | asdict(self.acting) | {"show_refusals": self.show_refusals}
        return {"simulated": True, **chosen, "simulator": self.simulator.model.version}

    @property
    def manner(self) -> str:
        """How a policy acts, in words."""
        knows = "sees the refusals in its state" if self.show_refusals else "is asked with the ratings alone"
        return f"{knows}, and {self.acting}"

    @property
    def users(self) -> Array:
        return self.simulator.draw_users(np.random.default_rng(self.seed), self.count)

    def run(self, policy: Policy) -> Iterator[Offers]:
        users = self.users
        for first in range(0, self.count, _VISITS_AT_ONCE):
            report("Simulating", first, self.count)
            numbers = np.arange(first, min(first + _VISITS_AT_ONCE, self.count))
            visits = self.simulator.begin(users[numbers], newcomers=self.newcomers)
            shape = (self.assumed.max_steps, len(numbers), 1 + DRAWS_A_STEP)
            luck = np.random.default_rng([self.seed, 1, first]).random(shape, np.float32)
            while len(visits):
                # A user's nth rating has the same luck, however many refusals came before it.
                by_offer, by_rating = (
                    luck[n, numbers - first] for n in (visits.offers, visits.memory.position)
                )
                actions, propensities = self._offers(policy, visits, by_offer[:, 0])
                draws = np.column_stack([by_offer[:, 1], by_rating[:, 2:]])
                after, answers = self.simulator.step(visits, actions, draws, self.assumed)
                yield Offers(numbers, visits, actions, propensities, answers)
                goes_on = ~(answers.terminated | answers.truncated) & (actions > 0)
                visits, numbers = after[goes_on], numbers[goes_on]
        report("Simulating", self.count, self.count)

    def _offers(self, policy: Policy, visits: Visits, uniforms: Array) -> tuple[Array, Array]:
        actions, propensities = np.empty(len(visits), np.int64), np.empty(len(visits))
        for rows, run in visits.runs():
            chances = self.acting.chances(self._informed(policy, run), run.states)
            actions[rows] = drawn(chances, uniforms[rows])
            propensities[rows] = chances[np.arange(len(run)), actions[rows]]
        return actions, propensities

    def _informed(self, policy: Policy, visits: Visits) -> Policy:
        if isinstance(policy, Oracle):
            return lambda _: policy.expected_rewards(self.simulator, visits, self.assumed)
        return policy if self.show_refusals else lambda _: policy(visits.rated)

    def totals(self, policy: Policy) -> Array:
        """A row for each visit: its return, its ratings and its offers."""
        totals = np.zeros((self.count, 3))
        for step in self.run(policy):
            totals[step.numbers] += np.column_stack(
                [step.answers.rewards, step.answers.taken, step.actions > 0]
            )
        return totals


def in_simulator(episodes: EpisodeReader, policies: Seeds, options: EvaluationOptions) -> Evaluation:
    trial = Trial.of(episodes, options)
    positions, users = np.unique(trial.users, return_inverse=True)
    visits, bootstrap = np.bincount(users), Bootstrap(len(positions))
    estimates, per_user = {}, {}
    for name, seeds in policies.items():
        with naming(name):
            totals = [
                np.column_stack([np.bincount(users, each) for each in trial.totals(seed).T]) for seed in seeds
            ]
        sums = [(each[:, [0, 1, 1]], np.column_stack([visits, visits, each[:, 2]])) for each in totals]
        keys = [("all", metric) for metric in _METRICS]
        estimates[name] = over_seeds([dict(zip(keys, bootstrap.ratios(*each), strict=True)) for each in sums])
        per_user[name] = np.mean(sums, axis=0)
    description = (
        f"SIMULATED, not measured: {trial.count:,} visits by {len(positions):,} modelled users "
        f"{episodes.span}, with the same random draws for every policy. Assumed: {trial.assumed}. A policy "
        f"{trial.manner}."
    )
    return Evaluation(
        options.protocol,
        episodes.as_of,
        "Synthetic data. " * episodes.synthetic + description,
        {"all": trial.count},
        estimates,
        {name: {"users": len(positions), "visits": trial.count} for name in policies},
        pa.concat_tables(
            user_means(
                name, "all", trial.simulator.user_ids[positions], _METRICS, sums, counts, unit="visits"
            )
            for name, (sums, counts) in per_user.items()
        ),
        unit="visits",
        settings=trial.settings,
    )
