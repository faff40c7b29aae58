"""`movielens-assets ui`, with the real webserver and daemon."""

import json
import signal
import urllib.request
from contextlib import contextmanager
from itertools import pairwise

import pytest

from movielens_assets import load_episodes
from movielens_assets.common.periods import current_period, period_range
from movielens_assets.store import Store
from movielens_assets_tests.browser import chromium, page  # noqa: F401
from movielens_assets_tests.building import COMMAND, DAY, JANUARY_2001, build_plain, run_command, write_log
from movielens_assets_tests.processes import free_port, started, wait_for

pytestmark = pytest.mark.slow
MONTHS = ["2001-01", "2001-02", "2001-03"]
REPOSITORY = {"repositoryLocationName": "movielens_assets.definitions", "repositoryName": "__repository__"}
SNAPSHOT_ASSETS = [
    *("recipe", "raw_users", "raw_movies", "raw_ratings", "ratings_as_of", "user_encoder", "movie_encoder"),
    *("context_encoder", "rating_scaler", "encoded_users", "encoded_movies", "scaled_ratings", "episodes"),
]


class Dagster:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            return next(iter(json.load(response)["data"].values()))

    def runs(self):
        found = self.ask(
            "{ runsOrError { ... on Runs { results {"
            "id status jobName startTime endTime tags { key value } } } } }"
        )
        return [run | {tag["key"]: tag["value"] for tag in run["tags"]} for run in found["results"]]

    def finished(self, count, **tags):
        def ready():
            runs = [run for run in self.runs() if all(run.get(f"dagster/{k}") == v for k, v in tags.items())]
            assert not any(run["status"] == "FAILURE" for run in runs)
            return runs if [run["status"] for run in runs].count("SUCCESS") == len(runs) >= count else None

        return wait_for(ready, every=1)

    def staleness(self, asset, month):
        query = "query($key: AssetKeyInput!, $month: String) { assetNodeOrError(assetKey: $key) {"
        query += "... on AssetNode { staleStatus(partition: $month) } } }"
        return self.ask(query, key={"path": [asset]}, month=month)["staleStatus"]

    def launch(self, job, **parameters):
        query = "mutation($p: ExecutionParams!) { launchRun(executionParams: $p) { __typename } }"
        count = len(self.runs())
        selector = REPOSITORY | {"jobName": job} | parameters.pop("selector", {})
        assert self.ask(query, p={"selector": selector, **parameters})["__typename"] == "LaunchRunSuccess"
        self.finished(count + 1)


@contextmanager
def serving(*arguments, **options):
    port = free_port()
    with started(COMMAND, "ui", *arguments, "--port", port, **options) as ui:
        assert f"http://127.0.0.1:{port}" in ui.process.stdout.readline(), ui.process.stderr.read()
        yield Dagster(port)
        assert ui.listening_addresses("dagster") == {"127.0.0.1"}
        ui.members()
        ui.process.send_signal(signal.SIGINT)
        assert ui.process.wait() == 0
        wait_for(lambda: not ui.members(), seconds=10)


def test_materialize_in_a_browser(tmp_path, page):  # noqa: F811
    title = "<b>Bold</b> **and** [a link](http://127.0.0.1:1/)"
    log = write_log(
        tmp_path / "log", [(1, 1, 4, JANUARY_2001), (2, 1, 5, JANUARY_2001)], [(1, title, "Drama")]
    )
    page.set_default_timeout(120_000)
    with serving(log, cwd=tmp_path) as dagster:
        page.goto(f"{dagster.url}/locations/movielens_assets.definitions/jobs/build_snapshot")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Latest").click()
        page.get_by_role("button", name="Launch 1 run").click()
        dagster.finished(2)  # after the one in which `ui` read the source
        episodes = load_episodes(tmp_path / "movielens-store" / "log")
        assert (episodes.as_of, episodes.steps) == (current_period(), 2)

        page.goto(f"{dagster.url}/runs/{dagster.runs()[0]['id']}")
        page.get_by_text("Success", exact=True).first.wait_for()
        page.goto(f"{dagster.url}/assets/episodes")
        page.get_by_text(episodes.version, exact=True).first.wait_for()
        page.get_by_text("observation_width").wait_for()
        page.goto(f"{dagster.url}/assets/raw_movies")
        page.get_by_text(title, exact=True).wait_for()
        page.close()
    page.console_errors.clear()  # Dagster's own page logs some; outside requests still fail the test


