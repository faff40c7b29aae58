"""A project's own assets as the source, and the automation conditions that follow them."""

import dagster as dg
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.cluster import ensure_ray
from movielens_assets.common.errors import MovieLensError
from movielens_assets.common.periods import current_period
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS
from movielens_assets.ratings.raw_tables import RAW_ASSETS, store_recipe
from movielens_assets.store import BuildLog, Store
from movielens_assets_tests.building import QUIET, build_plain, data_files, tick_of
from movielens_assets_tests.sources.test_streams import MOVIES, USERS, log

READING = {"recipe", *RAW_ASSETS}
BY_CONDITION = {"dagster/auto_materialize": "true"}


class Project:
    """Two upstream assets, whose values a test sets, and our graph below them."""

    def __init__(self, folder, instance, partitions=None, **options):
        self.values = {"events": log(), "films": MOVIES}
        self.folder, self.instance, self.partitions = folder, instance, partitions
        self.store = Store(folder / "store")
        self.cursor = None
        self.define(**options)

    def define(self, **options):
        @dg.asset(key=["raw", "events"], partitions_def=self.partitions, io_manager_key="theirs")
        def events():
            return self.values["events"]

        @dg.asset(io_manager_key="theirs")
        def films():
            return self.values["films"]

        USERS.to_csv(self.folder / "people.csv", index=False)
        source = {"ratings": events.key, "movies": films.key, "users": self.folder / "people.csv"}
        ours = build_definitions(source, self.store.url, first_month="2001-01", **options)
        theirs = {"theirs": dg.FilesystemIOManager(base_dir=str(self.folder / "warehouse"))}
        self.defs = dg.Definitions.merge(ours, dg.Definitions(assets=[events, films], resources=theirs))

    def run(self, *assets, partition=None, **options):
        keys = [dg.AssetKey.from_user_string(asset) for asset in assets]
        job = self.defs.resolve_implicit_global_asset_job_def()
        return job.execute_in_process(QUIET, self.instance, partition, asset_selection=keys, **options)

    def build(self, period):
        ensure_ray()
        job = self.defs.resolve_job_def("build_snapshot")
        return job.execute_in_process(QUIET, self.instance, period)

    def requested(self):
        """What the conditions ask for at their next tick."""
        result = dg.evaluate_automation_conditions(self.defs, self.instance, cursor=self.cursor)
        self.cursor = result.cursor
        keys = self.defs.resolve_asset_graph().get_all_asset_keys()
        asked = {key.path[-1]: result.get_requested_partitions(key) for key in keys}
        assert set().union(*asked.values()) <= {None, current_period("month")}
        return {name for name, partitions in asked.items() if partitions}

    def refresh(self):
        ensure_ray()
        assert self.requested() == READING
        self.run(*READING, tags=BY_CONDITION)
        assert self.requested() == set(SNAPSHOT_ASSETS)
        self.run(*SNAPSHOT_ASSETS, partition=current_period("month"), tags=BY_CONDITION)
        assert self.requested() == set()
        return load_episodes(self.store.url)


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.mark.slow
def test_partitioned_and_whole_assets_give_the_episodes_of_their_rows(tmp_path, instance):
    partitions = dg.StaticPartitionsDefinition(["a", "b", "empty", "missing"])
    project = Project(tmp_path, instance, partitions, recipe={"history_length": 3})
    for partition, rows in {"a": log()[:200], "b": log()[150:], "empty": pd.DataFrame()}.items():
        project.values["events"] = rows
        project.run("raw/events", partition=partition)
    project.run("films")
    project.build("2001-03")

    tables = {"ratings": log(), "movies": MOVIES, "users": USERS}
    expected = build_plain(tmp_path / "plain", tables, history_length=3)
    assert load_episodes(project.store.url).version == expected.version
    assert project.store.info().source == "<asset raw/events>"
    graph = project.defs.resolve_asset_graph()
    parents = {
        name: {key.path[-1] for key in graph.get(dg.AssetKey(name)).parent_keys} for name in RAW_ASSETS
    }
    assert parents == {
        "raw_ratings": {"recipe", "events"},
        "raw_movies": {"recipe", "films"},
        "raw_users": {"recipe"},
    }
    assert project.run("raw_users").success

    project.values["events"] = log()[150:].assign(timestamp="soon")
    project.run("raw/events", partition="b")
    with pytest.raises(dg.Failure, match="the asset raw/events, partition b, row 1: timestamp 'soon'"):
        project.run(*READING)


