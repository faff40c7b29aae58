"""A store that `build` made from a table in memory serves every command that needs no source."""

import pytest

from movielens_assets import build, load_episodes
from movielens_assets.cluster import ensure_ray
from movielens_assets.common.errors import SourceError
from movielens_assets_tests.building import build_plain, run_command
from movielens_assets_tests.sources.test_streams import MOVIES, log, one_shot

pytestmark = pytest.mark.slow


def test_the_commands(tmp_path):
    pytest.importorskip("torch")
    ensure_ray()
    store = tmp_path / "store"
    episodes = build({"ratings": one_shot(log()), "movies": one_shot(MOVIES)}, store, as_of="2001-01")
    assert episodes.steps == 31 * 5

    def run(*arguments, expect=0):
        done = run_command(*arguments, "--store", store, expect=expect)
        return done.stdout + done.stderr

    assert "own log, from <table>" in run("list")
    assert "A film" in run("show", 3)
    run("train", "--updates", 2)
    assert "popularity" in run("evaluate")
    assert "A film" in run("recommend", 3)
    run("export", "rllib", tmp_path / "out")
    run("prune")
    assert "pass it to `build` in Python" in run("backfill", "<table>", expect=1)
    assert "the table that you pass to `build`" in run("forget", 3, "--yes")
    assert 3 not in {episode.user_id for episode in load_episodes(store)}


def test_advice_to_build_again_names_python(tmp_path):
    build_plain(tmp_path, log(), "2001-01")
    build_plain(tmp_path, log()[1:].assign(rating=lambda rows: rows.rating[::-1].to_numpy()), "2001-02")
    refusal = run_command("evaluate", "--as-of", "2001-01", "--store", tmp_path, expect=1).stderr
    assert "as_of='2001-01'" in refusal
    assert "pass it to `build` in Python" in refusal


def test_a_store_follows_its_log_from_a_file_to_a_table(tmp_path):
    ensure_ray()
    log().to_csv(tmp_path / "ratings.csv", index=False)
    before = build_plain(tmp_path / "store", tmp_path / "ratings.csv")
    with pytest.raises(SourceError, match="the ratings table: "):
        build(log().drop(columns="timestamp"), tmp_path / "store", source_moved=True)
    assert before.store.info().source == str(tmp_path / "ratings.csv")
    assert build(log(), tmp_path / "store", source_moved=True).version == before.version
    assert before.store.info().source == "<table>"