def test_backfill_sensor_staleness_and_schedule_on_s3(tmp_path, bucket):
    ratings = [(month, month, month, JANUARY_2001 + 31 * DAY * (month - 1)) for month in (1, 2, 3)]
    log, store = write_log(tmp_path / "log", ratings), Store(f"{bucket}/served")
    build_plain(store.url, log, "2001-01", history_length=3)
    # So that the UI offers a month before the first rating.
    store.put("store.json", store.info().model_copy(update={"first_period": "2000-12"}))

    with serving(
        "--store",
        store.url,
        env={"MOVIELENS_QUIET_SECONDS": "2", "MOVIELENS_SCHEDULE": "* * * * *"},
        cwd=tmp_path,
    ) as dagster:
        request = {
            "partitionNames": ["2000-12", *MONTHS],
            "assetSelection": [{"path": [name]} for name in SNAPSHOT_ASSETS],
        }
        query = "mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) {"
        backfill = dagster.ask(query + "... on LaunchBackfillSuccess { backfillId } } }", p=request)[
            "backfillId"
        ]
        query = "query($id: String!) { partitionBackfillOrError(backfillId: $id) {"
        query += "... on PartitionBackfill { status } } }"
        wait_for(lambda: dagster.ask(query, id=backfill)["status"] != "REQUESTED", seconds=300, every=1)
        assert dagster.ask(query, id=backfill)["status"] == "COMPLETED_SUCCESS"
        before = [load_episodes(store.url, month) for month in MONTHS]
        assert [episodes.steps for episodes in before] == [1, 2, 3]
        spans = sorted((run["startTime"], run["endTime"]) for run in dagster.runs())
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
        assert dagster.staleness("episodes", "2001-03") == "FRESH"

        (log / "ratings-late.csv").write_text(
            f"user_id,movie_id,rating,timestamp\n9,1,2,{JANUARY_2001 + 40 * DAY}\n"
        )
        dagster.launch("read_source")
        assert dagster.staleness("ratings_as_of", "2001-03") == "STALE"
        assert dagster.staleness("raw_movies", None) == "FRESH"

        (log / "ratings-later.csv").write_text(
            f"user_id,movie_id,rating,timestamp\n8,1,2,{JANUARY_2001 + 41 * DAY}\n"
        )
        sensor = REPOSITORY | {"sensorName": "source_changes"}
        query = "mutation($s: SensorSelector!) { startSensor(sensorSelector: $s) {"
        started_sensor = dagster.ask(query + "... on Sensor { sensorState { id } } } }", s=sensor)
        runs = dagster.finished(3, sensor_name="source_changes")
        assert sorted(run.get("dagster/partition", run["jobName"]) for run in runs) == [
            *MONTHS[1:],
            "read_source",
        ]
        after = [load_episodes(store.url, month) for month in MONTHS]
        assert [episodes.steps for episodes in after] == [1, 4, 5]
        assert after[0].version == before[0].version

        with (log / "ratings.csv").open("a") as file:
            file.write(f"1,2,5,{JANUARY_2001 + 400 * DAY}\n")
        # As at the turn of a month, the newest snapshot is the month before, and lacks a rating.
        closing = period_range("2001-01", current_period())[-2]
        dagster.ask(
            "mutation($id: String!) { stopSensor(id: $id) { __typename } }",
            id=started_sensor["sensorState"]["id"],
        )
        build_plain(store.url, log, closing, history_length=3)
        with (log / "ratings.csv").open("a") as file:
            file.write(f"1,3,5,{JANUARY_2001 + 401 * DAY}\n")
        schedule = REPOSITORY | {"scheduleName": "daily_refresh"}
        dagster.ask(
            "mutation($s: ScheduleSelector!) { startSchedule(scheduleSelector: $s) { __typename } }",
            s=schedule,
        )
        dagster.finished(2, schedule_name="daily_refresh")
        assert load_episodes(store.url, closing).steps == 7
        newest = load_episodes(store.url)
        assert (newest.as_of, newest.steps) == (current_period(), 7)
        assert {episodes.recipe.history_length for episodes in [*after, newest]} == {3}


def test_a_killed_ui_takes_dagster_with_it_and_a_second_one_is_refused(tmp_path):
    store = build_plain(tmp_path / "store", write_log(tmp_path / "log", [(1, 1, 4, JANUARY_2001)])).store.url
    port = free_port()
    with started(COMMAND, "ui", "--store", store, "--port", port) as ui:
        assert str(port) in ui.process.stdout.readline()
        second = run_command("ui", "--store", store, "--port", free_port(), expect=1)
        assert f"running already, at http://127.0.0.1:{port}" in second.stderr
        assert ui.titled("dagster")
        ui.process.kill()
        wait_for(lambda: not ui.members(), seconds=60)
