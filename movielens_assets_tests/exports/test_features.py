"""The trainers' own libraries read exports that have features, unknown numbers and masks."""

import json

import numpy as np
import pandas as pd
import pytest

from movielens_assets.exports.records import ExportError
from movielens_assets_tests.observations.known import build_shop
from movielens_assets_tests.shop import EVENTS, random_shop


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    shop = random_shop(0, events=True, requests=True)
    return build_shop(tmp_path_factory.mktemp("shop"), shop, events=EVENTS)


@pytest.fixture(scope="module")
def parquet(episodes, tmp_path_factory):
    """The tests of observations hold this export equal to a reference."""
    return pd.read_parquet(episodes.export("rllib", tmp_path_factory.mktemp("out"), action_mask=True))


def test_sample_batches_hold_the_same_as_parquet(episodes, parquet, tmp_path):
    files = sorted(episodes.export("sample-batches", tmp_path / "out", action_mask=True).glob("*.json"))
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    for name in ("obs", "new_obs", "action_mask", "new_action_mask"):
        found = np.concatenate([line[name] for line in lines], dtype=np.float32)
        np.testing.assert_array_equal(found, np.stack(parquet[name]))


def test_minari_holds_the_raw_parts_and_the_masks(episodes, parquet, tmp_path):
    minari = pytest.importorskip("minari")
    (data,) = episodes.export("minari", tmp_path / "out", action_mask=True).glob("*/data")
    dataset = minari.MinariDataset(data)

    flat = [episodes.preprocessor.transform_batch(episode.observations)[:-1] for episode in dataset]
    np.testing.assert_array_equal(np.vstack(flat), np.stack(parquet.obs))
    masks = [episode.infos["action_mask"][:-1] for episode in dataset]
    np.testing.assert_array_equal(np.vstack(masks), np.stack(parquet.action_mask))
    assert np.isnan(dataset[0].observations["cart"][-1])
    assert dataset.recover_environment().observation_space == dataset.observation_space


@pytest.mark.slow
def test_d3rlpy_holds_the_same_as_parquet(episodes, parquet):
    pytest.importorskip("d3rlpy")
    observations = [each.observations[: each.transition_count] for each in episodes.to_d3rlpy().episodes]
    np.testing.assert_array_equal(np.vstack(observations), np.stack(parquet.obs))


def test_the_candidate_layout_exports_each_steps_own_price_and_no_mask(tmp_path):
    episodes = build_shop(tmp_path, random_shop(0), observation="candidate")
    flat = np.stack(pd.read_parquet(episodes.export("rllib", tmp_path / "out")).obs)
    scaled = episodes.observation_space["price"].scale.transform(episodes.to_pandas()["movie:price"])
    np.testing.assert_array_equal(flat[:, episodes.preprocessor.columns["price"]], scaled)
    with pytest.raises(ExportError, match="no action mask"):
        episodes.export("rllib", tmp_path / "masked", action_mask=True)
