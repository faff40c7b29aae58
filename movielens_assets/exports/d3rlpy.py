"""Episodes as d3rlpy's in-memory dataset."""

from typing import Any

import numpy as np

from movielens_assets.common.extras import require_extra
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.transitions import Observer
from movielens_assets.observations.state import StateSpace


def to_d3rlpy(space: StateSpace, options: ExportOptions) -> Any:
    require_extra("d3rlpy")
    from d3rlpy.constants import ActionSpace
    from d3rlpy.dataset import MDPDataset

    observer = Observer(space, options)
    observations = np.empty((space.episodes.steps, len(observer.preprocessor.feature_names)), np.float32)
    parts, done = [], 0
    for run in observer.read_all():
        before, _ = run.flat()
        observations[done : done + len(before)] = before
        parts.append(run.columns())
        done += len(before)
    actions, rewards, terminals, timeouts = (
        np.concatenate([part[name] for part in parts])
        for name in ("actions", "rewards", "terminateds", "truncateds")
    )
    return MDPDataset(
        observations,
        actions,
        rewards,
        terminals.astype(np.float32),
        timeouts.astype(np.float32),
        action_space=ActionSpace.DISCRETE,
        action_size=space.action_count,
    )
