"""What a network reads of a batch of states: plain arrays, in the codes and on the scale that it learned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array, spans
from movielens_assets.encoders.scaler import RatingScaler
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.batch import Batch
from movielens_assets.observations.layout import Layout


@dataclass(frozen=True, eq=False)
class Inputs:
    """Row i has the observation `obs[i]`, and knows the steps from `start[i]` up to `stop[i]`."""

    obs: Array
    new_visit: Array
    start: Array
    stop: Array
    step_actions: Array
    step_rewards: Array
    step_times: Array  # numbers that rise with time, and are equal for steps that were hidden from each other
    step_visits: Array  # likewise, equal within a visit

    def __len__(self) -> int:
        return len(self.obs)

    def __getitem__(self, rows: Array) -> Self:
        return replace(
            self, **{name: getattr(self, name)[rows] for name in ("obs", "new_visit", "start", "stop")}
        )

    def last(self, column: Array, length: int) -> Array:
        """A column at each row's last steps, newest last, padded in front with zeros."""
        index = self.stop[:, None] + np.arange(-length, 0)
        values: Array = np.pad(column, (1, 0))[np.where(index < self.start[:, None], 0, index + 1)]
        return values

    @classmethod
    def of_flat(cls, obs: Array, preprocessor: ObservationPreprocessor, reads_time: bool) -> Self:
        """From preprocessed observations alone: the recent movies stand for the history, all of one visit."""
        actions = obs[:, preprocessor.columns["recent_actions"]].astype(np.int64)
        is_step = np.logical_or.accumulate(actions > 0, axis=1)
        lengths = is_step.sum(axis=1)
        stop = np.cumsum(lengths)
        rewards, times = obs[:, preprocessor.columns["recent_rewards"]][is_step], np.arange(lengths.sum())
        return cls(
            obs,
            (lengths == 0) & reads_time,
            stop - lengths,
            stop,
            actions[is_step],
            rewards,
            times,
            0 * times,
        )


@dataclass(frozen=True)
class StateReader:
    """Turns states into a network's inputs. A code that was appended after the training counts as unknown."""

    layout: Layout
    scaler: RatingScaler
    # With same-time ratings visible, as in the papers, a network is told nothing of time.
    reads_time: bool
    # Format 1's networks learned from recent steps that end at the start of an episode.
    stops_at_episodes: bool = False

    @cached_property
    def preprocessor(self) -> ObservationPreprocessor:
        """It leaves the recent actions as codes, which the networks embed."""
        return ObservationPreprocessor(self.layout.observation_space)

    def read(self, batch: Batch) -> Inputs:
        log, layout = batch.log, self.layout
        steps, _, stop = covered(batch.start, batch.stop)
        actions = log.actions[steps]
        return Inputs(
            obs=self.preprocessor.transform_batch(self._observe(batch)),
            new_visit=batch.new_visit & self.reads_time,
            start=stop - (batch.stop - batch.start),
            stop=stop,
            step_actions=np.where(actions < layout.action_count, actions, 0).astype(np.int64),
            step_rewards=self.scaler.encode(log.ratings[steps]),
            step_times=np.cumsum(~(log.tied[steps] & self.reads_time)),
            step_visits=np.cumsum(log.new_visit[steps] & ~log.tied[steps] & self.reads_time),
        )

    def _observe(self, batch: Batch) -> dict[str, Array]:
        layout, length = self.layout, self.layout.history_length
        if not self.stops_at_episodes:
            batch = replace(batch, episode_start=batch.start)
        parts = batch.observe(layout)
        is_step = np.arange(length, 0, -1) <= (batch.stop - batch.episode_start)[:, None]
        parts["recent_rewards"] = self.scaler.encode(batch.recent(batch.log.ratings, length)) * is_step
        for name, count in (layout.code_counts | {"recent_actions": layout.action_count}).items():
            parts[name] = np.where(parts[name] < count, parts[name], 0)
        if "genres" in parts:
            parts["genres"] = parts["genres"][:, : len(layout.genre_columns)]
        return parts


def covered(start: Array, stop: Array) -> tuple[Array, Array, Array]:
    """The indices in any of the ranges, each once; the stretch of overlapping ranges that each lies in; and
    where each range ends among them.

    >>> [part.tolist() for part in covered(np.array([7, 2, 2]), np.array([9, 3, 5]))]
    [[2, 3, 4, 7, 8], [1, 1, 1, 2, 2], [5, 1, 3]]
    """
    order = np.lexsort((stop, start))
    reached = np.maximum.accumulate(stop[order])
    before = np.append(0, reached)[:-1]
    first_new = np.maximum(start[order], before)
    lengths = reached - first_new
    ends = np.empty(len(stop), np.int64)
    ends[order] = np.cumsum(lengths) - (reached - stop[order])
    return spans(first_new, lengths), np.repeat(np.cumsum(start[order] >= before), lengths), ends
