"""A store that a release wrote opens in every later one. Never write an archive here again: add another.

Each holds a synthetic log and its store: two months, a superseded `candidate` version, and a policy.
"""

import shutil
from pathlib import Path

import pytest

from movielens_assets import load_episodes
from movielens_assets.store.prune import plan_removals
from movielens_assets_tests.building import run_command
from movielens_assets_tests.reference import assert_matches_reference

CANDIDATE_VERSION = "32618ae5e9f558e7"


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path / "store", tmp_path / "log"


def test_every_version_opens_whole(released):
    store, log = released
    for month in ("2001-01", "2001-02"):
        assert_matches_reference(load_episodes(store, month), log, month, same_time="visible")
        assert load_episodes(store, month).recipe.same_time == "visible"
    superseded = load_episodes(store, version=CANDIDATE_VERSION)
    assert_matches_reference(superseded, log, observation="candidate")
    assert superseded.movies.title[0] == "Synthetic Café 1"
    assert plan_removals(superseded.store, superseded=False) == []


@pytest.mark.slow
def test_its_policy_recommends_as_it_did(released):
    pytest.importorskip("torch", reason="needs the rllib extra")
    episodes = load_episodes(released[0])
    lists = episodes.policy().recommend([1], k=3)
    assert lists.movie_id.tolist() == [9, 8, 1]
    assert lists.score.tolist() == pytest.approx([0.196, 0.194, 0.161], abs=0.001)


@pytest.mark.slow
def test_a_build_goes_on_in_it(released):
    store, log = released
    run_command("build", log, "--store", store, "--source-moved", "--set", "history_length=2")
    assert_matches_reference(load_episodes(store), log, history_length=2)
    assert load_episodes(store).recipe.same_time == "hidden"
    assert load_episodes(store, version=CANDIDATE_VERSION).steps == 36
