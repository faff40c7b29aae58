"""An earlier snapshot that shares a later one's files shows exactly its own episodes."""

import pandas as pd
import pyarrow.parquet as pq
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.periods import period_end
from movielens_assets.common.threads import in_threads
from movielens_assets.maintenance.pruning import Retention
from movielens_assets.store import BuildLog, Store
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain, write_log
from movielens_assets_tests.maintenance.upkeep import (
    MONTHS,
    MOVIES,
    backfill,
    command,
    has_own_files,
    scheduled_build,
    some_ratings,
)

RATINGS = some_ratings()


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log", RATINGS, MOVIES)


def log_until(folder, day):
    return write_log(folder / "log", [each for each in RATINGS if each[3] < JANUARY_2001 + day * DAY], MOVIES)


def counting(joins):
    def run_tasks(label, *arguments):
        joins.append(label)
        return in_threads(label, *arguments)

    return run_tasks


def sharing(store):
    return [
        month for month in BuildLog(Store(store)).periods if not has_own_files(load_episodes(store, month))
    ]


@pytest.mark.parametrize(
    ("keys", "shares"),
    [
        ({}, True),
        ({"session_gap_minutes": 30, "ending": "terminated"}, True),
        ({"same_time": "visible", "history_length": 2}, True),
        ({"min_user_ratings": 9}, False),
        ({"observation": "candidate"}, False),
    ],
)
def test_a_backfill_joins_once_where_it_can_and_gives_what_single_builds_give(tmp_path, log, keys, shares):
    joins = []
    backfill(tmp_path / "store", log, counting(joins), **keys)
    assert (len(joins), sharing(tmp_path / "store")) == ((1, MONTHS[:-1]) if shares else (4, []))
    for month in MONTHS:
        shown = load_episodes(tmp_path / "store", month)
        alone = build_plain(tmp_path / month, log, month, **keys)
        assert (shown.version, as_lists(shown)) == (alone.version, as_lists(alone))
        ignored = {"files", "shared", "shares", "created"}
        assert shown.manifest.model_dump(exclude=ignored) == alone.manifest.model_dump(exclude=ignored)


def test_snapshots_share_files_only_with_one_of_the_same_reward_scale(tmp_path):
    log = write_log(tmp_path / "log", [*RATINGS, (9, 1, 6, JANUARY_2001 + 70 * DAY)], MOVIES)
    backfill(tmp_path / "store", log)
    assert sharing(tmp_path / "store") == ["2001-03"]
    command("prune", "--store", tmp_path / "store")
    assert sharing(tmp_path / "store") == ["2001-01", "2001-03"]
    for month in MONTHS:
        assert as_lists(load_episodes(tmp_path / "store", month)) == as_lists(
            build_plain(tmp_path / month, log, month)
        )


def test_no_way_of_reading_a_window_shows_a_later_step(tmp_path, log):
    backfill(tmp_path / "store", log)
    shown, alone = (
        load_episodes(tmp_path / "store", "2001-02"),
        build_plain(tmp_path / "alone", log, "2001-02"),
    )
    pd.testing.assert_frame_equal(shown.to_pandas(), alone.to_pandas())
    assert as_lists(shown.holdout()) == as_lists(alone.holdout())
    assert not has_own_files(shown)

    written = pq.read_table(shown.files)
    assert (
        written.to_pylist()
        == pq.read_table(alone.files).to_pylist()
        == pq.read_table(shown.folder).to_pylist()
    )
    assert max(map(max, written["timestamps"].to_pylist())) < period_end("2001-02")


def test_prune_shares_files_without_cutting_off_a_reader(tmp_path, log):
    store = tmp_path / "store"
    earlier = build_plain(store, log, "2001-03", bucket_rows=40)
    build_plain(store, log, "2001-04", bucket_rows=70)
    expected, reading = as_lists(earlier), iter(earlier)
    seen = [next(reading)]
    assert f"own files of episodes {earlier.version}" in command("prune", "--store", store)
    assert sharing(store) == ["2001-03"]
    assert as_lists([*seen, *reading]) == expected == as_lists(earlier)
    assert load_episodes(store, "2001-03").version == earlier.version


def test_prune_keeps_the_files_of_a_snapshot_whose_ratings_were_corrected(tmp_path, log):
    before = build_plain(tmp_path / "store", log, "2001-03")
    expected = as_lists(before)
    user, movie, rating, time = RATINGS[100]
    write_log(log, [*RATINGS[:100], (user, movie, rating % 5 + 1, time), *RATINGS[101:]])
    build_plain(tmp_path / "store", log, "2001-04")
    command("prune", "--store", tmp_path / "store")
    assert (has_own_files(before), as_lists(before)) == (True, expected)


def test_scheduled_runs_keep_the_files_of_the_newest_two_versions_and_of_those_asked_for(tmp_path):
    store, built = tmp_path / "store", []
    by_hand = build_plain(store, log_until(tmp_path, 20))
    for day in range(25, 100, 6):
        scheduled_build(store, log_until(tmp_path, day))
        built.append((load_episodes(store), as_lists(load_episodes(store))))
        if day == 31:
            asked_for = built[-1][0].files
    assert [place for place, (episodes, _) in enumerate(built) if has_own_files(episodes)] == [1, 11, 12]
    assert has_own_files(by_hand)
    assert len(pq.read_table(asked_for)) == len(built[1][1])
    for episodes, expected in built:
        assert as_lists(load_episodes(store, version=episodes.version)) == expected

    command("prune", "--store", store)
    assert [place for place, (episodes, _) in enumerate(built) if has_own_files(episodes)] == [12]


def test_a_scheduled_run_removes_the_snapshots_that_are_too_old(tmp_path):
    for day in (20, 50, 80, 110):
        scheduled_build(tmp_path / "store", log_until(tmp_path, day))
    expected = as_lists(load_episodes(tmp_path / "store", "2001-03"))
    scheduled_build(tmp_path / "store", log_until(tmp_path, 118), Retention(before="2001-03"))
    assert BuildLog(Store(tmp_path / "store")).periods == ["2001-03", "2001-04"]
    assert as_lists(load_episodes(tmp_path / "store", "2001-03")) == expected


def test_a_tiny_snapshot_keeps_files_of_its_own(tmp_path):
    first = [(1, 59, 1, JANUARY_2001 - DAY), (2, 58, 5, JANUARY_2001 - DAY), (2, 57, 5, JANUARY_2001 - DAY)]
    ratings = [*first, *some_ratings(users=range(3, 12), days=150)]
    backfill(tmp_path / "store", write_log(tmp_path / "log", ratings, MOVIES))
    command("prune", "--store", tmp_path / "store")
    assert sharing(tmp_path / "store") == MONTHS


@pytest.mark.slow
def test_files_are_shared_on_s3(tmp_path, log, bucket):
    store = f"{bucket}/sharing"
    build_plain(store, log, "2001-02")
    backfill(store, log)
    command("prune", "--store", store)
    assert sharing(store) == MONTHS[:-1]
    for month in MONTHS:
        assert as_lists(load_episodes(store, month)) == as_lists(build_plain(tmp_path / month, log, month))
