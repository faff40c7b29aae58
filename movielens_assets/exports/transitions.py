"""The per-step columns that every export is made of."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
from gymnasium import Space

from movielens_assets.arrays import Array, list_lengths, list_values, to_numpy
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.exports.options import ExportOptions
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.layout import Layout, stored_space
from movielens_assets.observations.steps import Steps

_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Observer:
    """The exported observation: structured, or with no layout the stored rows."""

    layout: Layout | None
    preprocessor: ObservationPreprocessor

    @classmethod
    def of(cls, episodes: StoredEpisodes, options: ExportOptions) -> Self:
        if options.stored_obs:
            return cls(None, ObservationPreprocessor(stored_space(episodes)))
        layout = Layout.of(episodes, zipcode=options.zipcode)
        return cls(layout, ObservationPreprocessor(layout.observation_space))

    @property
    def space(self) -> Space[Any]:
        return self.preprocessor.input_space

    def structured(self, steps: Steps, rows: Array, *, after: bool = False) -> Any:
        if self.layout is None:
            return steps.states[steps.state_row[rows] + after]
        return self.layout.observe(steps, rows, after=after)

    def flat(self, steps: Steps, *, after: bool = False) -> Array:
        return self.preprocessor.transform_batch(self.structured(steps, steps.rows, after=after))

    def slices(self, table: pa.Table) -> Iterator[pa.Table]:
        """Runs of whole episodes, short enough that their flat observations take little memory."""
        values = np.cumsum(list_lengths(table["actions"])) * len(self.preprocessor.feature_names)
        cuts = np.flatnonzero(np.diff(values // _VALUES_AT_ONCE)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(table)]):
            yield table.slice(start, stop - start)


def step_columns(table: pa.Table, steps: Steps) -> dict[str, Array]:
    """Everything but the observations, under RLlib's names."""
    lengths = list_lengths(table["actions"])
    t = np.arange(len(steps)) - steps.episode_start
    is_last = t == np.repeat(lengths - 1, lengths)
    terminated = np.repeat(to_numpy(table["terminated"]), lengths)
    return {
        "eps_id": np.repeat(to_numpy(table["episode_id"]), lengths),
        "t": t,
        "actions": steps.actions.astype(np.int64),
        "rewards": steps.rewards,
        "terminateds": is_last & terminated,
        "truncateds": is_last & ~terminated,
        "timestamps": list_values(table["timestamps"]),
    }