@pytest.mark.parametrize(
    ("asset", "value", "message"),
    [
        ("raw/events", "events.csv", "the asset raw/events is no table: its type is str"),
        ("raw/events", log().drop(columns="timestamp"), "the asset raw/events: .*time"),
        ("films", MOVIES[["title"]], "the asset films: no column is called movie_id"),
    ],
    ids=["no table", "no time", "no id"],
)
def test_a_bad_value_is_named_and_changes_nothing(tmp_path, instance, asset, value, message):
    def contents():
        return {path: path.read_bytes() for path in project.store.folder.rglob("*") if path.is_file()}

    project = Project(tmp_path, instance)
    project.run("raw/events", "films", *READING)
    before = contents()
    project.values[asset.split("/")[-1]] = value
    with pytest.raises(dg.Failure, match=message):
        project.run(asset, *READING)
    assert contents() == before


@pytest.mark.slow
def test_conditions_follow_the_upstream_assets_and_the_declared_recipe(tmp_path, instance, monkeypatch):
    project = Project(tmp_path, instance, recipe={"history_length": 3})
    assert project.defs.resolve_sensor_def("upstream_changes").default_status.value == "STOPPED"
    project.values["events"] = log()[:200]
    project.run("raw/events")
    assert project.requested() == set()  # the films are missing
    project.run("films")
    first = project.refresh()
    assert (first.steps, first.recipe.history_length, first.record.scheduled) == (200, 3, True)
    first_files = data_files(project.store.url)

    # Without a declared recipe the store's is kept. The settings' limits apply, as for the schedule.
    (tmp_path / "other.toml").write_text("history_length = 9")
    monkeypatch.setenv("MOVIELENS_RECIPE", str(tmp_path / "other.toml"))
    monkeypatch.setenv("MOVIELENS_KEEP_VERSIONS", "1")
    project.define()
    project.values["events"] = log()
    project.run("raw/events")
    second = project.refresh()
    assert (second.steps, second.recipe.history_length) == (300, 3)
    assert [entry.episodes for entry in BuildLog(project.store).versions()] == [second.version]
    assert first_files.keys() - data_files(project.store.url).keys()

    project.define(recipe={"history_length": 4})
    assert project.refresh().recipe.history_length == 4


def test_conditions_lose_no_change_and_build_nothing_after_a_refusal(tmp_path, instance):
    project = Project(tmp_path, instance, recipe={"history_length": 3})
    project.values["events"] = None
    project.run("raw/events", "films")
    assert project.requested() == READING
    assert not project.run(*READING, raise_on_error=False).success
    assert project.requested() == set()
    assert store_recipe(project.store) is None

    project.values["events"] = log()
    project.run("raw/events")
    assert project.requested() == READING
    project.run(*READING)
    project.run("raw/events")  # this comes before the tick that learns of the request
    assert project.requested() == set(SNAPSHOT_ASSETS)
    assert project.requested() == READING
    assert store_recipe(project.store).history_length == 3


def test_the_schedule_runs_only_where_it_can_load_the_source(tmp_path, instance):
    project = Project(tmp_path, instance)
    project.run("raw/events", "films", *READING)
    (request,) = tick_of(project.defs, "daily_refresh").run_requests
    assert request.partition_key == current_period("month")
    elsewhere = build_definitions(store=project.store.url)
    assert "the Dagster asset raw/events" in tick_of(elsewhere, "daily_refresh").skip_message
    with pytest.raises(dg.Failure, match="only a run of its own project can load"):
        elsewhere.resolve_job_def("read_source").execute_in_process(QUIET)


def test_period_and_wrong_arguments(tmp_path):
    daily = build_definitions("demo", tmp_path, period="day")
    assert daily.resolve_assets_def("episodes").partitions_def.get_first_partition_key() == "2023-01-01"
    for arguments, message in [
        ({"period": "week"}, "month or day"),
        ({"period": "day", "first_month": "2023-01"}, "must be a day too"),
        ({"recipe": {"history": 3}}, "Did you mean history_length"),
        ({"source": log()}, "a path or an AssetKey, not a DataFrame"),
    ]:
        with pytest.raises(MovieLensError, match=message):
            build_definitions(**{"source": "demo", "store": tmp_path} | arguments)
