"""Measures how far the simulator can be trusted, by comparing its users with the holdout's real ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.text import aligned
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.acting import draw_columns
from movielens_assets.evaluation.biases import Biases
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate
from movielens_assets.evaluation.liked import is_rewarded
from movielens_assets.evaluation.protocols import labelled
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.evaluation.wording import estimate_text
from movielens_assets.observations.catalogue import NOW
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps
from movielens_assets.simulator.memory import LoggedVisits
from movielens_assets.simulator.regression import Regression, softmax
from movielens_assets.simulator.visits import Simulator, Visits

SIMULATOR = "simulator"
BIAS_MODEL = "bias model"
REAL = "holdout"
SAME_STARTS = "simulated, same starts"
OWN_STARTS = "simulated, own starts"

_MOST_RATINGS = 100_000
_MOST_PICKS = 10_000
_MOST_VISITS = 10_000
_OWN_VISITS = 2000
_LONGEST_VISIT = 500
_CALIBRATION_BINS = 10


@dataclass(frozen=True, eq=False)
class VisitSample:
    """This holds all the ratings of some visits, whether each earned a reward, and each visit's length."""

    ratings: Array
    rewarded: Array
    lengths: Array


@dataclass(frozen=True, eq=False, repr=False)
class Fidelity:
    """This is the fidelity report.

    Attributes:
        description: What was compared, in words.
        levels: The ratings that the simulator gives.
        log_losses: The log losses in nats of the simulator and of a baseline, keyed by what they predict and
            by the baseline's name.
        calibration: For each model, the predicted and the real mean of each tenth of the ratings, from the
            lowest predicted.
        visits: The real visits, and two kinds of simulated ones.
        taken_shares: On a log of offers, the share of the held-out offers that the simulator expects to be
            taken, and the share that was.
    """

    description: str
    levels: Array
    log_losses: dict[tuple[str, str], list[Estimate]]
    calibration: dict[str, Array]
    visits: dict[str, VisitSample]
    taken_shares: list[Estimate] | None = None

    @classmethod
    def of(cls, simulator: Simulator, holdout: EpisodeReader) -> Self:
        """Compare a simulator with the holdout of its snapshot.

        Args:
            simulator: The snapshot's simulator.
            holdout: The later ratings, which the simulator has never seen.

        Example:
            ```python
            print(Fidelity.of(episodes.simulator(), episodes.holdout()))
            ```
        """
        if holdout.steps == 0:
            raise PolicyError(holdout.advice)
        space = StateSpace(holdout)
        steps = sampled_histories(space)
        logged = LoggedVisits(space, steps, simulator.movies)
        levels = simulator.model.rating.levels
        random = np.random.default_rng(0)

        rows = _sample(steps.rows, _MOST_RATINGS, random)
        by_model = _rating_probabilities(simulator, logged, rows)
        given_levels = (np.arange(len(rows)), levels.nearest(logged.rewards[rows]))
        of_given_levels = [probabilities[given_levels] for probabilities in by_model.values()]
        losses = {("rating", BIAS_MODEL): _log_losses(steps, rows, of_given_levels)}
        calibration = {
            name: _calibration(probabilities @ levels.ratings, steps.ratings[rows])
            for name, probabilities in by_model.items()
        }

        taken_shares = None
        if simulator.is_of_offers:
            is_taken = is_rewarded(steps.rewards[rows])
            chances = by_model[SIMULATOR] @ is_rewarded(levels.rewards)
            of_answers = [np.where(is_taken, each, 1 - each) for each in (chances, simulator.taken_share)]
            losses["taking", "constant rate"] = _log_losses(steps, rows, of_answers)
            taken_shares = _means(steps, rows, [chances, is_taken])

        is_allowed = space.before(steps, rows).allows(steps.actions[rows, None])[:, 0]
        picks = _sample(rows[is_allowed & (logged.movie_of_step[rows] > 0)], _MOST_PICKS, random)
        if len(picks):
            of_picks = _pick_probabilities(simulator, space, logged, picks)
            losses["next movie", "popularity"] = _log_losses(steps, picks, of_picks)
        of_leaving = _leaving_probabilities(simulator, logged, rows)
        losses["leaving", "constant rate"] = _log_losses(steps, rows, of_leaving)

        visits = _visit_samples(simulator, space, logged, random)
        chooser = "They pick their own movies"
        if simulator.is_of_offers:
            chooser = "A model of the old recommender makes the offers"
        description = (
            f"Simulated users of {holdout.as_of} beside {len(steps.rows):,} real ratings in "
            f"{len(visits[REAL].lengths):,} visits {holdout.span}. {chooser} here, so no "
            "assumption enters. Same starts are the real visits' first states, and own starts are the "
            "environment's."
        )
        return cls(labelled(description, holdout), levels.ratings, losses, calibration, visits, taken_shares)

    @property
    def calibration_errors(self) -> dict[str, float]:
        """Return each model's mean gap between the predicted and the real mean rating, over the tenths."""
        return {name: float(np.abs(np.diff(means)).mean()) for name, means in self.calibration.items()}

    @property
    def loss_rows(self) -> list[list[str]]:
        """Return the log losses as a table of text with its header."""
        rows = [["Log loss of", "Simulator", "Baseline", "Baseline's", "Difference, with 95% interval"]]
        for (predicted, baseline), (own, other) in self.log_losses.items():
            difference = estimate_text(own - other, "log_loss")
            if not own.has_interval:
                difference += " (too few users for one)"
            rows.append([predicted, f"{own.value:.4f}", baseline, f"{other.value:.4f}", difference])
        return rows

    @property
    def visit_rows(self) -> list[list[str]]:
        """Return the visits' ratings and lengths as a table of text with its header."""
        rows = [["Visits", "Mean rating", "Median length", "Mean length", "90th percentile"]]
        for name, sample in self.visits.items():
            rows.append(
                [
                    name,
                    f"{sample.ratings.mean():.3f}",
                    f"{np.median(sample.lengths):g}",
                    f"{sample.lengths.mean():.1f}",
                    f"{np.percentile(sample.lengths, 90):.0f}",
                ]
            )
        if self.taken_shares:
            rows[0].append("Offers taken")
            for row, sample in zip(rows[1:], self.visits.values(), strict=True):
                row.append(f"{sample.rewarded.mean():.1%}")
        return rows

    @property
    def taking(self) -> str | None:
        """Compare the simulator's chance of taking the held-out offers with the real share, in words."""
        if not self.taken_shares:
            return None
        expected, real = self.taken_shares
        return (
            f"Of the held-out offers, the simulator would take {expected.value:.1%}, and the real users took "
            f"{real.value:.1%}. The difference is {estimate_text(expected - real, 'taken_share')}."
        )

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {error:.3f}" for name, error in self.calibration_errors.items())
        calibration = f"Calibration error: {errors}"
        parts = [
            self.description,
            aligned(self.loss_rows),
            calibration,
            self.taking,
            aligned(self.visit_rows),
        ]
        return "\n\n".join(filter(None, parts))


