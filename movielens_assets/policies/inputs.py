"""Turns states into a network's inputs: plain arrays, in the codes and on the scale that it learned."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
from gymnasium import spaces

from movielens_assets.common.arrays import Array, spans
from movielens_assets.encoders import Encoders, Feature
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.catalogue import Catalogue
from movielens_assets.observations.feedback import Unsettled
from movielens_assets.observations.layout import Layout
from movielens_assets.observations.number_scale import NumberScale
from movielens_assets.observations.spaces import Numbers
from movielens_assets.policies.movie_numbers import MovieNumbers
from movielens_assets.policies.translation import Translation

_ROW_FIELDS = ("obs", "new_visit", "start", "stop")


@dataclass(frozen=True, eq=False)
class Inputs:
    """Holds what a network reads. Row i knows the steps from `start[i]` up to `stop[i]`.

    Attributes:
        obs: Each row's preprocessed observation, in which the recent actions are still codes.
        new_visit: Whether a visit is starting in each row.
        start: The index of each row's first step.
        stop: The index after each row's last step.
        step_actions: Each step's action.
        settled_rewards: Each step's reward once all its feedback has arrived, which may be after a row's
            time. What the rows know is in `last_rewards` and `reward_sums`.
        step_times: Numbers that rise with time, and are equal for steps that were hidden from each other.
        step_visits: Numbers that rise with time, and are equal within a visit.
        unsettled: The steps whose reward a row knows only in part, with the reward that it knows.
    """

    obs: Array
    new_visit: Array
    start: Array
    stop: Array
    step_actions: Array
    settled_rewards: Array
    step_times: Array
    step_visits: Array
    unsettled: Unsettled = field(default_factory=Unsettled.none)

    def __len__(self) -> int:
        return len(self.obs)

    def __getitem__(self, rows: Array) -> Self:
        columns = {name: getattr(self, name)[rows] for name in _ROW_FIELDS}
        return replace(self, unsettled=self.unsettled.of_rows(rows), **columns)

    def last(self, column: Array, length: int) -> Array:
        """Return a column at each row's last steps, newest last, padded in front with zeros."""
        index = self.stop[:, None] + np.arange(-length, 0)
        after_a_zero = np.pad(column, (1, 0))
        values: Array = after_a_zero[np.where(index < self.start[:, None], 0, index + 1)]
        return values

    def last_rewards(self, length: int) -> Array:
        """Return the rewards of each row's last steps as the row knows them, in the form of `last`."""
        rewards = self.last(self.settled_rewards, length)
        self.unsettled.correct_recent(rewards, self.start, self.stop)
        return rewards

    def reward_sums(self) -> Array:
        """Return the sum of the rewards of all of each row's steps, as the row knows them."""
        return self.unsettled.sums(self.settled_rewards, self.start, self.stop)

    @classmethod
    def of_flat(cls, obs: Array, preprocessor: ObservationPreprocessor, reads_time: bool) -> Self:
        """Make inputs from preprocessed observations alone.

        The recent movies stand for the whole history, and count as one visit.
        """
        actions = obs[:, preprocessor.columns["recent_actions"]].astype(np.int64)
        rewards = obs[:, preprocessor.columns["recent_rewards"]]
        if scale := reward_scale_of(preprocessor):
            rewards = scale.inverse(rewards[:, ::2])  # the other columns are flags
        is_step = np.logical_or.accumulate(actions > 0, axis=1)
        lengths = is_step.sum(axis=1)
        stop = np.cumsum(lengths)
        return cls(
            obs=obs,
            new_visit=(lengths == 0) & reads_time,
            start=stop - lengths,
            stop=stop,
            step_actions=actions[is_step],
            settled_rewards=rewards[is_step],
            step_times=np.arange(lengths.sum()),
            step_visits=np.zeros(lengths.sum(), np.int64),
        )


