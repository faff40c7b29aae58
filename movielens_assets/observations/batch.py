"""Defines `Batch`, the states that training, exports, evaluation, simulation and serving all share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, spans
from movielens_assets.encoders import Feature
from movielens_assets.observations.feedback import Unsettled
from movielens_assets.observations.fits import SnapshotFits
from movielens_assets.observations.history import History
from movielens_assets.observations.seen import SeenActions

if TYPE_CHECKING:
    from movielens_assets.observations.layout import Layout

_LOG_INDICES = ("start", "episode_start", "stop", "end")
_ROW_FIELDS = (*_LOG_INDICES, "time", "new_visit", "user_ids", "profiles", "context")


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Holds the states that a policy is asked about, one in each row.

    A state is what is known before a step. Row i knows its user's profile, its context, whether a visit is
    starting, and the steps `log[start[i]:stop[i]]` with their feedback from before `time[i]`. Rows share the
    log, so a batch costs little until it is read. The log itself also holds what the rows must not know.

    Attributes:
        space: The snapshot's encoders and actions.
        log: The steps that the rows point into.
        start: The index of the first step of each row's user.
        episode_start: The index of the first step of each row's episode.
        stop: The index after the last step that each row knows.
        end: The index after the last step that has been taken. The steps from `stop` up to here have the
            row's own time or slate, and stay hidden until that has passed.
        time: Each row's time in nanoseconds. A state that is asked for a recommendation has `NOW`.
        new_visit: Whether a visit is starting.
        user_ids: Each row's user.
        profiles: The codes and the numbers of each row's user, in the order of `space.profile_names`.
        context: The codes and the numbers of each row's context, in the order of `space.context_names`.

    Example:
        ```python
        batch = episodes.states([1, 2])
        scores = batch.flat @ weights
        batch.rule_out(scores)
        ```
    """

    space: SnapshotFits
    log: History
    start: Array
    episode_start: Array
    stop: Array
    end: Array
    time: Array
    new_visit: Array
    user_ids: Array
    profiles: Array
    context: Array

    def __len__(self) -> int:
        return len(self.stop)

    def __repr__(self) -> str:
        return f"<{len(self):,} states, {self.action_count:,} actions>"

    def __getitem__(self, rows: Array | slice | list[int] | int) -> Self:
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return replace(self, **{name: getattr(self, name)[rows] for name in _ROW_FIELDS})

    @property
    def action_count(self) -> int:
        """Return the number of actions, including action 0."""
        return self.space.action_count

    # What a policy reads

    @cached_property
    def observations(self) -> dict[str, Array]:
        """Return the structured observations, as an array for each part."""
        return self.observe(self.space.layout)

    @cached_property
    def flat(self) -> Array:
        """Return the observations as the exports flatten them."""
        return self.space.preprocessor.transform_batch(self.observations)

    @cached_property
    def histories(self) -> list[Array]:
        """Return each row's earlier actions, from all of the user's episodes, oldest first."""
        return self._known_part_of(self.log.actions)

    @cached_property
    def history_rewards(self) -> list[Array]:
        """Return the rewards of the steps in `histories`, with the feedback that had arrived by then."""
        histories = self._known_part_of(self.log.rewards)
        rows = np.unique(self.unsettled_ratings.rows)
        if len(rows):
            copies = Batch.concatenate([self[rows]])
            for row, rewards in zip(rows, copies.history_rewards, strict=True):
                histories[row] = rewards
        return histories

    def reward_sums(self) -> Array:
        """Return the sum of each row's `history_rewards`."""
        return self._unsettled_rewards.sums(self.log.rewards, self.start, self.stop)

    def recent(self, column: Array, length: int, *, whole: bool = False) -> Array:
        """Return a column of the log at each row's last steps, newest last, padded in front with zeros.

        Args:
            column: A value for each step of the log, such as `batch.log.actions`. For ratings and rewards,
                use `recent_ratings` and `recent_rewards`, which leave out feedback that was still to come.
            length: How many steps each row gets.
            whole: Whether to go back past the start of the row's episode, into the user's earlier ones.
        """
        index = self.stop[:, None] + np.arange(-length, 0)
        if len(column) == 0:
            return np.zeros(index.shape, column.dtype)
        first = self.start if whole else self.episode_start
        values: Array = column.take(index, mode="clip")
        values[index < first[:, None]] = 0
        return values

    def recent_ratings(self, length: int) -> Array:
        """Return the ratings of the last steps of each row's episode, as the row knows them."""
        ratings = self.recent(self.log.ratings, length)
        self.unsettled_ratings.correct_recent(ratings, self.episode_start, self.stop)
        return ratings

    def recent_rewards(self, length: int) -> Array:
        """Return the rewards of the last steps of each row's episode, as the row knows them."""
        rewards = self.recent(self.log.rewards, length)
        self._unsettled_rewards.correct_recent(rewards, self.episode_start, self.stop)
        return rewards

    @cached_property
    def unsettled_ratings(self) -> Unsettled:
        """List the steps whose rating a row knows only in part, with the rating that it knows."""
        if self.log.feedback is None:
            return Unsettled.none()
        return self.log.feedback.unsettled(self.start, self.stop, self.time)

    @property
    def _unsettled_rewards(self) -> Unsettled:
        ratings = self.unsettled_ratings
        return ratings._replace(values=self.space.encoders.rating_scaler.encode(ratings.values))

    def observe(self, layout: "Layout") -> dict[str, Array]:
        """Return the structured observations in the given layout."""
        parts = {feature.name: self.part(feature, layout.history_length) for feature in layout.features}
        parts["recent_actions"] = self.recent(self.log.actions, layout.history_length)
        parts["recent_rewards"] = self.recent_rewards(layout.history_length)
        return parts

    def part(self, feature: Feature, length: int) -> Array:
        """Return a feature's part of the structured observations.

        Args:
            feature: One of `space.features`.
            length: For a feature of the movies, over how many of the episode's last steps it is averaged.
        """
        if feature.table == "movies":
            return self._label_shares(length) if feature.kind == "labels" else self._means(feature, length)
        if feature.table == "users":
            values = self.profiles[:, self.space.profile_names.index(feature.name)]
        else:
            values = self.context[:, self.space.context_names.index(feature.name)]
        return values.astype(np.int64) if feature.kind == "category" else values[:, None].astype(np.float32)

    def _label_shares(self, length: int) -> Array:
        """Return the share of each row's recent movies that have each label."""
        labels = self.space.catalogue.table.labels
        counts = np.zeros((len(self), labels.shape[1]), np.uint16)
        for movies in self.recent(self.log.movies, length).T:
            counts += labels.take(movies, axis=0)
        movie_counts = np.clip(self.stop - self.episode_start, 1, length)
        shares: Array = counts / movie_counts[:, None].astype(np.float32)
        return shares

    def _means(self, feature: Feature, length: int) -> Array:
        """Average a number over those of each row's recent movies that have it. With none, that is NaN."""
        numbers = self.space.catalogue.table.values(feature.name)[self.recent(self.log.movies, length)]
        sums = np.nansum(numbers, axis=1, dtype=np.float64, keepdims=True)
        counts = np.count_nonzero(~np.isnan(numbers), axis=1, keepdims=True)
        means: Array = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
        return means.astype(np.float32)

    def _known_part_of(self, column: Array) -> list[Array]:
        """Cut a read-only view of a column of the log for each row."""
        shared = column.view()
        shared.flags.writeable = False
        return [shared[start:stop] for start, stop in zip(self.start, self.stop, strict=True)]

    # The mask

    @cached_property
    def seen(self) -> SeenActions:
        """Return the object that tells which actions are in each row's history."""
        return SeenActions(self.log, self.start, self.stop, self.action_count)

    @cached_property
    def allowed(self) -> Array:
        """Tell, for each row and action, whether it may be recommended.

        An action is allowed if the snapshot offers it, it is available at the row's time, and the row hasn't
        seen it or repeats are allowed.
        """
        mask = np.ones((len(self), self.action_count), bool)
        self.rule_out(mask, False)
        return mask

    def allows(self, actions: Array, rows: Array | slice = slice(None)) -> Array:
        """Return `allowed` at a few actions, at a cost that the size of the catalogue doesn't raise.

        Args:
            actions: A row of actions for each of `rows`, or one row for them all.
            rows: The rows to ask about.
        """
        is_offered = self.space.offered[actions]
        if self.space.catalogue.has_unavailable:
            is_offered = is_offered & self.space.catalogue.is_available(actions, self.time[rows, None])
        if self.space.repeats:
            return np.broadcast_to(is_offered, (len(self.stop[rows]), actions.shape[1]))
        is_allowed: Array = is_offered & ~self.seen.at(actions, rows)
        return is_allowed

    def rule_out(self, scores: Array, value: float = -np.inf) -> None:
        """Overwrite the score of every action that isn't allowed."""
        for index in self.ruled_out():
            scores[index] = value

    def ruled_out(self) -> list[Any]:
        """Return indices of an array of scores that, between them, pick every action that isn't allowed."""
        indices: list[Any] = [(slice(None), self.space.withheld)]
        if not self.space.repeats:
            indices.append(self.seen.index())
        if self.space.catalogue.has_unavailable:
            indices.append(self.space.catalogue.unavailable_index(self.time))
        return indices

    def ruled_out_cells(self) -> tuple[Array, Array]:
        """Return the row and the action of each seen movie that isn't allowed again.

        This lists every row's whole history. Where those may be long, use `seen.among`.
        """
        if self.space.repeats:
            return np.zeros(0, np.int64), self.log.actions[:0]
        return self.seen.cells()

    # Making other batches

    def with_context(self, context: Mapping[str, object]) -> Self:
        """Return the same states in one other context, such as `{"device": "phone"}`.

        A feature that is left out, and a label that the snapshot doesn't have, count as unknown.
        """
        encoded = self.space.encode_values("events", context)
        return replace(self, context=np.broadcast_to(encoded, self.context.shape))

    def without_context(self, hidden: Array) -> Self:
        """Return the same states with an unknown context, wherever `hidden` is true for a row and feature."""
        return replace(self, context=np.where(hidden, self.space.encode_values("events", {}), self.context))

    def then(
        self, actions: ArrayLike, ratings: ArrayLike, *, taken: ArrayLike = True, same_time: ArrayLike = False
    ) -> Self:
        """Return the states after each row's user rates a movie, and stays in the visit.

        The profile, the context and the movies' features stay as they are, and no earlier feedback arrives.

        Args:
            actions: Each row's movie.
            ratings: Each row's rating of it.
            taken: Whether each row takes its step. A row that doesn't stays as it is.
            same_time: Whether each row's next step will have the same time as this one.
        """
        is_taken = np.broadcast_to(np.asarray(taken, bool), len(self))
        time_stays = np.broadcast_to(np.asarray(same_time, bool), len(self))
        added = self.space.history(actions, ratings, self.new_visit, self.end > self.stop, self.time)

        # The new log holds each row's steps, followed by its added one.
        earlier = self if self.log.feedback is None else self.concatenate([self])
        lengths = self.end - self.start + is_taken
        end = np.cumsum(lengths)
        order = spans(earlier.start, lengths)
        order[end[is_taken] - 1] = len(earlier.log) + np.flatnonzero(is_taken)
        shift = end - lengths - self.start

        stays_hidden = time_stays & self.space.hides_same_time
        return replace(
            self,
            log=History.joined([earlier.log, added]).take(order),
            start=self.start + shift,
            episode_start=self.episode_start + shift,
            stop=np.where(is_taken & ~stays_hidden, end, self.stop + shift),
            end=end,
            new_visit=self.new_visit & (time_stays | ~is_taken),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Make one batch of all the rows. Each row gets its own copy of its steps, as it knows them."""
        logs = [batch._copied_steps() for batch in batches]
        rows = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in _ROW_FIELDS}
        shift = np.cumsum(rows["end"] - rows["start"]) - rows["end"]
        for name in _LOG_INDICES:
            rows[name] = rows[name] + shift
        return cls(batches[0].space, History.joined(logs), **rows)

    def _copied_steps(self) -> History:
        """Copy each row's steps, the hidden ones too, without the feedback that was still to come."""
        lengths = self.end - self.start
        log = self.log.take(spans(self.start, lengths))
        if self.log.feedback is not None:
            rows, steps, ratings = self.log.feedback.unsettled(self.start, self.end, self.time)
            copies = steps + (np.cumsum(lengths) - self.end)[rows]
            log.ratings[copies] = ratings
            log.rewards[copies] = self.space.encoders.rating_scaler.encode(ratings)
        return log
