"""Makes the per-step columns that every export consists of."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, list_lengths, list_values, to_numpy
from movielens_assets.exports.options import ObservationOptions
from movielens_assets.exports.records import ExportError
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.layout import Layout, stored_space
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, discounted_sums

_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Transitions:
    """This is a chunk of whole episodes, few enough that their flat observations take little memory.

    Attributes:
        episodes: A row for each episode.
        lengths: Each episode's number of steps, T.
        states: Each episode's T + 1 observations, end to end.
        preprocessor: What flattens those observations.
        masks: For each of those states and each action, whether it is allowed, if the options ask for that.
    """

    episodes: pa.Table
    lengths: Array
    states: Any
    preprocessor: ObservationPreprocessor
    masks: Array | None

    def flat_states(self) -> Array:
        """Return `states` as a matrix."""
        flat: Array = self.preprocessor.transform_batch(self.states)
        return flat

    def matrices(self) -> dict[str, Array]:
        """Return the columns that have a row of values for each step, under RLlib's names."""
        obs, new_obs = self._before_and_after(self.flat_states())
        if self.masks is None:
            return {"obs": obs, "new_obs": new_obs}
        mask, new_mask = self._before_and_after(self.masks)
        return {"obs": obs, "new_obs": new_obs, "action_mask": mask, "new_action_mask": new_mask}

    def _before_and_after(self, states: Array) -> tuple[Array, Array]:
        rows = np.arange(self.lengths.sum()) + self._episode_of_step()
        return states.take(rows, axis=0), states.take(rows + 1, axis=0)

    def columns(self) -> dict[str, Array]:
        """Return everything but the observations, under RLlib's names."""
        table = self.episodes
        lengths = self.lengths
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
            propensities = list_values(table["propensities"])
            columns |= {"action_prob": propensities, "action_logp": np.log(propensities)}
        return columns

    def returns_to_go(self, gamma: float) -> Array:
        """Return the discounted sum of each step's reward and its episode's later ones."""
        return discounted_sums(list_values(self.episodes["rewards"]), self._episode_of_step(), gamma)

    def _episode_of_step(self) -> Array:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)


class TransitionReader:
    """This reads episodes as `Transitions`, with the observation that the options choose.

    Attributes:
        layout: The layout of the structured observation, or None for the stored `obs` rows.
        preprocessor: What flattens the observation.
    """

    def __init__(self, space: StateSpace, options: ObservationOptions) -> None:
        self.space = space
        self.episodes = space.episodes
        if self.episodes.is_holdout and self.episodes.steps == 0:
            raise ExportError(self.episodes.advice)
        if options.action_mask and not space.chooses_movies:
            raise ExportError("With observation=candidate no action is a movie, so there is no action mask.")
        self._has_masks = options.action_mask
        if options.stored_obs:
            self.layout = None
            self.preprocessor = ObservationPreprocessor(stored_space(space.snapshot))
        else:
            self.layout = Layout.of(space.snapshot, zipcode=options.zipcode)
            self.preprocessor = space.preprocessor_of(self.layout)

    def read_all(self) -> Iterator[Transitions]:
        """Yield all the episodes, in order."""
        for number in range(self.episodes.part_count):
            yield from self.read_part(number)

    def read_part(self, number: int) -> Iterator[Transitions]:
        """Yield the episodes of one part. A part of a holdout may have none."""
        needs_stored_obs = self.layout is None or not self.space.chooses_movies
        table = self.episodes.read_part(number, stored_obs=needs_stored_obs)
        if len(table) == 0:
            return
        if self.layout or self._has_masks:
            # A holdout's states also carry the steps that came before it.
            histories = self.episodes.read_histories(number) if self.episodes.is_holdout else table
            steps = self.space.steps(histories)

        lengths = list_lengths(table["actions"])
        step_edges = np.append(0, np.cumsum(lengths))
        width = len(self.preprocessor.feature_names) + (self.space.action_count if self._has_masks else 0)
        chunk_of_episode = step_edges[1:] * width // _VALUES_AT_ONCE
        cuts = np.flatnonzero(np.diff(chunk_of_episode)) + 1
        for first, stop in pairwise([0, *cuts.tolist(), len(table)]):
            chunk = table.slice(first, stop - first)
            states: Any = None
            if needs_stored_obs:
                states = list_values(chunk["obs"]).reshape(-1, len(self.episodes.observation_names))
            of_chunk = slice(step_edges[first], step_edges[stop])
            if self.layout:
                states = self.space.observe_episodes(self.layout, steps, steps.rows[of_chunk], states)
            masks = self._masks(steps, steps.rows[of_chunk], lengths[first:stop]) if self._has_masks else None
            yield Transitions(chunk, lengths[first:stop], states, self.preprocessor, masks)

    def _masks(self, steps: Steps, rows: Array, lengths: Array) -> Array:
        """Tell what each state of some episodes allows. For training, that includes its step's own movie."""
        masks = self.space.of_episodes(steps, rows).allowed
        episode_of_step = np.repeat(np.arange(len(lengths)), lengths)
        masks[np.arange(len(rows)) + episode_of_step, steps.actions[rows]] = True
        return masks