@dataclass(frozen=True)
class StateReader:
    """Reads the states of any episodes as one network learned to read them.

    Attributes:
        layout: The observation that the network was trained on.
        encoders: The encoders that it was trained with.
        reads_time: Whether it is told which steps share a time or a visit. It isn't if it was trained with
            same-time ratings visible, as in the papers.
        longest_history: How many of a user's latest steps it reads, or None for all.
        stops_at_episodes: Whether its recent steps end at the start of an episode, as in format 1.
    """

    layout: Layout
    encoders: Encoders
    reads_time: bool
    longest_history: int | None = None
    stops_at_episodes: bool = False
    _translations: dict[tuple[str, ...], Translation] = field(default_factory=dict, repr=False)
    _movie_numbers: dict[Catalogue, MovieNumbers] = field(default_factory=dict, repr=False)

    @cached_property
    def preprocessor(self) -> ObservationPreprocessor:
        """Return the preprocessor, which leaves the recent actions as codes for the network to embed."""
        return ObservationPreprocessor(self.layout.observation_space)

    def translation(self, encoders: Encoders) -> Translation:
        """Return the translation from some episodes' codes to the network's."""
        versions = tuple(encoders.versions.values())
        if versions not in self._translations:
            self._translations[versions] = Translation.between(encoders, self.encoders)
        return self._translations[versions]

    def movie_numbers(self, catalogue: Catalogue) -> MovieNumbers:
        """Return the numbers of some episodes' movies on the network's scales. The layout must have any."""
        if catalogue not in self._movie_numbers:
            self._movie_numbers[catalogue] = MovieNumbers(self.layout, catalogue)
        return self._movie_numbers[catalogue]

    def read(self, batch: Batch) -> Inputs:
        """Turn states into inputs. A step that several rows know is read once."""
        translation = self.translation(batch.space.encoders)
        start = batch.start
        if self.longest_history is not None:
            start = np.maximum(start, batch.stop - self.longest_history)
        steps, _, stop = covered(start, batch.stop)
        tied = batch.log.tied[steps]

        scaler = self.encoders.rating_scaler
        rows, late_steps, ratings = batch.unsettled_ratings
        is_read = late_steps >= start[rows]
        positions = late_steps + (stop - batch.stop)[rows]
        return Inputs(
            obs=self.preprocessor.transform_batch(self._observe(batch, translation)),
            new_visit=batch.new_visit & self.reads_time,
            start=stop - (batch.stop - start),
            stop=stop,
            step_actions=translation.actions.take(batch.log.actions[steps]),
            settled_rewards=scaler.encode(batch.log.ratings[steps]),
            step_times=np.cumsum(~(tied & self.reads_time)),
            step_visits=np.cumsum(batch.log.new_visit[steps] & ~tied & self.reads_time),
            unsettled=Unsettled(rows[is_read], positions[is_read], scaler.encode(ratings[is_read])),
        )

    def _observe(self, batch: Batch, translation: Translation) -> dict[str, Array]:
        """Return the structured observations in the network's own layout, codes and scale of rewards."""
        if not self.stops_at_episodes:
            batch = replace(batch, episode_start=batch.start)
        length = self.layout.history_length
        is_step = np.arange(length, 0, -1) <= (batch.stop - batch.episode_start)[:, None]
        rewards = self.encoders.rating_scaler.encode(batch.recent_ratings(length))
        parts = {
            "recent_actions": translation.actions[batch.recent(batch.log.actions, length)],
            "recent_rewards": rewards * is_step,
        }
        for feature in self.layout.features:
            if feature in batch.space.features:
                parts[feature.name] = translation.part(feature, batch.part(feature, length))
            else:
                parts[feature.name] = _unknown_part(feature, len(batch))
        return parts


def reward_scale_of(preprocessor: ObservationPreprocessor) -> NumberScale | None:
    """Return how a preprocessor scales raw rewards, such as money, or None if it leaves rewards alone."""
    space = cast("spaces.Dict", preprocessor.input_space)["recent_rewards"]
    return space.scale if isinstance(space, Numbers) else None


def _unknown_part(feature: Feature, rows: int) -> Array:
    """Make the part of a feature that the episodes lack."""
    if feature.kind == "category":
        return np.zeros(rows, np.int64)
    return np.full((rows, len(feature.columns)), feature.unknown, np.float32)


def covered(start: Array, stop: Array) -> tuple[Array, Array, Array]:
    """Merge ranges of indices that may overlap.

    Returns:
        The indices that lie in any range, each once. A number for each of those, which is equal within a
        stretch of overlapping ranges. And the position among those indices at which each range ends.

    Example:
        >>> [part.tolist() for part in covered(np.array([7, 2, 2]), np.array([9, 3, 5]))]
        [[2, 3, 4, 7, 8], [1, 1, 1, 2, 2], [5, 1, 3]]
    """
    order = np.lexsort((stop, start))
    reached = np.maximum.accumulate(stop[order])
    reached_before = np.append(0, reached)[:-1]
    first_new = np.maximum(start[order], reached_before)
    new_counts = reached - first_new

    ends = np.empty(len(stop), np.int64)
    ends[order] = np.cumsum(new_counts) - (reached - stop[order])
    stretch_of_range = np.cumsum(start[order] >= reached_before)
    return spans(first_new, new_counts), np.repeat(stretch_of_range, new_counts), ends
