"""The per-step columns that every export is made of."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, list_lengths, list_values, to_numpy
from movielens_assets.exports.options import ExportError, ExportOptions
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.layout import Layout, stored_space
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import discounted_sums

_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Transitions:
    """A run of whole episodes, short enough that their flat observations take little memory."""

    episodes: pa.Table
    lengths: Array
    states: Any  # the T+1 observations of each episode, end to end
    preprocessor: ObservationPreprocessor

    def flat(self) -> tuple[Array, Array]:
        """The flat observation before each step, and after it."""
        states = self.preprocessor.transform_batch(self.states)
        rows = np.arange(self.lengths.sum()) + np.repeat(np.arange(len(self.lengths)), self.lengths)
        return states.take(rows, axis=0), states.take(rows + 1, axis=0)

    def columns(self) -> dict[str, Array]:
        """Everything but the observations, under RLlib's names."""
        table, lengths = self.episodes, self.lengths
        t = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        is_last = t == np.repeat(lengths - 1, lengths)
        terminated = np.repeat(to_numpy(table["terminated"]), lengths)
        columns = {
            "eps_id": np.repeat(to_numpy(table["episode_id"]), lengths),
            "t": t,
            "actions": list_values(table["actions"]).astype(np.int64),
            "rewards": list_values(table["rewards"]),
            "terminateds": is_last & terminated,
            "truncateds": is_last & ~terminated,
            "timestamps": list_values(table["timestamps"]),
            "nanoseconds": list_values(table["nanoseconds"]),
        }
        if "propensities" in table.column_names:
            chances = list_values(table["propensities"])
            columns |= {"action_prob": chances, "action_logp": np.log(chances)}
        return columns

    def returns_to_go(self, gamma: float) -> Array:
        episode = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return discounted_sums(list_values(self.episodes["rewards"]), episode, gamma)


class Observer:
    """Reads episodes with the exported observation: structured, or with no layout the stored rows."""

    def __init__(self, space: StateSpace, options: ExportOptions) -> None:
        self.space, self.episodes = space, space.episodes
        if self.episodes.is_holdout and self.episodes.steps == 0:
            raise ExportError(self.episodes.advice)
        self.layout = None if options.stored_obs else Layout.of(space.snapshot, zipcode=options.zipcode)
        self.preprocessor = (
            space.preprocessor_of(self.layout)
            if self.layout
            else ObservationPreprocessor(stored_space(space.snapshot))
        )

    def read(self, number: int) -> Iterator[Transitions]:
        needs_obs = self.layout is None or not self.space.chooses_movies
        table = self.episodes.read_part(number, stored_obs=needs_obs)
        is_whole = self.episodes.first_time == 0
        steps = self.layout and self.space.steps(table if is_whole else self.episodes.read_histories(number))
        lengths, width = list_lengths(table["actions"]), len(self.episodes.observation_names)
        edges = np.append(0, np.cumsum(lengths))
        values = edges[1:] * len(self.preprocessor.feature_names)
        cuts = np.flatnonzero(np.diff(values // _VALUES_AT_ONCE)) + 1
        for first, stop in pairwise([0, *cuts.tolist(), len(table)]):
            some = table.slice(first, stop - first)
            states: Any = list_values(some["obs"]).reshape(-1, width) if needs_obs else None
            if self.layout and steps:
                rows = steps.rows[edges[first] : edges[stop]]
                states = self.space.observe_episodes(self.layout, steps, rows, states)
            yield Transitions(some, lengths[first:stop], states, self.preprocessor)

    def read_all(self) -> Iterator[Transitions]:
        for number in range(self.episodes.part_count):
            yield from self.read(number)