def _sample(values: Array, count: int, random: np.random.Generator) -> Array:
    return np.sort(random.permutation(values)[:count])


def _log_losses(steps: Steps, rows: Array, probabilities: list[Array]) -> list[Estimate]:
    """Estimate each model's log loss, given the probability that it gave what happened at each step."""
    return _means(steps, rows, [-np.log(np.maximum(each, 1e-30)) for each in probabilities])


def _means(steps: Steps, rows: Array, columns: list[Array]) -> list[Estimate]:
    """Estimate each column's mean over these steps, with an interval over their users."""
    _, users = np.unique(steps.user[rows], return_inverse=True)
    sums = np.column_stack([np.bincount(users, column) for column in columns])
    return Bootstrap(len(sums)).ratios(sums, np.bincount(users)[:, None])


def _rating_probabilities(simulator: Simulator, logged: LoggedVisits, rows: Array) -> dict[str, Array]:
    """Return each level's probability at these steps, by the simulator and by the bias model.

    To be fair, the bias model gets the same earlier ratings, and the same kind of regression onto the levels.
    """
    model = simulator.model.rating
    snapshot_steps = simulator.logged.steps
    biases = Biases.fit(snapshot_steps, snapshot_steps.rows, simulator.space.action_count)

    def bias_features(steps: Steps, rows: Array) -> Array:
        states = replace(simulator.space.before(steps, rows), stop=rows, time=np.full(len(rows), NOW))
        of_movie = biases.movies[steps.actions[rows]]
        of_user = biases.user_offsets(states)
        return np.column_stack([of_movie, of_user, (of_movie + of_user) ** 2])

    fitted_rows = _sample(snapshot_steps.rows, _MOST_RATINGS // 2, np.random.default_rng(0))
    fitted_levels = model.levels.nearest(simulator.logged.rewards[fitted_rows])
    regression = Regression.fit(bias_features(snapshot_steps, fitted_rows), fitted_levels, len(model.levels))
    own = [
        model.probabilities(memory, logged.movie_of_step[chunk, None])[:, 0]
        for chunk, memory in logged.chunks_before(rows)
    ]
    return {
        SIMULATOR: np.vstack(own),
        BIAS_MODEL: regression.probabilities(bias_features(logged.steps, rows)),
    }


def _pick_probabilities(
    simulator: Simulator, space: StateSpace, logged: LoggedVisits, rows: Array
) -> list[Array]:
    """Return the probability of each step's movie, by the simulator and by popularity."""
    counts = np.bincount(simulator.logged.movie_of_step, minlength=len(simulator.movies))
    log_counts = np.log(counts + 0.5, dtype=np.float32)
    visits = Visits.beginning(space.before(logged.steps, rows), logged.before(rows))
    own = []
    by_popularity = []
    for chunk_rows, chunk in visits.chunks(len(simulator.movies)):
        picked = (np.arange(len(chunk)), logged.movie_of_step[rows[chunk_rows]])
        _, picks = simulator.picks(chunk)
        own.append(picks[picked])
        logits = np.tile(log_counts, (len(chunk), 1))
        simulator.rule_out(chunk, logits)
        by_popularity.append(softmax(logits)[picked])
    return [np.concatenate(own), np.concatenate(by_popularity)]


def _leaving_probabilities(simulator: Simulator, logged: LoggedVisits, rows: Array) -> list[Array]:
    """Return the probability of what each user did after a step, by the simulator and by a constant rate."""
    own = np.concatenate(
        [simulator.model.leaving.probabilities(after) for after in logged.chunks_after(rows)]
    )
    constant = simulator.logged.is_last.mean()
    return [np.where(logged.is_last[rows], leaving, 1 - leaving) for leaving in (own, constant)]


def _calibration(predicted: Array, real: Array) -> Array:
    bins = np.array_split(np.argsort(predicted, kind="stable"), min(_CALIBRATION_BINS, len(real)))
    return np.array([(predicted[rows].mean(), real[rows].mean()) for rows in bins])


def _visit_samples(
    simulator: Simulator, space: StateSpace, logged: LoggedVisits, random: np.random.Generator
) -> dict[str, VisitSample]:
    """Gather the real visits, and simulate others from the same first states and from the simulator's own."""
    steps = logged.steps
    # A visit that straddles the snapshot's end counts from its real start.
    held_out = np.unique(logged.visit_of_step[steps.rows])
    # A few long visits hold most ratings, so the shorter the typical visit, the more are needed.
    count = min(_MOST_VISITS, _MOST_RATINGS * len(held_out) // len(steps.rows))
    firsts = logged.firsts[_sample(held_out, count, random)]
    same_starts = Visits.beginning(space.before(steps, firsts), logged.before(firsts))
    own_starts = simulator.begin(simulator.draw_users(random, _OWN_VISITS))
    return {
        REAL: VisitSample(
            steps.ratings[steps.rows], is_rewarded(steps.rewards[steps.rows]), logged.lengths[held_out]
        ),
        SAME_STARTS: _unprompted(simulator, same_starts, random),
        OWN_STARTS: _unprompted(simulator, own_starts, random),
    }


def _unprompted(simulator: Simulator, visits: Visits, random: np.random.Generator) -> VisitSample:
    """Simulate visits whose movies come as the log's did: the users' own picks, or the old offers."""
    ratings = []
    rewards = []
    lengths = []
    while len(visits):
        actions = np.empty(len(visits), np.int64)
        for rows, chunk in visits.chunks(len(simulator.movies)):
            _, picks = simulator.picks(chunk)
            actions[rows] = simulator.movies.actions[draw_columns(picks, random.random(len(chunk)))]
        taken = np.ones(len(visits), bool)
        if simulator.is_of_offers:
            chances = simulator.taking_probabilities(visits, actions[:, None], None)[:, 0]
            taken = random.random(len(visits)) < chances
        visits, answers = simulator.answer(visits, actions, taken, random.random((len(visits), 2)))
        ends = answers.terminated | (visits.offers >= _LONGEST_VISIT)
        ratings.append(answers.ratings)
        rewards.append(answers.rewards)
        lengths.append(visits.offers[ends])
        visits = visits[~ends]
    return VisitSample(np.concatenate(ratings), is_rewarded(np.concatenate(rewards)), np.concatenate(lengths))
