import json

import numpy as np
import pandas as pd
import pytest

from movielens_assets.exports import transitions
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets_tests.exports.exporting import assert_matches, export, flattened, structured


@pytest.fixture(autouse=True)
def several_slices_a_file(monkeypatch):
    monkeypatch.setattr(transitions, "_VALUES_AT_ONCE", 5000)


def test_parquet_holds_each_episodes_steps_in_order(dataset, tmp_path):
    export("rllib", dataset, tmp_path, gamma=0.5)
    groups = pd.read_parquet(tmp_path).groupby("eps_id", sort=False)
    for (_, rows), episode in zip(groups, dataset, strict=True):
        assert_matches(rows, episode, flattened(dataset, episode))
        returns = [episode.rewards[t:] @ 0.5 ** np.arange(len(episode) - t) for t in range(len(episode))]
        np.testing.assert_allclose(rows["returns_to_go"], returns, rtol=1e-6)


@pytest.mark.parametrize("stored_obs", [False, True])
def test_rllibs_json_reader_reads_a_batch_for_each_episode(dataset, tmp_path, stored_obs):
    pytest.importorskip("tree", reason="needs the rllib extra")
    from ray.rllib.offline.json_reader import JsonReader

    export("sample-batches", dataset, tmp_path, stored_obs=stored_obs)
    batches = {batch["eps_id"][0]: batch for batch in JsonReader(str(tmp_path)).read_all_files()}

    assert len(batches) == len(dataset)
    for episode in dataset:
        states = episode.obs if stored_obs else flattened(dataset, episode)
        assert_matches(batches[episode.episode_id], episode, states)
    assert '"dones"' not in (tmp_path / "part-00000.json").read_text()


@pytest.mark.parametrize("stored_obs", [False, True])
def test_minari_loads_the_dataset(dataset, tmp_path, monkeypatch, stored_obs):
    minari = pytest.importorskip("minari", reason="needs the minari extra")
    export("minari", dataset, tmp_path, stored_obs=stored_obs)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    (name,) = minari.list_local_datasets()
    loaded = minari.load_dataset(name)

    assert name == "synthetic-2023-01-v0"
    assert (loaded.total_episodes, loaded.total_steps) == (len(dataset), dataset.steps)
    assert loaded.action_space == dataset.action_space
    assert stored_obs or loaded.observation_space == dataset.observation_space
    for theirs, episode in zip(loaded.iterate_episodes(), dataset, strict=True):
        if stored_obs:
            np.testing.assert_array_equal(theirs.observations, episode.obs)
            assert all(row in loaded.observation_space for row in theirs.observations)
        else:
            expected = structured(dataset, episode)
            np.testing.assert_equal(
                theirs.observations, {k: np.array([o[k] for o in expected]) for k in expected[0]}
            )
        np.testing.assert_array_equal(theirs.actions, episode.actions)
        np.testing.assert_array_equal(theirs.rewards, episode.rewards)
        assert theirs.terminations.tolist() == [False] * (len(episode) - 1) + [episode.terminated]
        assert theirs.truncations.tolist() == [False] * (len(episode) - 1) + [not episode.terminated]


def test_d3rlpy_holds_the_episodes(dataset):
    pytest.importorskip("d3rlpy", reason="needs the d3rlpy extra")
    buffer = dataset.to_d3rlpy()
    assert buffer.dataset_info.action_size == dataset.action_space.n
    for theirs, episode in zip(buffer.episodes, dataset, strict=True):
        np.testing.assert_array_equal(theirs.observations, flattened(dataset, episode)[:-1])
        np.testing.assert_array_equal(theirs.actions.ravel(), episode.actions)
        np.testing.assert_array_equal(theirs.rewards.ravel(), episode.rewards)
        assert theirs.terminated == episode.terminated


@pytest.mark.parametrize("zipcode", [False, True])
def test_an_export_describes_its_observation(january, tmp_path, zipcode):
    export("rllib", january, tmp_path, zipcode=zipcode)
    names = json.loads((tmp_path / "_about" / "export.json").read_text())["feature_names"]
    saved = ObservationPreprocessor.from_json((tmp_path / "_about" / "preprocessor.json").read_text())
    first = dict(zip(names, pd.read_parquet(tmp_path)["obs"][0], strict=True))

    assert saved.feature_names == names
    assert first.get(f"zipcode={next(iter(january)).obs[0, 3]:.0f}") == (1 if zipcode else None)
