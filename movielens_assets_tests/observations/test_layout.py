import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from movielens_assets.common.errors import RecipeError
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.steps import discounted_sums
from movielens_assets_tests.building import JANUARY_2001, build_plain, write_log


def short_lists(items, longest):
    return st.lists(items, min_size=1, max_size=longest)


logs = short_lists(short_lists(short_lists(st.integers(0, 5), 12), 3), 3)


@given(logs, st.sampled_from([0, 0.5, 0.99, 1]))
def test_returns_sum_the_rest_of_the_episode(users, gamma):
    expected = [
        sum(gamma**k * action / 10 for k, action in enumerate(episode[t:]))
        for episodes in users
        for episode in episodes
        for t in range(len(episode))
    ]
    episodes = [episode for own in users for episode in own]
    numbers = np.repeat(np.arange(len(episodes)), list(map(len, episodes)))
    found = discounted_sums(np.concatenate(episodes) / 10, numbers, gamma)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_observations_hold_the_steps_before(tmp_path):
    dataset = build_plain(tmp_path, "demo", "2023-02", history_length=3, session_gap_minutes=60)
    for episode in list(dataset)[:30]:
        batch = dataset.observations(episode)
        known = [*np.searchsorted(episode.timestamps, episode.timestamps), len(episode)]
        for t, stored in enumerate(episode.obs):
            observation = {name: values[t] for name, values in batch.items()}
            assert observation in dataset.observation_space
            assert [observation[name] for name in ("gender", "age", "occupation")] == stored[:3].tolist()
            assert observation["genres"].tolist() == stored[4:].tolist()
            assert observation["recent_actions"].tolist() == [0, 0, 0, *episode.actions[: known[t]]][-3:]
            assert observation["recent_rewards"].tolist() == [0, 0, 0, *episode.rewards[: known[t]]][-3:]


@pytest.mark.realdata
def test_ml_1m_flattens_to_125_values_on_a_scale_near_1(real_data, tmp_path):
    dataset = build_plain(tmp_path, real_data / "movielens" / "ml-1m")
    assert "zipcode" not in dataset.observation_space.spaces
    assert dataset.preprocessor.output_space.shape == (125,)
    flat = dataset.states().flat
    assert np.abs(flat).max() <= 4
    assert 0.2 < flat.std(axis=0).mean() < flat.std(axis=0).max() < 1.5
    assert dataset.action_space == spaces.Discrete(3616)


def test_a_bare_log_is_observed_by_its_history(tmp_path):
    source = write_log(tmp_path / "log", [(1, 5, 4, JANUARY_2001), (1, 6, 2, JANUARY_2001 + 1)])
    dataset = build_plain(tmp_path / "store", source, history_length=1)
    (episode,) = dataset
    assert ObservationPreprocessor(dataset.observation_space).transform_batch(
        dataset.observations(episode)
    ).tolist() == [
        [0, 0],
        [1, 1],
        [2, 0],
    ]


def test_refuses_a_history_too_long_to_list(tmp_path):
    with pytest.raises(RecipeError, match="history_length"):
        _ = build_plain(tmp_path, "demo", "2023-01", history_length=100_000).observation_space


@pytest.mark.slow
@pytest.mark.parametrize("module", ["dataset", "defs.factory"])
def test_heavy_libraries_load_only_when_used(module):
    heavy = {"torch", "ray", "gymnasium", "scipy", "plotly", "pandas"}
    code = f"import sys, movielens_assets.{module}; print(*{heavy} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == []
