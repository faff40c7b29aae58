"""From steps to states."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, list_lengths, list_values, one_array, to_arrow, to_numpy
from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.common.ids import Id, id_keys
from movielens_assets.common.sorting import find_sorted, group_starts
from movielens_assets.episodes.times import VISIT_GAP_SECONDS, first_of_time, pauses
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.fits import SnapshotFits, number_users
from movielens_assets.observations.steps import Steps, last_of_each

if TYPE_CHECKING:
    from movielens_assets.observations.layout import Layout


class StateSpace(SnapshotFits):
    """Makes the states of a snapshot's episodes, of its holdout, and of people whom it doesn't know."""

    def histories(self) -> Iterator[Steps]:
        """Every user's whole history, a file at a time."""
        return map(self.steps, self.episodes.history_tables())

    def steps(self, table: pa.Table) -> Steps:
        """From rows of episodes that hold their users' whole histories. The `obs` column isn't needed."""
        lengths, ids = list_lengths(table["actions"]), to_numpy(table["user_id"])
        starts, firsts = np.cumsum(lengths) - lengths, group_starts(ids)
        user = np.repeat(number_users(ids), lengths)
        seconds, timestamps = pauses(table, starts[firsts]), list_values(table["timestamps"])
        return Steps(
            actions=list_values(table["actions"]),
            rewards=list_values(table["rewards"]),
            ratings=list_values(table["ratings"]),
            movies=_rows_among(self._movie_keys, pc.list_flatten(table["movie_ids"])),
            new_visit=(seconds > VISIT_GAP_SECONDS)[first_of_time(seconds == 0)],
            tied=(seconds == 0) & self.hides_same_time,
            timestamps=timestamps,
            propensities=list_values(table["propensities"]) if self.episodes.has_propensities else None,
            user=user,
            user_start=starts[firsts][user],
            episode_start=np.repeat(starts, lengths),
            user_ids=ids[firsts],
            profiles=self._profiles[_rows_among(self._user_keys, table["user_id"])[firsts]],
            rows=np.flatnonzero(timestamps >= self.episodes.first_time),
        )

    def before(self, steps: Steps, rows: Array) -> Batch:
        """The state in which each of these steps was taken."""
        return self._states(steps, rows, rows)

    def after(self, steps: Steps, rows: Array) -> Batch:
        """The state before the user's next step. After the last, all is known and a visit is starting."""
        return self._states(steps, rows, rows + 1)

    def _states(self, steps: Steps, rows: Array, end: Array) -> Batch:
        is_past, users = end == len(steps), steps.user[rows]
        return Batch(
            space=self,
            log=steps,
            start=steps.user_start[rows],
            episode_start=steps.episode_start[rows],
            stop=np.where(is_past, end, steps.known.take(end, mode="clip")),
            end=end,
            new_visit=is_past | steps.new_visit.take(end, mode="clip"),
            user_ids=steps.user_ids[users],
            profiles=steps.profiles[users],
        )

    def observe_episodes(
        self, layout: "Layout", steps: Steps, rows: Array, stored: Array | None
    ) -> dict[str, Array]:
        """The T+1 observations of each episode that `rows` make up, whose `obs` rows are `stored`."""
        lasts = last_of_each(steps.episode_start[rows])
        own, end = (np.insert(rows, lasts + 1, rows[lasts] + after) for after in (0, 1))
        parts = self._states(steps, own, end).observe(layout)
        # The candidate layout describes the movie on offer, which is no part of a state.
        return parts if self.chooses_movies or stored is None else parts | layout.parts_of_stored(stored)

    def final_states(self, user_ids: Iterable[object] | Id | None = None) -> Batch:
        """Where these users, or all, stand after their last step."""
        if isinstance(user_ids, str | int | np.integer):
            user_ids = [user_ids]
        names = None if user_ids is None else [str(user) for user in user_ids]
        wanted, batches = id_keys(names or []), []
        for table in self.episodes.history_tables():
            is_chosen = np.isin(id_keys(table["user_id"]), wanted) | (names is None)
            if is_chosen.any():
                steps = self.steps(table.filter(to_arrow(is_chosen)))
                batches.append(self.after(steps, last_of_each(steps.user_start)))
        states = Batch.concatenate(batches or [self.of_histories([], [])])
        if names is None:
            return states
        rows, is_known = find_sorted(id_keys(states.user_ids), wanted)
        if unknown := [names[row] for row in np.flatnonzero(~is_known)]:
            shown = ", ".join(unknown[:5]) + (f" and {len(unknown) - 5:,} more" if len(unknown) > 5 else "")
            raise StoreError(f"User {shown} has no episode {self.episodes.span}.")
        return states[rows]

    def of_histories(
        self, actions: Sequence[ArrayLike], ratings: Sequence[ArrayLike], profiles: ArrayLike | None = None
    ) -> Batch:
        """The states of people whom the snapshot doesn't know, each back after one visit with these steps.

        Their ids are -1, and without `profiles` all their codes are 0, for unknown.
        """
        lengths = np.array([np.size(each) for each in actions], np.int64)
        if lengths.tolist() != [np.size(each) for each in ratings]:
            raise MovieLensError("Each history needs a rating for each of its actions.")
        stop, rows = np.cumsum(lengths), len(lengths)
        start, tied = stop - lengths, np.zeros(lengths.sum(), bool)
        began = np.isin(np.arange(len(tied)), start)
        log = self.history(np.concatenate([[], *actions]), np.concatenate([[], *ratings]), began, tied)
        codes = np.broadcast_to(0 if profiles is None else profiles, (rows, len(self.profile_names)))
        return Batch(self, log, start, start, stop, stop, np.ones(rows, bool), np.full(rows, -1), codes)


def _rows_among(keys: Array, ids: pa.ChunkedArray) -> Array:
    """Each id's position among the sorted keys, counted from 1, or 0."""
    coded = one_array(ids).dictionary_encode()
    rows, is_listed = find_sorted(keys, id_keys(coded.dictionary))
    found: Array = ((rows + 1) * is_listed).astype(np.int32).take(to_numpy(coded.indices))
    return found
