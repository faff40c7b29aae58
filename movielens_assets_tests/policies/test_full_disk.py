"""Whichever write fails, a failed `train` or `recommend` leaves the earlier result as it was."""

import shutil
import sqlite3

import dagster as dg
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.defs.factory import build_definitions
from movielens_assets.store.files import LocalFiles
from movielens_assets_tests.building import QUIET
from movielens_assets_tests.evaluation.test_tables import disk_full_after
from movielens_assets_tests.policies.making import CHAIN, FEBRUARY, invoke, small, train

pytestmark = pytest.mark.slow

RATINGS = [*CHAIN, (9, 1, 3, FEBRUARY), *[(10 + movie, movie, 3, CHAIN[0][3]) for movie in range(5, 60)]]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    episodes = small(tmp_path_factory.mktemp("full"), RATINGS, "2001-01")
    train(episodes, updates=1, width=2)
    return episodes


@pytest.fixture
def episodes(original, tmp_path):
    return load_episodes(shutil.copytree(original.store.folder, tmp_path / "store"))


def fill_disk_at(monkeypatch, prefix):
    """Fail the first write of a key with this prefix, and every write after it."""
    write, refused = LocalFiles.write, []

    def write_until_full(files, key, data):
        if refused or key.startswith(prefix):
            refused.append(key)
            raise StoreError(f"Can't write {key}: No space left on device.")
        write(files, key, data)

    monkeypatch.setattr(LocalFiles, "write", write_until_full)
    return refused


def train_again(episodes):
    return invoke("train", "--updates", 2, "--width", 2, "--store", episodes.store.url)


def live_updates(episodes):
    return episodes.policy("bc").manifest.options.updates


@pytest.mark.parametrize(
    "prefix", ["assets/policies", "assets/training_report", "current/training_report", "current/policies"]
)
def test_a_failed_train_leaves_the_earlier_policy_live(episodes, monkeypatch, prefix):
    fill_disk_at(monkeypatch, prefix)
    with pytest.raises(StoreError, match=f"{prefix}.*No space left"):
        train_again(episodes)
    assert live_updates(episodes) == 1


def test_so_does_a_failure_to_record_the_end_of_the_run(episodes, monkeypatch):
    handle = dg.DagsterInstance.handle_new_event

    def handle_until_full(instance, event, **options):
        if event.dagster_event_type == dg.DagsterEventType.RUN_SUCCESS:
            raise sqlite3.OperationalError("database or disk is full")
        handle(instance, event, **options)

    monkeypatch.setattr(dg.DagsterInstance, "handle_new_event", handle_until_full)
    with pytest.raises(StoreError, match="disk is full"):
        train_again(episodes)
    assert live_updates(episodes) == 1


def test_a_run_from_the_ui_publishes_no_policy_whose_report_cant_be_stored(episodes, monkeypatch):
    job = build_definitions(store=episodes.store.url).resolve_implicit_global_asset_job_def()
    fill_disk_at(monkeypatch, "assets/training_report")
    result = job.execute_in_process(
        QUIET | {"ops": {"policies": {"config": {"updates": 2, "width": 2}}}},
        partition_key="2001-01",
        asset_selection=[dg.AssetKey(name) for name in ("holdout_episodes", "policies", "training_report")],
        raise_on_error=False,
    )
    assert result.get_failed_step_keys() == {"policies"}
    assert live_updates(episodes) == 1


def test_a_policy_that_went_live_is_no_failure_and_its_listing_is_made_up_for(tmp_path, monkeypatch):
    episodes = small(tmp_path, RATINGS, "2001-01")
    refused = fill_disk_at(monkeypatch, "history/policies")
    train(episodes, updates=2, width=2)
    assert refused
    assert live_updates(episodes) == 2

    monkeypatch.undo()
    train(small(tmp_path, RATINGS, "2001-01", history_length=2), updates=3, width=2)
    assert live_updates(episodes) == 2


@pytest.mark.parametrize(("name", "read"), [("lists.csv", pd.read_csv), ("lists.parquet", pd.read_parquet)])
def test_a_failed_recommend_leaves_the_earlier_file_intact(original, tmp_path, name, read):
    arguments = ["--all", "--out", tmp_path / name, "--store", original.store.url]
    invoke("recommend", "--top", 1, *arguments)
    earlier = read(tmp_path / name)

    with pytest.raises(MovieLensError, match="File too large"), disk_full_after(5000):
        invoke("recommend", "--top", 50, *arguments)

    pd.testing.assert_frame_equal(read(tmp_path / name), earlier)
    assert list(tmp_path.iterdir()) == [tmp_path / name]
