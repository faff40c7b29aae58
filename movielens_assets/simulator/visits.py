"""Simulates visits: who comes, and how they answer an offer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.periods import period_end
from movielens_assets.common.sorting import find_sorted
from movielens_assets.episodes.times import VISIT_GAP_SECONDS
from movielens_assets.evaluation.acting import draw_columns
from movielens_assets.evaluation.liked import is_rewarded
from movielens_assets.evaluation.options import Assumptions, require_movie_actions
from movielens_assets.evaluation.ranking import row_slices, rows_of_width
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.ratings.bucket import NANO
from movielens_assets.simulator.memory import LoggedVisits, Memory
from movielens_assets.simulator.model import UserModel
from movielens_assets.simulator.movies import ModelledMovies
from movielens_assets.simulator.regression import softmax

DRAWS_PER_STEP = 3  # These uniform numbers decide the taking, the rating and the leaving.
# No user makes over 1% of the visits or, in a small log, over three times an equal share.
_LARGEST_SHARE = 0.01
_MOST_EQUAL_SHARES = 3


@dataclass(frozen=True, eq=False)
class Visits:
    """These are visits that are under way, one in each row.

    Attributes:
        states: What a policy knows. Every offer is a step of it.
        rated: The states without the refusals, as a log of ratings would have them.
        memory: What the user model goes by.
        offers: The number of offers so far.
        refusals_in_a_row: The number of refusals since the last rating.
        refused: The actions that were refused in this visit, padded with zeros. They may not be offered
            again, even where the states allow repeats.
    """

    states: Batch
    rated: Batch
    memory: Memory
    offers: Array
    refusals_in_a_row: Array
    refused: Array

    @classmethod
    def beginning(cls, states: Batch, memory: Memory) -> Self:
        """Make visits in which nothing has been offered yet."""
        zeros = np.zeros(len(states), np.int64)
        return cls(states, states, memory, zeros, zeros, np.zeros((len(states), 0), np.int64))

    def __len__(self) -> int:
        return len(self.offers)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Make one set of visits of all the parts' rows."""
        width = max(part.refused.shape[1] for part in parts)
        refused = [np.pad(part.refused, [(0, 0), (width - part.refused.shape[1], 0)]) for part in parts]
        return cls(
            states=Batch.concatenate([part.states for part in parts]),
            rated=Batch.concatenate([part.rated for part in parts]),
            memory=Memory.concatenate([part.memory for part in parts]),
            offers=np.concatenate([part.offers for part in parts]),
            refusals_in_a_row=np.concatenate([part.refusals_in_a_row for part in parts]),
            refused=np.concatenate(refused),
        )

    @cached_property
    def allowed(self) -> Array:
        """Tell for each visit and action whether the action may be offered."""
        allowed = np.ones((len(self), self.states.action_count), bool)
        self.states.rule_out(allowed, False)
        np.put_along_axis(allowed, self.refused, False, axis=1)
        return allowed

    def has_refused(self, actions: Array) -> Array:
        """Tell for each of a visit's row of actions whether the user has refused it."""
        is_refused: Array = (actions[:, :, None] == self.refused[:, None, :]).any(axis=2)
        return is_refused

    def chunks(self, width: int) -> Iterator[tuple[slice, Self]]:
        """Yield few enough visits at a time that each can have `width` numbers, with their rows."""
        slices = row_slices(len(self), rows_of_width(width))
        for rows in slices:
            yield rows, (self if len(slices) == 1 else self[rows])


class Answers(NamedTuple):
    """These are what each visit's user did about an offer. A refusal earns no reward."""

    taken: Array
    ratings: Array
    rewards: Array
    terminated: Array
    truncated: Array


