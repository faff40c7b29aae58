"""Holds what a simulated user remembers, and cuts that from the logged visits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.evaluation.liked import is_rewarded
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each
from movielens_assets.simulator.circumstances import Circumstances
from movielens_assets.simulator.movies import ModelledMovies

DEPTH = 200
AGES = np.arange(DEPTH)[::-1]  # For each column of a memory, this many ratings came after it.
_ROWS_AT_ONCE = 1024
_HOUR = 3600
_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Memory:
    """A memory is what the user model goes by, with a row for each user.

    It holds what the log would: no refusal in a log of choices, and every offer in a log of offers. Unlike a
    policy's state, it hides no rating of the same time, and no late feedback.

    Attributes:
        movies: The indices of the last `DEPTH` movies, newest last, padded in front with zeros.
        rewards: The rewards of those movies, as `LoggedVisits.felt` gives them.
        count: The number of ratings ever given.
        position: The number of ratings in this visit.
        habits: What the earlier visits were like, as `LoggedVisits._habits` describes.
        circumstances: The visit's context and profile, as `Circumstances` gives them.
    """

    movies: Array
    rewards: Array
    count: Array
    position: Array
    habits: Array
    circumstances: Array

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Make one memory of all the parts' rows."""
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )

    @property
    def is_filled(self) -> Array:
        """Tell which cells of `movies` hold a rating, and not padding."""
        is_filled: Array = self.count[:, None] > AGES
        return is_filled

    @property
    def is_of_visit(self) -> Array:
        """Tell which cells of `movies` hold a rating of this visit."""
        is_of_visit: Array = self.position[:, None] > AGES
        return is_of_visit

    def then(self, movies: Array, rewards: Array, taken: Array) -> Self:
        """Return the memory after each user has rated a movie. A row that isn't `taken` stays as it is."""

        def shifted(window: Array, newest: Array) -> Array:
            moved = np.column_stack([window[:, 1:], newest.astype(window.dtype)])
            return np.where(taken[:, None], moved, window)

        return replace(
            self,
            movies=shifted(self.movies, movies),
            rewards=shifted(self.rewards, rewards),
            count=self.count + taken,
            position=self.position + taken,
        )


class LoggedVisits:
    """This cuts whole histories into visits, and gives what their users remembered at each step.

    Attributes:
        steps: The histories.
        movies: The movies that the user model knows.
        is_of_offers: Whether the log is one of offers.
        rewards: Each step's reward, as `felt` gives it.
        movie_of_step: The index of each step's movie among those.
        firsts: The first step of each visit.
        lengths: The number of steps in each visit.
        visit_of_step: The visit of each step.
        positions: For each step, the number of earlier steps in its visit.
        is_last: Whether each step ends its visit.
        user_lasts: The last step of each user.
        visits_of_user: The number of each user's visits.
    """

    def __init__(self, space: StateSpace, steps: Steps, movies: ModelledMovies) -> None:
        self._space = space
        self._circumstances = Circumstances(space)
        self.steps = steps
        self.movies = movies
        self.is_of_offers = space.episodes.log_kind == "offers"
        self.rewards = self.felt(steps.rewards)
        self.movie_of_step = movies.index_of_action[steps.actions]

        begins_visit = steps.begins_visit
        self.firsts = np.flatnonzero(begins_visit)
        self.lengths = np.diff(self.firsts, append=len(steps))
        self.visit_of_step = np.cumsum(begins_visit) - 1
        self.positions = np.arange(len(steps)) - self.firsts[self.visit_of_step]
        self.is_last = np.append(begins_visit[1:], True)
        self.user_lasts = last_of_each(steps.user_start)
        self.visits_of_user = np.bincount(steps.user[self.firsts])
        self._log_length_sums = np.append(0, np.cumsum(np.log(self.lengths)))

    def felt(self, rewards: Array) -> Array:
        """Return rewards as the user model reads them, which keeps their order.

        In a log of offers, it counts most that there was any reward. Its size may be money with a heavy tail,
        so it counts only by its logarithm.
        """
        if not self.is_of_offers:
            return rewards
        felt: Array = is_rewarded(rewards) + np.arcsinh(rewards) / 10
        return felt

    def before(self, rows: Array) -> Memory:
        """Return the memory just before each of these steps."""
        starts = self.steps.user_start[rows]
        visits = self.visit_of_step[rows]
        habits = self._habits(starts, visits, self.steps.timestamps[self.firsts[visits]])
        return self._memory(starts, rows, self.positions[rows], habits, self._space.before(self.steps, rows))

    def chunks_before(self, rows: Array) -> Iterator[tuple[Array, Memory]]:
        """Yield a few of the steps at a time, with the memory just before them."""
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            chunk = rows[first : first + _ROWS_AT_ONCE]
            yield chunk, self.before(chunk)

    def chunks_after(self, rows: Array) -> Iterator[Memory]:
        """Yield the memory just after the steps, for a few of them at a time."""
        for chunk, memory in self.chunks_before(rows):
            yield memory.then(self.movie_of_step[chunk], self.rewards[chunk], np.ones(len(chunk), bool))

    def last_context(self, users: Array) -> Array:
        """Return the context in which each of these users began their last visit."""
        firsts: Array = self.firsts[self.visit_of_step[self.user_lasts[users]]]
        return self.steps.context[firsts]

    def returning(self, users: Array, time: int, states: Batch) -> Memory:
        """Return the memory of these users as they start a new visit, at this time and in these states."""
        lasts = self.user_lasts[users]
        starts = self.steps.user_start[lasts]
        habits = self._habits(starts, self.visit_of_step[lasts] + 1, np.full(len(users), time))
        return self._memory(starts, lasts + 1, np.zeros(len(users), np.int64), habits, states)

    def _memory(self, starts: Array, stops: Array, positions: Array, habits: Array, states: Batch) -> Memory:
        index = stops[:, None] - 1 - AGES
        is_filled = (stops - starts)[:, None] > AGES
        movies = self.movie_of_step.take(index, mode="clip") * is_filled
        rewards = self.rewards.take(index, mode="clip") * is_filled
        return Memory(movies, rewards, stops - starts, positions, habits, self._circumstances.of(states))

    def _habits(self, starts: Array, visits: Array, times: Array) -> Array:
        """Describe each user's earlier visits, as of a visit that starts at that time.

        A first visit has zeros. A later one has a 1, and then the logarithms of the number of earlier visits,
        the last one's length, their typical length, the hours since the last, and the days since the first.
        """
        timestamps = self.steps.timestamps
        first_visit = self.visit_of_step[starts]
        earlier_visits = np.maximum(visits - first_visit, 1)
        last_visit = np.maximum(visits - 1, first_visit)
        last_time = timestamps[self.firsts[last_visit] + self.lengths[last_visit] - 1]
        columns = [
            np.ones(len(starts)),
            np.log(earlier_visits),
            np.log(self.lengths[last_visit]),
            (self._log_length_sums[visits] - self._log_length_sums[first_visit]) / earlier_visits,
            np.log1p(np.maximum(times - last_time, 0) / _HOUR),
            np.log1p((times - timestamps[starts]) / _DAY),
        ]
        habits: Array = np.column_stack(columns).astype(np.float32) * (visits > first_visit)[:, None]
        return habits


def weighted_means(values: Array, weights: Array, prior: float) -> Array:
    """Return each row's weighted mean, shrunk as if it also had a zero with the weight `prior`."""
    means: Array = (values * weights).sum(axis=1) / (weights.sum(axis=1) + prior)
    return means
