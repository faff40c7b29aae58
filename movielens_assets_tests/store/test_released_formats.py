"""A store that a release wrote opens in every later one. Never write an archive here again: add another.

Each holds a synthetic log and its store: a few snapshots, a superseded version, and a policy.
freeze.py writes the current format's.
"""

import json
import shutil
from pathlib import Path

import pytest

from movielens_assets import load_episodes
from movielens_assets.ratings.raw_tables import built_tables, store_recipe
from movielens_assets.store import BuildLog, Store
from movielens_assets.store.garbage import plan_removals, remove
from movielens_assets.store.records import FORMAT_VERSION
from movielens_assets_tests.building import as_lists, run_command
from movielens_assets_tests.maintenance.upkeep import command
from movielens_assets_tests.reference import assert_matches_reference
from movielens_assets_tests.store.freeze import episodes_of, lists_of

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


@pytest.fixture
def format_2(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    return tmp_path / "store", tmp_path / "log", json.loads((tmp_path / "expected.json").read_text())


def test_every_version_of_format_2_opens_whole(format_2):
    store, log, expected = format_2
    for day in ("2001-01-01", "2001-01-02", "2001-01-03"):
        assert_matches_reference(load_episodes(store, day), log, day, ids="text")
    superseded = load_episodes(store, version=expected["superseded"])
    assert_matches_reference(superseded, log, observation="candidate", ids="text")
    assert superseded.allows_repeats and superseded.movies.title[1] == "Synthetic Café 1"
    assert load_episodes(store, "2001-01-02").holdout().steps == 16
    assert plan_removals(superseded.store, superseded=False) == []


@pytest.mark.slow
def test_format_2_recommends_as_it_did_and_is_built_on(format_2):
    pytest.importorskip("torch", reason="needs the rllib extra")
    store, log, expected = format_2
    before = expected["recommended"]
    lists = load_episodes(store, "2001-01-02").policy("bc").recommend(before["user_id"][::3], k=3)
    assert lists.movie_id.tolist() == before["movie_id"]
    assert lists.score.tolist() == pytest.approx(before["score"], abs=0.001)
    run_command("build", log, "--store", store, "--source-moved", "--set", "history_length=2")
    assert_matches_reference(load_episodes(store), log, history_length=2, ids="text")


@pytest.fixture
def format_3(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-3.zip"), tmp_path)
    return tmp_path / "store", tmp_path / "log", json.loads((tmp_path / "expected.json").read_text())


def test_every_version_of_format_3_opens_whole(format_3):
    store, _, expected = format_3
    assert len(expected["episodes"]) == 4
    assert any(load_episodes(store, version=version).manifest.shared for version in expected["episodes"])
    assert episodes_of(store) == expected["episodes"]
    assert plan_removals(Store(store), superseded=False) == []


@pytest.mark.slow
def test_format_3_recommends_as_it_did_and_is_built_on(format_3):
    pytest.importorskip("torch", reason="needs the rllib extra")
    store, log, expected = format_3
    for name, lists in lists_of(store).items():
        assert lists["movie_id"] == expected["lists"][name]["movie_id"]
        assert lists["score"] == pytest.approx(expected["lists"][name]["score"], abs=0.001)
    before = as_lists(load_episodes(store))
    run_command("build", log, "--store", store, "--source-moved")
    assert as_lists(load_episodes(store)) == before


@pytest.mark.parametrize("archive", ["format-1.zip", "format-2.zip"])
def test_an_upgrade_and_a_prune_change_nothing_that_is_read(tmp_path, archive):
    shutil.unpack_archive(Path(__file__).with_name(archive), tmp_path)
    store = Store(tmp_path / "store")

    def contents():
        log = BuildLog(store)
        opened = [load_episodes(store.url, entry.period, entry.episodes) for entry in log.versions()]
        described = [(each.as_of, each.recipe, each.record.counts, as_lists(each)) for each in opened]
        return described, log.current, store_recipe(store), built_tables(store).versions

    before = contents()
    BuildLog(store).upgrade()
    assert store.fields("store.json")["format_version"] == FORMAT_VERSION
    remove(store, plan_removals(store, superseded=False))
    assert not (tmp_path / "store/current/episodes").exists()
    assert contents() == before


def test_the_buckets_of_format_1_hold_the_later_ratings(released):
    assert len(load_episodes(released[0], "2001-01").holdout().to_pandas()) == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("archive", "leaver", "stayer"), [("format-1.zip", 2, 1), ("format-2.zip", "A1B2C3", "Zoë")]
)
def test_a_user_is_forgotten_and_the_policy_goes_on_serving(tmp_path, archive, leaver, stayer):
    pytest.importorskip("torch", reason="needs the rllib extra")
    shutil.unpack_archive(Path(__file__).with_name(archive), tmp_path)
    store = tmp_path / "store"

    def others():
        opened = [load_episodes(store, period) for period in BuildLog(Store(store)).periods]
        return [
            [(each.user_id, list(each.movie_ids)) for each in episodes if each.user_id != leaver]
            for episodes in opened
        ]

    before = others()
    command("forget", leaver, "--yes", "--store", store)
    assert others() == before
    assert leaver not in set(load_episodes(store).to_pandas().user_id)
    assert "has no ratings" in command("forget", leaver, "--yes", "--store", store)
    command("prune", "--before", load_episodes(store).as_of, "--yes", "--store", store)
    assert load_episodes(store).policy().recommend([stayer], k=1).user_id.tolist() == [stayer]
