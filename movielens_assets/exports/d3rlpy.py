"""Turns episodes into d3rlpy's in-memory dataset."""

from typing import Any

import numpy as np

from movielens_assets.common.arrays import list_values, to_numpy
from movielens_assets.common.extras import require_extra
from movielens_assets.exports.options import ObservationOptions
from movielens_assets.exports.transitions import TransitionReader
from movielens_assets.observations.state import StateSpace


def to_d3rlpy(space: StateSpace, options: ObservationOptions) -> Any:
    """Return a `d3rlpy.dataset.MDPDataset` in which every step is a transition.

    d3rlpy takes the last row of a truncated episode only as the state after the step before. So such an
    episode gets its final state as one more row, with action 0 and reward 0, which d3rlpy never samples.
    """
    require_extra("d3rlpy")
    from d3rlpy.constants import ActionSpace
    from d3rlpy.dataset import MDPDataset

    reader = TransitionReader(space, options)
    most_rows = space.episodes.steps + len(space.episodes)
    observations = np.empty((most_rows, len(reader.preprocessor.feature_names)), np.float32)
    actions = np.zeros(most_rows, np.int64)
    rewards = np.zeros(most_rows, np.float32)
    terminals = np.zeros(most_rows, np.float32)
    timeouts = np.zeros(most_rows, np.float32)

    filled = 0
    for chunk in reader.read_all():
        terminated = to_numpy(chunk.episodes["terminated"])
        final_states = np.cumsum(chunk.lengths + 1) - 1
        states = np.delete(chunk.flat_states(), final_states[terminated], axis=0)
        observations[filled : filled + len(states)] = states

        last_rows = filled + np.cumsum(chunk.lengths + ~terminated) - 1
        terminals[last_rows[terminated]] = 1
        timeouts[last_rows[~terminated]] = 1
        step_rows = filled + np.flatnonzero(timeouts[filled : filled + len(states)] == 0)
        actions[step_rows] = list_values(chunk.episodes["actions"])
        rewards[step_rows] = list_values(chunk.episodes["rewards"])
        filled += len(states)

    return MDPDataset(
        observations[:filled],
        actions[:filled],
        rewards[:filled],
        terminals[:filled],
        timeouts[:filled],
        action_space=ActionSpace.DISCRETE,
        action_size=space.action_count,
    )
