"""Turns the steps of episodes into states."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, list_lengths, list_values, to_numpy
from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.common.ids import Id, id_keys
from movielens_assets.common.sorting import find_sorted, group_starts
from movielens_assets.common.text import some
from movielens_assets.episodes.schema import CONTEXT_PREFIX
from movielens_assets.episodes.times import VISIT_GAP_SECONDS, first_of_time, step_times
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.catalogue import NOW
from movielens_assets.observations.feedback import Feedback
from movielens_assets.observations.fits import SnapshotFits
from movielens_assets.observations.steps import Steps, last_of_each, number_users
from movielens_assets.ratings.bucket import NANO, Coded, minutes_as_nanoseconds
from movielens_assets.sources.labels import label_key

if TYPE_CHECKING:
    from movielens_assets.observations.layout import Layout

_MOST_NAMED = 5


class StateSpace(SnapshotFits):
    """Makes the states of a snapshot's episodes, of its holdout, and of people whom it doesn't know.

    Args:
        episodes: A snapshot's episodes, or its holdout.
        movie_vectors: The snapshot's movie vectors. By default they are loaded when they are first needed.

    Example:
        ```python
        space = StateSpace(episodes)
        for steps in space.histories():
            states = space.before(steps, steps.rows)
            actions = steps.actions[steps.rows]
        ```
    """

    def histories(self) -> Iterator[Steps]:
        """Yield every user's whole history, a file at a time."""
        return map(self.steps, self.episodes.history_tables())

    def steps(self, table: pa.Table) -> Steps:
        """Flatten rows of episodes that hold their users' whole histories. `obs` isn't needed."""
        lengths = list_lengths(table["actions"])
        episode_starts = np.cumsum(lengths) - lengths
        user_of_episode = to_numpy(table["user_id"])
        first_episodes = group_starts(user_of_episode)
        user_starts = episode_starts[first_episodes]
        user = np.repeat(number_users(user_of_episode), lengths)
        user_ids = user_of_episode[first_episodes]

        times = step_times(table)
        pauses = np.diff(times, prepend=0)
        pauses[user_starts] = NOW
        begins_visit = pauses > VISIT_GAP_SECONDS * NANO
        indices = np.arange(len(times))
        if "state_times" in table.column_names:
            # A slate is known by its time alone, so the other steps of that time are hidden from it too.
            state_times = list_values(table["state_times"])
            known = first_of_state_time = _first_steps_at(state_times, times, user)
        else:
            state_times = times
            first_of_state_time = first_of_time(pauses == 0)
            known = first_of_state_time if self.hides_same_time else indices

        context = np.empty((len(times), len(self.context_names)), np.float32)
        for column, name in enumerate(self.context_names):
            context[:, column] = list_values(table[CONTEXT_PREFIX + name])
        recipe = self.episodes.recipe
        offers = {label_key(label) for label in recipe.offer_labels()}
        offer_ratings = [
            value for label, value in (recipe.events or {}).items() if label_key(label) in offers
        ]
        return Steps(
            actions=list_values(table["actions"]),
            rewards=list_values(table["rewards"]),
            ratings=list_values(table["ratings"]),
            movies=self.catalogue.table.rows(pc.list_flatten(table["movie_ids"]), times),
            new_visit=begins_visit[first_of_state_time],
            tied=known < indices,
            feedback=Feedback.of(table, user, offer_ratings),
            space=self,
            timestamps=list_values(table["timestamps"]),
            times=times,
            state_times=state_times,
            known=known,
            begins_visit=begins_visit,
            user_rows=self.episodes.user_features.rows(Coded(id_keys(user_ids), user), state_times),
            context=context,
            propensities=list_values(table["propensities"]) if self.episodes.has_propensities else None,
            user=user,
            user_start=user_starts[user],
            episode_start=np.repeat(episode_starts, lengths),
            user_ids=user_ids,
            rows=np.flatnonzero(times >= self.episodes.window.start),
        )

    def before(self, steps: Steps, rows: Array) -> Batch:
        """Return the state in which each of these steps was taken."""
        return self._states(steps, rows, rows)

    def after(self, steps: Steps, rows: Array) -> Batch:
        """Return the state that follows each of these steps in its episode.

        After an episode's last step, that is its final state. It has that step's profile, the whole history
        with all its feedback, and an unknown context. To recommend to a user, take `returning` instead.
        """
        return self._states(steps, rows, rows + 1)

    def returning(self, steps: Steps, users: Array | slice = slice(None)) -> Batch:
        """Return the states in which users come back after the snapshot, which is what they are served in.

        Such a state knows the whole history, the user's latest profile, and which movies are available now.
        A visit is starting, and its context is unknown.

        Args:
            steps: The users' histories.
            users: Their positions in `steps.user_ids`. By default all are taken.
        """
        states = self.after(steps, last_of_each(steps.user_start)[users])
        profiles = self.profiles_at(self.episodes.user_features.rows(states.user_ids))
        return replace(states, profiles=profiles, time=np.full(len(states), NOW))

    def _states(self, steps: Steps, rows: Array, end: Array) -> Batch:
        """Make the states that come just before the indices `end`, in the episodes of the steps `rows`."""
        is_past_the_log = end == len(steps)
        episode_start = steps.episode_start[rows]
        is_final = is_past_the_log | (steps.episode_start.take(end, mode="clip") != episode_start)
        own_steps = np.where(is_final, rows, end)
        # A final state comes once no more feedback can be credited to the episode.
        final_times = steps.times[rows] + 1
        if steps.feedback is not None:
            final_times += minutes_as_nanoseconds(self.episodes.recipe.credit_minutes)
        return Batch(
            space=steps.space,  # a holdout's tables have more rows than its snapshot's
            log=steps,
            start=steps.user_start[rows],
            episode_start=episode_start,
            stop=np.where(is_final, end, steps.known[own_steps]),
            end=end,
            time=np.where(is_final, final_times, steps.state_times[own_steps]),
            new_visit=is_past_the_log | steps.new_visit.take(end, mode="clip"),
            user_ids=steps.user_ids[steps.user[rows]],
            profiles=steps.space.profiles_at(steps.user_rows[own_steps]),
            context=np.where(is_final[:, None], self.encode_values("events", {}), steps.context[own_steps]),
        )

    def of_episodes(self, steps: Steps, rows: Array) -> Batch:
        """Return the state before each of some episodes' steps, and each episode's final one after them."""
        lasts = last_of_each(steps.episode_start[rows])
        with_final_states = np.insert(rows, lasts + 1, rows[lasts])
        return self._states(steps, with_final_states, np.insert(rows, lasts + 1, rows[lasts] + 1))

    def observe_episodes(
        self, layout: "Layout", steps: Steps, rows: Array, stored: Array | None
    ) -> dict[str, Array]:
        """Return the structured observations of some episodes. An episode of T steps has T + 1.

        Args:
            layout: The parts that an observation has.
            steps: The histories that the episodes lie in.
            rows: The episodes' steps.
            stored: The episodes' stored `obs` rows. Only the candidate layout needs them.
        """
        parts = self.of_episodes(steps, rows).observe(layout)
        if self.chooses_movies or stored is None:
            return parts
        # The candidate layout describes the movie on offer, which is no part of a state.
        return parts | layout.parts_of_stored(stored, self.episodes.observation_names)

    def final_states(self, user_ids: Iterable[object] | Id | None = None) -> Batch:
        """Return the states of these users, or of all users, as they come back after the snapshot."""
        if user_ids is None:
            return self._final_states_in(self.episodes.history_tables())
        if isinstance(user_ids, str | int | np.integer):
            user_ids = [user_ids]
        names = [str(user) for user in user_ids]
        wanted = id_keys(names)
        states = self._final_states_in(self.episodes.histories_of(wanted))
        rows, is_known = find_sorted(id_keys(states.user_ids), wanted)
        if not is_known.all():
            unknown = [names[row] for row in np.flatnonzero(~is_known)]
            raise StoreError(f"User {some(unknown, _MOST_NAMED)} has no episode {self.episodes.span}.")
        return states[rows]

    def _final_states_in(self, tables: Iterable[pa.Table]) -> Batch:
        """Return the state in which each user of these tables comes back."""
        batches = []
        for table in tables:
            if len(table):
                batches.append(self.returning(self.steps(table)))
        return Batch.concatenate(batches) if batches else self.of_histories([], [])

    def of_histories(
        self, actions: Sequence[ArrayLike], ratings: Sequence[ArrayLike], profiles: ArrayLike | None = None
    ) -> Batch:
        """Return the states of people whom the snapshot doesn't know. Their user ids are -1.

        Each person is starting a visit, after one earlier visit in which they took the given steps.

        Args:
            actions: Each person's actions, oldest first.
            ratings: Each person's ratings of those movies.
            profiles: A row of `encode_values` for each person. By default every field is unknown.
        """
        lengths = np.array([np.size(each) for each in actions], np.int64)
        if lengths.tolist() != [np.size(each) for each in ratings]:
            raise MovieLensError("Each history needs a rating for each of its actions.")
        people = len(lengths)
        stop = np.cumsum(lengths)
        start = stop - lengths
        log = self.history(
            actions=np.concatenate([[], *actions]),
            ratings=np.concatenate([[], *ratings]),
            new_visit=np.isin(np.arange(lengths.sum()), start),
            tied=np.zeros(lengths.sum(), bool),
        )
        if profiles is None:
            profiles = self.encode_values("users", {})
        return Batch(
            space=self,
            log=log,
            start=start,
            episode_start=start,
            stop=stop,
            end=stop,
            time=np.full(people, NOW),
            new_visit=np.ones(people, bool),
            user_ids=np.full(people, -1),
            profiles=np.broadcast_to(profiles, (people, len(self.profile_names))),
            context=np.tile(self.encode_values("events", {}), (people, 1)),
        )


def _first_steps_at(wanted_times: Array, times: Array, user: Array) -> Array:
    """Find, for each step, its user's first step that has the wanted time. There must be one."""
    distinct, ranks = np.unique(times, return_inverse=True)
    user_keys = user.astype(np.int64) * len(distinct)
    return np.searchsorted(user_keys + ranks, user_keys + np.searchsorted(distinct, wanted_times))
