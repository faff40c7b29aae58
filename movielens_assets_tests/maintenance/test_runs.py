"""Dagster's runs share files and tidy, and its record of them follows the store."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pyarrow.parquet as pq
import pytest

from movielens_assets import MovieLensError, load_episodes
from movielens_assets.cluster import ensure_ray
from movielens_assets.common import progress
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.instance import open_instance
from movielens_assets.store import BuildLog
from movielens_assets_tests.building import DAY, QUIET, build_plain, tick_of, write_log
from movielens_assets_tests.maintenance.upkeep import MONTHS, MOVIES, command, has_own_files, some_ratings

pytestmark = pytest.mark.slow
RATINGS = some_ratings()
EPISODES = dg.AssetKey("episodes")


@pytest.fixture
def store(tmp_path):
    ensure_ray()
    return build_plain(tmp_path / "store", write_log(tmp_path / "log", RATINGS, MOVIES), MONTHS[0]).store


def build_month(store, instance, month, tags, config=None):
    job = build_definitions(store=store.url).resolve_job_def("build_snapshot")
    return job.execute_in_process(QUIET | (config or {}), instance, month, tags=tags)


def shown(instance, month):
    (latest,) = instance.fetch_materializations(dg.AssetRecordsFilter(EPISODES, [month]), 1).records
    return latest.asset_materialization


def test_the_runs_of_a_backfill_in_the_ui_join_once(store):
    joins = []
    with (
        dg.DagsterInstance.ephemeral() as instance,
        progress.listening(lambda label, done, total: joins.append((label, done == total))),
    ):
        for month in MONTHS[1:]:
            build_month(store, instance, month, {"dagster/backfill": "b"})
        assert joins.count(("Joining episodes", True)) == 1
        assert [has_own_files(load_episodes(store.url, month)) for month in MONTHS[1:]] == [
            False,
            False,
            True,
        ]
        assert "path" not in shown(instance, "2001-02").metadata  # the shared files hold later rows

        build_month(store, instance, "2001-02", {}, {"ops": {"episodes": {"config": {"own_files": True}}}})
        written = pq.read_table(shown(instance, "2001-02").metadata["path"].value)
        assert sum(map(len, written["actions"].to_pylist())) == load_episodes(store.url, "2001-02").steps


def test_each_partition_of_the_commands_backfill_shows_its_own_version_until_it_is_pruned(store, tmp_path):
    command("backfill", tmp_path / "log", "--store", store.url)
    with open_instance(store) as instance:
        for month in MONTHS:
            episodes, event = load_episodes(store.url, month), shown(instance, month)
            assert event.tags["dagster/data_version"] == episodes.version
            assert event.metadata["steps"].value == episodes.steps

    listed = command("prune", "--before", "2001-03", "--store", store.url, input="n\n", expect=1)
    assert "2001-02" in listed and BuildLog(store).periods == MONTHS
    command("prune", "--before", "2001-03", "--yes", "--store", store.url)
    with pytest.raises(MovieLensError, match="2001-02"):
        load_episodes(store.url, "2001-02")
    with open_instance(store) as instance:
        for asset in ("episodes", "movie_encoder"):
            assert instance.get_materialized_partitions(dg.AssetKey(asset)) == set(MONTHS[2:])
        assert (
            shown(instance, "2001-03").tags["dagster/data_version"]
            == load_episodes(store.url, "2001-03").version
        )


def test_scheduled_runs_bound_the_snapshots_and_the_history_of_runs(store, tmp_path, monkeypatch):
    monkeypatch.setenv("MOVIELENS_KEEP_RUNS", "2")
    config = {"resources": {"movielens_store": {"config": {"keep_periods": 3}}}}
    with open_instance(store) as instance:
        for month in [*MONTHS[1:], MONTHS[-1]]:
            build_month(store, instance, month, {"dagster/schedule_name": "daily_refresh"}, config)
        assert instance.get_runs_count() == 2
        assert BuildLog(store).periods == MONTHS[1:]
        assert instance.get_materialized_partitions(EPISODES) == set(MONTHS[1:])
    assert [has_own_files(load_episodes(store.url, month)) for month in MONTHS[1:]] == [False, True, True]


def test_a_tick_that_is_evaluated_after_midnight_builds_its_own_day(tmp_path):
    last_night = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(minutes=1)
    log = write_log(tmp_path / "log", [(1, 1, 4, int(last_night.timestamp()) - 2 * DAY)])
    store = build_plain(tmp_path / "store", log, period="day").store
    write_log(log, [(1, 1, 4, int(last_night.timestamp()) - 2 * DAY), (1, 2, 3, int(last_night.timestamp()))])
    requests = tick_of(build_definitions(store=store.url), "daily_refresh", at=last_night).run_requests
    assert requests[-1].partition_key == last_night.date().isoformat()
