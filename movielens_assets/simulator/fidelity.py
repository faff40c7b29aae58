"""How far the simulator can be trusted: its users beside the real ones of the holdout."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.text import aligned
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.acting import drawn
from movielens_assets.evaluation.biases import Biases
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps
from movielens_assets.simulator.memory import LoggedVisits
from movielens_assets.simulator.regression import Regression, softmax
from movielens_assets.simulator.visits import Simulator, Visits

SIMULATOR, BIAS_MODEL = "simulator", "bias model"
REAL, SAME_STARTS, OWN_STARTS = "holdout", "simulated, same starts", "simulated, own starts"
_RATINGS, _PICKS = 100_000, 10_000
_MOST_VISITS, _OWN_VISITS, _LONGEST_VISIT = 10_000, 2000, 500
_BINS = 10


@dataclass(frozen=True, eq=False)
class VisitSample:
    ratings: Array
    lengths: Array


@dataclass(frozen=True, eq=False, repr=False)
class Fidelity:
    description: str
    levels: Array  # the ratings that the simulator gives
    # Log losses in nats, of the simulator and of a plain rival, by what is predicted and the rival's name.
    log_losses: dict[tuple[str, str], list[Estimate]]
    # By model: the predicted and the real mean of each tenth of the ratings, from the lowest predicted.
    calibration: dict[str, Array]
    visits: dict[str, VisitSample]

    @classmethod
    def of(cls, simulator: Simulator, holdout: EpisodeReader) -> Self:
        if holdout.steps == 0:
            raise PolicyError(holdout.advice)
        space, random = StateSpace(holdout), np.random.default_rng(0)
        logged = LoggedVisits(sampled_histories(space))
        steps, levels = logged.steps, simulator.model.rating.levels
        rows = _some(steps.rows, _RATINGS, random)
        chances = _rating_chances(simulator, logged, rows)
        given = np.arange(len(rows)), levels.nearest(steps.rewards[rows])
        losses = {
            ("rating", BIAS_MODEL): _log_losses(steps, rows, [each[given] for each in chances.values()])
        }
        picked = _some(
            rows[space.before(steps, rows).allows(steps.actions[rows, None])[:, 0]], _PICKS, random
        )
        if len(picked):
            losses["next movie", "popularity"] = _log_losses(
                steps, picked, _pick_chances(simulator, space, logged, picked)
            )
        losses["leaving", "constant rate"] = _log_losses(
            steps, rows, _leaving_chances(simulator, logged, rows)
        )

        # A visit that straddles the snapshot's end counts from its real start.
        held = np.unique(logged.of_step[steps.rows])
        # A few long visits hold most ratings, so the shorter the typical one, the more are needed.
        firsts = logged.firsts[
            _some(held, min(_MOST_VISITS, _RATINGS * len(held) // len(steps.rows)), random)
        ]
        starts = {
            SAME_STARTS: Visits.beginning(space.before(steps, firsts), logged.before(firsts)),
            OWN_STARTS: simulator.begin(simulator.draw_users(random, _OWN_VISITS)),
        }
        return cls(
            "Synthetic data. "
            * holdout.synthetic
            + f"Simulated users of {holdout.as_of} beside {len(steps.rows):,} real ratings in {len(held):,} "
            f"visits {holdout.span}. They pick their own movies here, so no assumption enters. "
            "Same starts are the real visits' first states, and own starts are the environment's.",
            levels.ratings,
            losses,
            {
                name: _calibration(each @ levels.ratings, steps.ratings[rows])
                for name, each in chances.items()
            },
            {REAL: VisitSample(steps.ratings[steps.rows], logged.lengths[held])}
            | {name: _unprompted(simulator, visits, random) for name, visits in starts.items()},
        )

    @property
    def calibration_errors(self) -> dict[str, float]:
        """The mean gap between the predicted and the real mean rating, over the tenths."""
        return {name: float(np.abs(np.diff(means)).mean()) for name, means in self.calibration.items()}

    @property
    def loss_rows(self) -> list[list[str]]:
        return [["Log loss of", "Simulator", "Rival", "Rival's", "Difference, with 95% interval"]] + [
            [
                what,
                f"{own.value:.4f}",
                rival,
                f"{other.value:.4f}",
                "{:.4f} [{:.4f}, {:.4f}]".format((own - other).value, *(own - other).interval),
            ]
            for (what, rival), (own, other) in self.log_losses.items()
        ]

    @property
    def visit_rows(self) -> list[list[str]]:
        return [["Visits", "Mean rating", "Median length", "Mean length", "90th percentile"]] + [
            [
                name,
                f"{each.ratings.mean():.3f}",
                f"{np.median(each.lengths):g}",
                f"{each.lengths.mean():.1f}",
                f"{np.percentile(each.lengths, 90):.0f}",
            ]
            for name, each in self.visits.items()
        ]

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {error:.3f}" for name, error in self.calibration_errors.items())
        parts = (
            self.description,
            aligned(self.loss_rows),
            f"Calibration error: {errors}",
            aligned(self.visit_rows),
        )
        return "\n\n".join(parts)


def _some(rows: Array, count: int, random: np.random.Generator) -> Array:
    return np.sort(random.permutation(rows)[:count])


def _log_losses(steps: Steps, rows: Array, chances: list[Array]) -> list[Estimate]:
    users = np.unique(steps.user[rows], return_inverse=True)[1]
    sums = np.column_stack([np.bincount(users, -np.log(np.maximum(each, 1e-30))) for each in chances])
    return Bootstrap(len(sums)).ratios(sums, np.bincount(users)[:, None])


def _rating_chances(simulator: Simulator, logged: LoggedVisits, rows: Array) -> dict[str, Array]:
    """The bias model is given the same earlier ratings, and the same kind of link to the levels."""
    model, space, fitted = simulator.model.rating, simulator.space, simulator.logged.steps
    biases = Biases.fit(fitted, fitted.rows, space.action_count)

    def predicted(steps: Steps, rows: Array) -> Array:
        states = replace(space.before(steps, rows), stop=rows)
        movies, users = biases.movies[steps.actions[rows]], biases.user_offsets(states)
        return np.column_stack([movies, users, (movies + users) ** 2])

    some = _some(fitted.rows, _RATINGS // 2, np.random.default_rng(0))
    link = Regression.fit(
        predicted(fitted, some), model.levels.nearest(fitted.rewards[some]), len(model.levels)
    )
    own = [
        model.chances(memory, logged.steps.actions[run, None])[:, 0] for run, memory in logged.in_runs(rows)
    ]
    return {SIMULATOR: np.vstack(own), BIAS_MODEL: link.chances(predicted(logged.steps, rows))}


def _pick_chances(simulator: Simulator, space: StateSpace, logged: LoggedVisits, rows: Array) -> list[Array]:
    own, plain, actions = [], [], logged.steps.actions
    counts = np.bincount(simulator.logged.steps.actions, minlength=space.action_count)
    for _, run in Visits.beginning(space.before(logged.steps, rows), logged.before(rows)).runs():
        cells = np.arange(len(run)), actions[run.states.end]
        popular = np.tile(np.log(counts + 0.5, dtype=np.float32), (len(run), 1))
        run.states.rule_out(popular)
        own.append(simulator.picks(run)[1][cells])
        plain.append(softmax(popular)[cells])
    return [np.concatenate(own), np.concatenate(plain)]


def _leaving_chances(simulator: Simulator, logged: LoggedVisits, rows: Array) -> list[Array]:
    own = np.concatenate([simulator.model.leaving.chances(memory) for memory in logged.after_each(rows)])
    return [np.where(logged.is_last[rows], each, 1 - each) for each in (own, simulator.logged.is_last.mean())]


def _calibration(predicted: Array, real: Array) -> Array:
    tenths = np.array_split(np.argsort(predicted, kind="stable"), min(_BINS, len(real)))
    return np.array([(predicted[rows].mean(), real[rows].mean()) for rows in tenths])


def _unprompted(simulator: Simulator, visits: Visits, random: np.random.Generator) -> VisitSample:
    """Visits in which the users pick every movie themselves, as those of the log did."""
    ratings, lengths = [], []
    while len(visits):
        actions = np.concatenate(
            [drawn(simulator.picks(run)[1], random.random(len(run))) for _, run in visits.runs()]
        )
        visits, answers = simulator.answer(visits, actions, actions >= 0, random.random((len(visits), 2)))
        ends = answers.terminated | (visits.offers >= _LONGEST_VISIT)
        ratings.append(answers.ratings)
        lengths.append(visits.offers[ends])
        visits = visits[~ends]
    return VisitSample(np.concatenate(ratings), np.concatenate(lengths))
