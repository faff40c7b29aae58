"""States: what is known before a step. Training, exports, evaluation, simulation and serving share them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, spans
from movielens_assets.observations.fits import SnapshotFits
from movielens_assets.observations.history import History

if TYPE_CHECKING:
    from movielens_assets.observations.layout import Layout

_POSITIONS = ("start", "episode_start", "stop", "end")
_PER_ROW = (*_POSITIONS, "new_visit", "user_ids", "profiles")


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """The states that a policy is asked about, one in each row.

    Row i knows its user's profile, whether a visit is starting, and the steps `log[start[i]:stop[i]]`.
    Rows share the log, so a batch costs little until one of its views is read.
    """

    space: SnapshotFits
    log: History
    start: Array
    episode_start: Array
    stop: Array
    end: Array  # the steps from `stop` to here have the row's own time, and stay hidden until it has passed
    new_visit: Array
    user_ids: Array
    profiles: Array  # the user's codes, in the order of the user encoder's vocabularies

    def __len__(self) -> int:
        return len(self.stop)

    def __repr__(self) -> str:
        return f"<{len(self):,} states, {self.action_count:,} actions>"

    def __getitem__(self, rows: Array | slice | list[int] | int) -> Self:
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, **{name: getattr(self, name)[rows] for name in _PER_ROW})

    @property
    def action_count(self) -> int:
        return self.space.action_count

    # What a policy reads

    @cached_property
    def observations(self) -> dict[str, Array]:
        """The structured observations."""
        return self.observe(self.space.layout)

    @cached_property
    def flat(self) -> Array:
        """The observations as the exports flatten them."""
        return self.space.preprocessor.transform_batch(self.observations)

    @cached_property
    def histories(self) -> list[Array]:
        """Each row's earlier actions, in all of the user's episodes, oldest first."""
        return self._each_rows(self.log.actions)

    @cached_property
    def history_rewards(self) -> list[Array]:
        return self._each_rows(self.log.rewards)

    @cached_property
    def allowed(self) -> Array:
        """For each row and action, whether it may be recommended."""
        mask = np.ones((len(self), self.action_count), bool)
        self.rule_out(mask, False)
        return mask

    def recent(self, column: Array, length: int, *, whole: bool = False) -> Array:
        """A column of the log at each row's last `length` steps, newest last, padded in front with zeros.

        They end at the start of the row's episode or, with `whole`, of the user's history.
        """
        index = self.stop[:, None] + np.arange(-length, 0)
        if len(column) == 0:
            return np.zeros(index.shape, column.dtype)
        values: Array = column.take(index, mode="clip")
        values[index < (self.start if whole else self.episode_start)[:, None]] = 0
        return values

    def observe(self, layout: "Layout") -> dict[str, Array]:
        length, names = layout.history_length, self.space.profile_names
        parts = {name: self.profiles[:, names.index(name)].astype(np.int64) for name in layout.code_counts}
        if layout.genre_columns:
            depth = np.clip(self.stop - self.episode_start, 1, length)
            counts = np.zeros((len(self), self.space.genres.shape[1]), np.uint16)
            for movies in self.recent(self.log.movies, length).T:
                counts += self.space.genres.take(movies, axis=0)
            parts["genres"] = counts / depth[:, None].astype(np.float32)
        parts["recent_actions"] = self.recent(self.log.actions, length)
        parts["recent_rewards"] = self.recent(self.log.rewards, length)
        return parts

    def _each_rows(self, column: Array) -> list[Array]:
        shared = column.view()
        shared.flags.writeable = False
        return [shared[start:stop] for start, stop in zip(self.start, self.stop, strict=True)]

    # The mask: an action is allowed if the snapshot offers it and, unless repeats are, the row hasn't seen it

    def rule_out(self, scores: Array, value: float = -np.inf) -> None:
        """Overwrite the score of every action that isn't allowed."""
        for index in self.ruled_out():
            scores[index] = value

    def ruled_out(self) -> list[Any]:
        """Indices of an array of scores that, between them, name every action that isn't allowed."""
        if not self.space.repeats and (self.stop - self.start).sum() > len(self) * self.action_count:
            return [~self.allows(np.arange(self.action_count)[None])]  # histories longer than the catalogue
        return [(slice(None), self.space.withheld), self.ruled_out_cells()]

    def ruled_out_cells(self) -> tuple[Array, Array]:
        """The row and the action of each seen movie that isn't allowed again."""
        lengths = (self.stop - self.start) * (not self.space.repeats)
        return np.repeat(np.arange(len(self)), lengths), self.log.actions[spans(self.start, lengths)]

    def allows(self, actions: Array, rows: Array | slice = slice(None)) -> Array:
        """`allowed` at a few actions for each row, at a cost that the catalogue's size doesn't raise."""
        offered = self.space.offered[actions]
        if self.space.repeats:
            return np.broadcast_to(offered, (len(self.stop[rows]), actions.shape[1]))
        user_of_row, column_of_action, remaining = self._first_sightings
        ahead = remaining[user_of_row[rows, None], column_of_action[actions]]
        is_allowed: Array = offered & (ahead <= len(self.log) - self.stop[rows, None])
        return is_allowed

    @cached_property
    def _first_sightings(self) -> tuple[Array, Array, Array]:
        """For each user and each action in the batch, the length of the log from its first step on, or 0."""
        starts, user_of_row = np.unique(self.start, return_inverse=True)
        longest = np.zeros(len(starts), np.int64)
        np.maximum.at(longest, user_of_row, self.stop - self.start)
        steps = spans(starts, longest)
        actions = self.log.actions[steps]
        is_present = np.zeros(self.action_count, bool)
        is_present[actions] = True
        column_of_action = np.cumsum(is_present) * is_present
        remaining = np.zeros((len(starts), is_present.sum() + 1), np.int32)
        cells = np.repeat(np.arange(len(starts)) * remaining.shape[1], longest) + column_of_action[actions]
        np.maximum.at(remaining.ravel(), cells, (len(self.log) - steps).astype(np.int32))
        return user_of_row, column_of_action, remaining

    # Going on

    def then(
        self, actions: ArrayLike, ratings: ArrayLike, *, taken: ArrayLike = True, same_time: ArrayLike = False
    ) -> Self:
        """The states after each row's user rates a movie, and stays in the visit.

        A row that isn't `taken` stays as it is. With `same_time`, the next step has this step's time.
        """
        is_taken, goes_on = (
            np.broadcast_to(np.asarray(flags, bool), len(self)) for flags in (taken, same_time)
        )
        added = self.space.history(actions, ratings, self.new_visit, self.end > self.stop)
        lengths = self.end - self.start + is_taken
        end = np.cumsum(lengths)
        order = spans(self.start, lengths)
        order[end[is_taken] - 1] = len(self.log) + np.flatnonzero(is_taken)
        shift = end - lengths - self.start
        reveals = is_taken & ~(goes_on & self.space.hides_same_time)
        return replace(
            self,
            log=History.joined([self.log, added]).take(order),
            start=self.start + shift,
            episode_start=self.episode_start + shift,
            stop=np.where(reveals, end, self.stop + shift),
            end=end,
            new_visit=self.new_visit & (goes_on | ~is_taken),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """One batch of all the rows. Each row gets its own copy of its steps."""
        logs = [batch.log.take(spans(batch.start, batch.end - batch.start)) for batch in batches]
        rows = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in _PER_ROW}
        shift = np.cumsum(rows["end"] - rows["start"]) - rows["end"]
        moved = {name: rows[name] + shift for name in _POSITIONS}
        return cls(batches[0].space, History.joined(logs), **(rows | moved))
