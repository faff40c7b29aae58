import json
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.cluster import ensure_ray
from movielens_assets.defs.launch import open_launcher
from movielens_assets.exports import transitions
from movielens_assets.exports.records import ASSET_OF_FORMAT
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, write_log
from movielens_assets_tests.exports.exporting import assert_matches, export, flattened, stacked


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
@pytest.mark.slow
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
            np.testing.assert_equal(theirs.observations, stacked(dataset, episode))
        np.testing.assert_array_equal(theirs.actions, episode.actions)
        np.testing.assert_array_equal(theirs.rewards, episode.rewards)
        assert theirs.terminations.tolist() == [False] * (len(episode) - 1) + [episode.terminated]
        assert theirs.truncations.tolist() == [False] * (len(episode) - 1) + [not episode.terminated]


@pytest.mark.slow
def test_d3rlpy_has_a_transition_for_every_step(dataset):
    pytest.importorskip("d3rlpy", reason="needs the d3rlpy extra")
    buffer = dataset.to_d3rlpy()
    assert buffer.dataset_info.action_size == dataset.action_space.n
    assert buffer.transition_count == dataset.steps
    for theirs, episode in zip(buffer.episodes, dataset, strict=True):
        picked = [buffer.transition_picker(theirs, t) for t in range(theirs.transition_count)]
        states = flattened(dataset, episode)
        np.testing.assert_array_equal([each.observation for each in picked], states[:-1])
        np.testing.assert_array_equal([each.action[0] for each in picked], episode.actions)
        np.testing.assert_array_equal([each.reward[0] for each in picked], episode.rewards)
        assert [each.terminal for each in picked] == [False] * (len(episode) - 1) + [episode.terminated]
        # After a terminal step, d3rlpy puts zeros in place of the state.
        np.testing.assert_array_equal(picked[-1].next_observation, states[-1] * (not episode.terminated))


@pytest.mark.slow
def test_d3rlpy_samples_from_a_log_whose_episodes_have_one_step(tmp_path):
    pytest.importorskip("d3rlpy", reason="needs the d3rlpy extra")
    rows = [(user, user % 3 + 1, user % 2, JANUARY_2001 + user * DAY) for user in range(1, 11)]
    buffer = build_plain(tmp_path / "store", write_log(tmp_path / "log", rows)).to_d3rlpy()
    assert buffer.transition_count == 10
    assert set(buffer.sample_transition_batch(500).actions.ravel()) == {1, 2, 3}


@pytest.mark.parametrize("kind", ["rllib", "sample-batches"])
def test_a_holdouts_part_without_steps_gets_no_file(tmp_path, kind):
    rows = [(user, day + 1, 3, JANUARY_2001 + day * DAY) for user in range(1, 41) for day in range(10)]
    source = write_log(tmp_path / "log", [*rows, (40, 1, 5, JANUARY_2001 + 40 * DAY)])
    snapshot = build_plain(tmp_path / "store", source, "2001-01", bucket_rows=100)
    assert snapshot.part_count > 1
    assert len(list(snapshot.holdout().export(kind, tmp_path / "out").glob("part-*"))) == 1
    assert evaluate(snapshot).scores["markov"]["users"] == 1


@pytest.mark.parametrize("zipcode", [False, True])
def test_an_export_describes_its_observation(january, tmp_path, zipcode):
    export("rllib", january, tmp_path, zipcode=zipcode)
    names = json.loads((tmp_path / "_about" / "export.json").read_text())["feature_names"]
    saved = ObservationPreprocessor.from_json((tmp_path / "_about" / "preprocessor.json").read_text())
    first = dict(zip(names, pd.read_parquet(tmp_path)["obs"][0], strict=True))

    assert saved.feature_names == names
    assert first.get(f"zipcode={next(iter(january)).obs[0, 3]:.0f}") == (1 if zipcode else None)


def test_the_holdout_is_exported_with_the_states_that_a_policy_is_given(january, tmp_path):
    holdout = january.holdout("2023-02")
    rows = pd.read_parquet(holdout.export("rllib", tmp_path / "out"))
    for (_, own), episode in zip(rows.groupby("eps_id", sort=False), holdout, strict=True):
        assert_matches(own, episode, january.preprocessor.transform_batch(holdout.observations(episode)))
    given = [holdout.state_space.before(steps, steps.rows).flat for steps in holdout.histories()]
    np.testing.assert_array_equal(np.stack(rows["obs"]), np.concatenate(given))


def test_the_flat_observation_holds_means_of_movie_vectors(january):
    batch, columns = january.states(), january.preprocessor.columns
    recent = batch.observations["recent_actions"]
    weights = np.array([0.7 ** np.arange(9, -1, -1), np.ones(10)]) * (recent > 0)[:, None]
    means = weights / weights.sum(axis=2, keepdims=True) @ january.movie_vectors[recent]
    np.testing.assert_allclose(
        batch.flat[:, columns["recent_actions"]], 4 * means.reshape(len(batch), -1), atol=0.02
    )

    plain = ObservationPreprocessor(january.observation_space)
    saved = ObservationPreprocessor.from_json(january.preprocessor.to_json())
    np.testing.assert_array_equal(saved.transform_batch(batch.observations), batch.flat)
    np.testing.assert_array_equal(
        np.delete(batch.flat, columns["recent_actions"], axis=1),
        np.delete(plain.transform_batch(batch.observations), plain.columns["recent_actions"], axis=1),
    )


@pytest.mark.parametrize("kind", ["rllib", "sample-batches", "minari"])
@pytest.mark.slow
def test_the_path_that_the_ui_shows_loads_in_the_real_consumer(january, kind, monkeypatch):
    pytest.importorskip("minari" if kind == "minari" else "tree", reason="needs the extras")
    asset, config = ASSET_OF_FORMAT[kind], {} if kind == "minari" else {"format": kind}
    with (
        dg.DagsterInstance.ephemeral() as instance,
        open_launcher(january.store, instance=instance) as launcher,
    ):
        launcher.materialize(january, ["movie_vectors", asset], {asset: config})
        shown = instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization.metadata
    path = shown["path"].value

    if kind == "minari":
        import minari

        monkeypatch.setenv("MINARI_DATASETS_PATH", path)
        steps = sum(map(len, minari.load_dataset(shown["dataset_id"].value).iterate_episodes()))
    elif kind == "rllib":
        import ray.data

        ensure_ray()
        steps = ray.data.read_parquet(path).count()
    else:
        from ray.rllib.offline.json_reader import JsonReader

        steps = sum(batch.count for batch in JsonReader(path).read_all_files())
    assert steps == january.steps
    assert all(Path(path, row.data["file"]).is_file() for row in shown["preview"].records)
