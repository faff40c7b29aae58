"""Turns the steps of episodes into states."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, list_lengths, list_values, to_arrow, to_numpy
from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.common.ids import Id, id_keys
from movielens_assets.common.sorting import find_sorted, group_starts
from movielens_assets.common.text import some
from movielens_assets.episodes.times import VISIT_GAP_SECONDS, first_of_time, pauses
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.fits import SnapshotFits
from movielens_assets.observations.steps import Steps, last_of_each, number_users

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

        timestamps = list_values(table["timestamps"])
        pause_seconds = pauses(table, user_starts)
        has_same_time = pause_seconds == 0
        follows_a_gap = pause_seconds > VISIT_GAP_SECONDS
        return Steps(
            actions=list_values(table["actions"]),
            rewards=list_values(table["rewards"]),
            ratings=list_values(table["ratings"]),
            movies=self.movie_rows_of(pc.list_flatten(table["movie_ids"])),
            # Every step of a visit's first moment starts the visit.
            new_visit=follows_a_gap[first_of_time(has_same_time)],
            tied=has_same_time & self.hides_same_time,
            timestamps=timestamps,
            propensities=list_values(table["propensities"]) if self.episodes.has_propensities else None,
            user=user,
            user_start=user_starts[user],
            episode_start=np.repeat(episode_starts, lengths),
            user_ids=user_of_episode[first_episodes],
            profiles=self.profiles_of(table["user_id"])[first_episodes],
            rows=np.flatnonzero(timestamps >= self.episodes.first_time),
        )

    def before(self, steps: Steps, rows: Array) -> Batch:
        """Return the state in which each of these steps was taken."""
        return self._states(steps, rows, rows)

    def after(self, steps: Steps, rows: Array) -> Batch:
        """Return the state that follows each of these steps.

        After a user's last step, the whole history is known and a new visit is starting.
        """
        return self._states(steps, rows, rows + 1)

    def _states(self, steps: Steps, rows: Array, end: Array) -> Batch:
        """Make the states that come just before the indices `end`, in the episodes of the steps `rows`."""
        is_past_the_log = end == len(steps)
        users = steps.user[rows]
        return Batch(
            space=self,
            log=steps,
            start=steps.user_start[rows],
            episode_start=steps.episode_start[rows],
            stop=np.where(is_past_the_log, end, steps.known.take(end, mode="clip")),
            end=end,
            new_visit=is_past_the_log | steps.new_visit.take(end, mode="clip"),
            user_ids=steps.user_ids[users],
            profiles=steps.profiles[users],
        )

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
        lasts = last_of_each(steps.episode_start[rows])
        with_final_states = np.insert(rows, lasts + 1, rows[lasts])
        end = np.insert(rows, lasts + 1, rows[lasts] + 1)
        parts = self._states(steps, with_final_states, end).observe(layout)
        if self.chooses_movies or stored is None:
            return parts
        # The candidate layout describes the movie on offer, which is no part of a state.
        return parts | layout.parts_of_stored(stored)

    def final_states(self, user_ids: Iterable[object] | Id | None = None) -> Batch:
        """Return the states of these users, or of all users, after their last step."""
        if user_ids is None:
            return self._final_states_in(self.episodes.history_tables())
        if isinstance(user_ids, str | int | np.integer):
            user_ids = [user_ids]
        names = [str(user) for user in user_ids]
        wanted = id_keys(names)
        states = self._final_states_in(
            table.filter(to_arrow(np.isin(id_keys(table["user_id"]), wanted)))
            for table in self.episodes.history_tables()
        )
        rows, is_known = find_sorted(id_keys(states.user_ids), wanted)
        if not is_known.all():
            unknown = [names[row] for row in np.flatnonzero(~is_known)]
            raise StoreError(f"User {some(unknown, _MOST_NAMED)} has no episode {self.episodes.span}.")
        return states[rows]

    def _final_states_in(self, tables: Iterable[pa.Table]) -> Batch:
        """Return the state of each user of these tables after their last step."""
        batches = []
        for table in tables:
            if len(table):
                steps = self.steps(table)
                batches.append(self.after(steps, last_of_each(steps.user_start)))
        return Batch.concatenate(batches) if batches else self.of_histories([], [])

    def of_histories(
        self, actions: Sequence[ArrayLike], ratings: Sequence[ArrayLike], profiles: ArrayLike | None = None
    ) -> Batch:
        """Return the states of people whom the snapshot doesn't know. Their user ids are -1.

        Each person is starting a visit, after one earlier visit in which they took the given steps.

        Args:
            actions: Each person's actions, oldest first.
            ratings: Each person's ratings of those movies.
            profiles: A row of codes for each person. By default every field is unknown.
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
        return Batch(
            space=self,
            log=log,
            start=start,
            episode_start=start,
            stop=stop,
            end=stop,
            new_visit=np.ones(people, bool),
            user_ids=np.full(people, -1),
            profiles=np.broadcast_to(0 if profiles is None else profiles, (people, len(self.profile_names))),
        )
