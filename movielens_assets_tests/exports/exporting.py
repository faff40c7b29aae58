"""Exports made without Dagster, and the values that they should hold."""

import subprocess
import sys

import numpy as np

from movielens_assets.exports.build import build_export
from movielens_assets.exports.destination import copy_export
from movielens_assets.exports.options import ExportOptions


def export(kind, dataset, folder, **options):
    manifest = build_export(kind, dataset.state_space, ExportOptions(**options))
    copy_export(dataset.store, manifest, folder)
    return manifest


def structured(dataset, episode):
    """The T+1 observations, one at a time from the stored columns."""
    length = dataset.recipe.history_length
    known = [*np.searchsorted(episode.timestamps, episode.timestamps), len(episode)]
    return [
        {
            **dict(zip(("gender", "age", "occupation"), stored[:3].astype(int), strict=True)),
            "genres": stored[4:],
            "recent_actions": np.int32([*[0] * length, *episode.actions[:t]][-length:]),
            "recent_rewards": np.float32([*[0] * length, *episode.rewards[:t]][-length:]),
        }
        for t, stored in zip(known, episode.obs, strict=True)
    ]


def stacked(dataset, episode):
    """The same observations as one batch."""
    observations = structured(dataset, episode)
    return {name: np.array([each[name] for each in observations]) for name in observations[0]}


def flattened(dataset, episode):
    return dataset.preprocessor.transform_batch(stacked(dataset, episode))


def assert_matches(columns, episode, states):
    last = [False] * (len(episode) - 1)
    expected = {
        "obs": states[:-1],
        "new_obs": states[1:],
        "actions": episode.actions,
        "rewards": episode.rewards,
        "timestamps": episode.timestamps,
        "nanoseconds": episode.nanoseconds,
        "t": np.arange(len(episode)),
        "eps_id": np.full(len(episode), episode.episode_id),
        "terminateds": np.array([*last, episode.terminated]),
        "truncateds": np.array([*last, not episode.terminated]),
    }
    for name, values in expected.items():
        found = np.array(list(columns[name]))
        assert found.dtype.kind == values.dtype.kind, name
        np.testing.assert_array_equal(found.astype(values.dtype), values, err_msg=name)


_WITHOUT = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {hidden} else find(name, *rest)
from movielens_assets.cli.main import main
main()
"""


def run_without(hidden, *arguments):
    """The command, as it runs where some packages are not installed."""
    command = [sys.executable, "-c", _WITHOUT.format(hidden=hidden), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)
