"""When the source or the recipe changes, no command gives a wrong result without a word."""

import pandas as pd
import pytest

from movielens_assets import MovieLensError, evaluate, load_episodes
from movielens_assets.definitions import build_definitions
from movielens_assets_tests.building import DAY, QUIET, build_plain, run_command, write_log
from movielens_assets_tests.reference import read_folder

pytestmark = pytest.mark.slow


@pytest.fixture
def scene(tmp_path, demo_folder):
    """The demo's ratings, a function that writes them again, and a store with the snapshot 2023-10."""
    ratings, movies, _ = read_folder(demo_folder)
    movies["genres"] = movies.genres.str.join("|")

    def write(rows):
        return write_log(tmp_path / "log", rows, movies)

    return ratings, write, build_plain(tmp_path / "store", write(ratings), "2023-10").store.url


def markov(store):
    return evaluate(load_episodes(store, "2023-10"), {"markov": "markov"}).table


def test_a_snapshot_that_corrected_times_outdate(scene, tmp_path):
    ratings, write, store = scene
    log = write(ratings.assign(timestamp=ratings.timestamp + 30 * DAY))
    assert "Outdated by the source's changes: 2023-10" in run_command("build", log, "--store", store).stderr
    assert "2023-10" in next(
        line for line in run_command("list", "--store", store).stdout.splitlines() if "outdated" in line
    )
    for command in ("evaluate", "train"):
        assert "outdated" in run_command(command, "--as-of", "2023-10", "--store", store, expect=1).stderr
    assert "outdated" in run_command("show", 1, "--as-of", "2023-10", "--store", store).stderr
    with pytest.raises(MovieLensError, match=r"outdated.*as_of='2023-10'"):
        load_episodes(store, "2023-10").holdout()
    build_plain(store, log, "2023-10")
    pd.testing.assert_frame_equal(
        markov(store), markov(build_plain(tmp_path / "fresh", log, "2023-10").store.url)
    )


def test_a_refused_build_changes_nothing_that_is_read(scene):
    ratings, write, store = scene
    before = markov(store)
    strangers = ratings.tail(500).assign(movie_id=range(9000, 9500), timestamp=ratings.timestamp.max())
    with pytest.raises(MovieLensError, match="unknown_ids"):
        build_plain(store, write(pd.concat([ratings, strangers])), history_length=3)
    pd.testing.assert_frame_equal(markov(store), before)


def test_a_log_that_shrank(scene):
    ratings, write, store = scene
    version, log = load_episodes(store).version, write(ratings.head(len(ratings) * 6 // 10))
    assert "(40.0%)" in (errors := run_command("build", log, "--store", store, expect=1).stderr)
    assert "--source-shrank" in errors
    with pytest.raises(MovieLensError, match=r"ops\.raw_ratings\.config\.source_shrank"):
        build_definitions(store=store).resolve_job_def("read_source").execute_in_process(QUIET)
    assert load_episodes(store).version == version
    accepted = run_command("build", log, "--store", store, "--source-shrank", "--set", "history_length=3")
    assert f"lost {len(ratings) - len(ratings) * 6 // 10:,} rating(s)" in accepted.stderr
    assert "history_length from 10 to 3" in accepted.stdout


def test_a_backfill_withdraws_what_it_leaves_empty_unless_it_is_refused(scene, tmp_path):
    ratings, write, store = scene
    log = write(ratings)
    old = build_plain(store, log, "2023-01")
    most = int(ratings[ratings.timestamp < 1_675_209_600].groupby("movie_id").size().max())
    backfill = ["backfill", log, "--store", store, "--to", "2023-02", "--set"]
    run_command(*backfill, "min_movie_ratings=99999", expect=1)
    assert load_episodes(store, "2023-01").version == old.version
    assert "2023-01  withdrawn" in run_command(*backfill, f"min_movie_ratings={most + 1}").stdout
    with pytest.raises(MovieLensError, match="no snapshot 2023-01"):
        load_episodes(store, "2023-01")
    assert load_episodes(store, version=old.version).steps == old.steps