class Simulator:
    """A simulator has a snapshot's users, each of whom comes back for one more visit.

    A log of choices shows no refusal, so there a movie is taken by its appeal and an assumed acceptance.
    A log of offers shows which ones earned a reward, so there that chance is fitted.

    Args:
        space: The snapshot's state space.
        seed: Which fit of the user model to use.

    Attributes:
        is_of_offers: Whether the log is one of offers.
        logged: The real visits that the model was fitted on.
        movies: The movies that the model knows.
        model: The user model.
        user_ids: The users who come. The methods name a user by their position in this array.
        now: When the visits take place, which is just after the snapshot's last rating.
    """

    def __init__(self, space: StateSpace, seed: int = 0) -> None:
        require_movie_actions(space.episodes)
        if not isinstance(seed, int | Integral) or seed < 0:
            raise PolicyError(f"The simulator's seed must be a whole number from 0, not {seed}.")
        steps = sampled_histories(space)
        self.space = space
        self.seed = int(seed)
        self.movies = ModelledMovies(steps.actions, space.action_count)
        self.logged = LoggedVisits(space, steps, self.movies)
        self.is_of_offers = self.logged.is_of_offers
        self.model = UserModel.load_or_fit(space, self.logged, self.seed)
        self.user_ids = steps.user_ids
        self.now = int(steps.timestamps.max()) + VISIT_GAP_SECONDS + 1

    def __repr__(self) -> str:
        return f"<simulator {self.model.version} of {self.space.episodes.as_of}, seed {self.seed}>"

    # Who comes

    def draw_users(self, random: np.random.Generator, count: int) -> Array:
        """Draw users in proportion to their past visits, of which a first counts half, up to a cap."""
        totals = self._cumulative_arrivals
        return np.searchsorted(totals, random.integers(totals[-1], size=count), side="right")

    @cached_property
    def _cumulative_arrivals(self) -> Array:
        weights = 2 * self.logged.visits_of_user - 1
        largest_share = max(_LARGEST_SHARE, _MOST_EQUAL_SHARES / len(weights))
        # Lowering the heaviest users also lowers the total, so the cap is applied until it holds.
        while weights.max() > largest_share * weights.sum():
            weights = np.minimum(weights, int(largest_share * weights.sum()))
        return np.cumsum(weights)

    def find_user(self, user_id: object) -> int:
        """Return the position of a user's id in `user_ids`."""
        positions, is_known = find_sorted(id_keys(self.user_ids), id_keys([str(user_id)]))
        if not is_known[0]:
            raise PolicyError(
                f"User {user_id} is not among the simulator's {len(self.user_ids):,} users "
                f"{self.space.episodes.span}."
            )
        return int(positions[0])

    def begin(self, users: Array, *, newcomers: bool = False) -> Visits:
        """Start a visit for each user. Newcomers keep their tastes, but their states hold no past."""
        # A visit keeps the context of the user's last one. It is no live request, so today's stock in an
        # undated table doesn't apply to it.
        states = replace(
            self.space.returning(self.logged.steps, users),
            context=self.logged.last_context(users),
            time=np.full(len(users), period_end(self.space.episodes.as_of) * NANO),
        )
        memory = self.logged.returning(users, self.now, states)
        if self.is_of_offers and self.logged.visits_of_user.max() == 1:
            # Nobody came back in this log, so it tells only what is taken on a first visit.
            memory = self.logged.before(self.logged.firsts[users])
            newcomers = True
        if newcomers:
            states = replace(states, start=states.end, episode_start=states.end)
        elif self.space.episodes.recipe.session_gap_minutes:
            states = replace(states, episode_start=states.end)
        # Concatenating gives the states a log of their own steps alone, which is quicker to extend.
        return Visits.beginning(Batch.concatenate([states]), memory)

    # What users want

    def picks(self, visits: Visits) -> tuple[Array, Array]:
        """Return each modelled movie's logit, and the probability that the user would pick it unprompted."""
        logits = self.model.taste.logits(visits.memory)
        allowed_logits = logits.copy()
        self.rule_out(visits, allowed_logits)
        return logits, softmax(allowed_logits)

    def promise(self, visits: Visits) -> Array:
        """Score the modelled movies roughly by how likely each user is to take them, or -inf if ruled out."""
        if not self.is_of_offers:
            _, picks = self.picks(visits)
            return np.where(picks > 0, picks, -np.inf)
        scores = np.tile(self.model.rating.factors.biases.movies, (len(visits), 1))
        self.rule_out(visits, scores)
        return scores

    def rule_out(self, visits: Visits, scores: Array) -> None:
        """Set -inf for what may not be offered, in scores that have a column for each modelled movie."""
        rows, seen = visits.states.ruled_out_cells()
        scores[rows, self.movies.index_of_action[seen]] = -np.inf
        np.put_along_axis(scores, self.movies.index_of_action[visits.refused], -np.inf, axis=1)
        scores[:, 0] = -np.inf
        catalogue = self.space.catalogue
        if catalogue.has_unavailable:
            times, time_of_visit = np.unique(visits.states.time, return_inverse=True)
            is_available = catalogue.is_available(self.movies.actions[None], times[:, None])
            scores[~is_available[time_of_visit]] = -np.inf

    def taking_probabilities(self, visits: Visits, actions: Array, acceptance: float | None) -> Array:
        """Return the probability that each user would take each of their row of actions.

        One that may not be offered is never taken. The acceptance may be None only on a log of offers.
        """
        if self.is_of_offers:
            return self._fitted_taking(visits, actions, acceptance)
        assert acceptance is not None
        return self._assumed_taking(visits, actions, acceptance)

    def _fitted_taking(self, visits: Visits, actions: Array, acceptance: float | None) -> Array:
        """Return the fitted chance of a reward. An acceptance takes the place of the log's own share."""
        chances = self.model.rating.chance_of_reward(visits.memory, self.movies.index_of_action[actions])
        if acceptance is not None:
            takes = chances * acceptance * (1 - self.taken_share)
            refusals = (1 - chances) * (1 - acceptance) * self.taken_share
            chances = np.divide(takes, takes + refusals, out=chances, where=takes + refusals > 0)
        return np.where(visits.states.allows(actions) & ~visits.has_refused(actions), chances, 0)

    @cached_property
    def taken_share(self) -> float:
        """Return the share of the logged steps that earned a reward."""
        return float(is_rewarded(self.logged.steps.rewards).mean())

    def _assumed_taking(self, visits: Visits, actions: Array, acceptance: float) -> Array:
        """Take a movie with the odds exp(appeal) * acceptance / (1 - acceptance).

        A movie's appeal is its logit, minus the mean logit of the user's own picks.
        """
        logits, picks = self.picks(visits)
        typical_logits = np.einsum("ij,ij->i", logits, picks)[:, None]
        movies = self.movies.index_of_action[actions]
        is_allowed = np.take_along_axis(picks, movies, axis=1) > 0

        is_unmodelled = (movies == 0) & (actions > 0)
        if is_unmodelled.any():
            # None of the modelled users chose such a movie, so it is as unappealing as any.
            logits[:, 0] = logits.min(axis=1)
            is_allowed |= is_unmodelled & visits.states.allows(actions) & ~visits.has_refused(actions)

        appeal = np.take_along_axis(logits, movies, axis=1) - typical_logits
        probabilities: Array = acceptance / (
            acceptance + (1 - acceptance) * np.exp(-appeal, dtype=np.float64)
        )
        return np.where(is_allowed, probabilities, 0)

    def expected_rewards(self, visits: Visits, actions: Array, assumed: Assumptions) -> Array:
        """Return the true mean reward of offering each user each of their row of actions."""
        acceptance = assumed.for_log(self.space.episodes).acceptance
        taking = self.taking_probabilities(visits, actions, acceptance)
        rewards = self.model.rating.levels.rewards
        if_taken, if_refused = self._level_probabilities(visits, actions)
        expected: Array = taking * (if_taken @ rewards) + (1 - taking) * (if_refused @ rewards)
        return expected

    def _level_probabilities(self, visits: Visits, actions: Array) -> tuple[Array, Array]:
        """Return each rating's probability for a row of actions if the movie is taken, and if it is refused.

        Where the log has no refusals, their probabilities are all 0.
        """
        rating = self.model.rating
        probabilities = rating.probabilities(visits.memory, self.movies.index_of_action[actions])
        if not self.is_of_offers:
            return probabilities, np.zeros_like(probabilities)
        is_taken = is_rewarded(rating.levels.rewards)
        if_taken, if_refused = probabilities * is_taken, probabilities * ~is_taken
        for each in (if_taken, if_refused):
            each /= np.maximum(each.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
        return if_taken, if_refused

    # How users answer

    def step(
        self, visits: Visits, actions: Array, draws: Array, assumed: Assumptions
    ) -> tuple[Visits, Answers]:
        """Offer each user a movie. `draws` has `DRAWS_PER_STEP` uniform numbers for each visit."""
        assumed = assumed.for_log(self.space.episodes)
        taken = np.empty(len(visits), bool)
        for rows, chunk in visits.chunks(len(self.movies)):
            probabilities = self.taking_probabilities(chunk, actions[rows, None], assumed.acceptance)
            taken[rows] = draws[rows, 0] < probabilities[:, 0]

        after, answers = self.answer(visits, actions, taken, draws[:, 1:])
        terminated = answers.terminated | (after.refusals_in_a_row >= (assumed.patience or np.inf))
        truncated = ~terminated & (after.offers >= assumed.max_steps)
        return after, answers._replace(terminated=terminated, truncated=truncated)

    def answer(self, visits: Visits, actions: Array, taken: Array, draws: Array) -> tuple[Visits, Answers]:
        """Let those who take the movie rate it, and perhaps leave. On a log of offers, the others may too."""
        if_taken, if_refused = self._level_probabilities(visits, actions[:, None])
        probabilities = np.where(taken[:, None], if_taken[:, 0], if_refused[:, 0])
        drawn = self.model.rating.levels.ratings[draw_columns(probabilities, draws[:, 0])]
        ratings = np.where(probabilities.any(axis=1), drawn, self.space.encoders.rating_scaler.decode(0))

        after = self.advance(visits, actions, ratings, taken)
        rewards = after.states.log.rewards[after.states.end - 1]
        leaves = (taken | self.is_of_offers) & (draws[:, 1] < self.model.leaving.probabilities(after.memory))
        terminated = leaves | self._has_no_movie_left(after)
        return after, Answers(taken, ratings, rewards, terminated, np.zeros_like(terminated))

    def advance(
        self, visits: Visits, actions: Array, ratings: Array, taken: Array, same_time: ArrayLike = False
    ) -> Visits:
        """Record each user's answer. Every offer enters the state, and the memory is like the log."""
        states = visits.states.then(actions, ratings, same_time=same_time)
        rewards = self.logged.felt(states.log.rewards[states.end - 1])
        # Sorting moves the padding to the front, where columns that no visit needs are dropped.
        refused = np.sort(np.column_stack([visits.refused, np.where(taken, 0, actions)]), axis=1)
        return Visits(
            states=states,
            rated=visits.rated.then(actions, ratings, taken=taken, same_time=same_time),
            memory=visits.memory.then(
                self.movies.index_of_action[actions], rewards, taken | self.is_of_offers
            ),
            offers=visits.offers + 1,
            refusals_in_a_row=np.where(taken, 0, visits.refusals_in_a_row + 1),
            refused=refused[:, refused.any(axis=0)],
        )

    def _has_no_movie_left(self, visits: Visits) -> Array:
        states = visits.states
        most_ruled_out = visits.offers if self.space.repeats else states.stop - states.start
        may_have_none = most_ruled_out >= states.action_count - len(self.space.withheld)
        rows = np.flatnonzero(may_have_none | self.space.catalogue.has_unavailable)
        has_none_left = np.zeros(len(visits), bool)
        if len(rows):
            has_none_left[rows] = ~visits[rows].allowed.any(axis=1)
        return has_none_left
