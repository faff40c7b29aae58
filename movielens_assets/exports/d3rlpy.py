"""Episodes as d3rlpy's in-memory dataset."""

from typing import Any

import numpy as np

from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.transitions import Observer, step_columns
from movielens_assets.extras import require_extra
from movielens_assets.observations.layout import action_count
from movielens_assets.observations.steps import Steps


def to_d3rlpy(episodes: StoredEpisodes, options: ExportOptions) -> Any:
    require_extra("d3rlpy")
    from d3rlpy.constants import ActionSpace
    from d3rlpy.dataset import MDPDataset

    observer = Observer.of(episodes, options)
    observations = np.empty((episodes.steps, len(observer.preprocessor.feature_names)), np.float32)
    parts, done = [], 0
    for table in episodes.tables():
        steps = Steps.of(table)
        observations[done : done + len(steps)] = observer.flat(steps)
        parts.append(step_columns(table, steps))
        done += len(steps)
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
        action_size=action_count(episodes),
    )
