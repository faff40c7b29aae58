"""What Dagster records agrees with the store, in runs such as the UI launches."""

import json

import dagster as dg
import pytest
from click.testing import CliRunner

from movielens_assets import MovieLensError, load_episodes
from movielens_assets.cli.main import main
from movielens_assets.common.periods import current_period
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.instance import open_instance
from movielens_assets.episodes.checks import CHECKS, STORE_CHECKS
from movielens_assets.sources import open_source
from movielens_assets.store import Store
from movielens_assets_tests.building import (
    DAY,
    JANUARY_2001,
    QUIET,
    build_plain,
    read_source,
    run_command,
    tick_of,
    write_log,
)
from movielens_assets_tests.processes import free_port

pytestmark = pytest.mark.slow
RATINGS = [(1, 1, 4, JANUARY_2001), (1, 2, 3, JANUARY_2001 + 40 * DAY)]
BACKFILL = {"dagster/backfill": "b"}


@pytest.fixture
def instance():
    with dg.instance_for_test() as opened:
        yield opened


@pytest.fixture
def definitions(tmp_path):
    build_plain(tmp_path / "store", write_log(tmp_path / "log", RATINGS), "2001-01")
    return build_definitions(store=tmp_path / "store")


def run(definitions, instance, month=None, only=None, tags=None, **ops):
    job = (
        definitions.resolve_job_def("build_snapshot")
        if only is None
        else definitions.resolve_implicit_global_asset_job_def()
    )
    config = QUIET | {"ops": {name: {"config": values} for name, values in ops.items()}}
    selection = [dg.AssetKey(name) for name in only] if only else None
    return job.execute_in_process(
        config, instance, month, raise_on_error=False, asset_selection=selection, tags=tags
    )


def checks_of(instance, asset):
    """Whether each check's latest result, which the UI shows, is a pass."""
    names = [each.__name__ for each in CHECKS] if asset == "episodes" else [STORE_CHECKS[asset].__name__]
    keys = {name: dg.AssetCheckKey(dg.AssetKey(asset), name) for name in names}
    latest = {name: instance.get_latest_asset_check_evaluation_record(key) for name, key in keys.items()}
    return {name: record.status.value == "SUCCEEDED" for name, record in latest.items()}


def test_a_materialized_recipe_is_the_next_builds(definitions, instance, tmp_path):
    run(definitions, instance, only=["recipe"], recipe={"set": ["history_length=20"]})
    assert checks_of(instance, "recipe") == {"snapshots_use_the_recipe": False}
    run(definitions, instance, "2001-01")
    assert load_episodes(tmp_path / "store").recipe.history_length == 20
    assert checks_of(instance, "recipe")["snapshots_use_the_recipe"]


def test_a_backfill_that_leaves_a_built_month_empty(definitions, instance, tmp_path):
    result = run(definitions, instance, "2001-01", tags=BACKFILL, recipe={"set": ["min_user_ratings=2"]})
    shown = instance.get_latest_materialization_event(dg.AssetKey("episodes")).asset_materialization
    assert (result.success, shown.metadata["dagster/row_count"].value) == (True, 0)
    with pytest.raises(MovieLensError, match="no episodes"):
        load_episodes(tmp_path / "store", "2001-01")


def test_a_whole_backfill_of_the_newest_month_accounts_for_every_asset(definitions, instance):
    pytest.importorskip("torch", reason="needs the rllib extra")
    result = run(definitions, instance, "2001-02", only=[], tags=BACKFILL, policies={"updates": 2})
    made = {
        event.asset_key: event.materialization.metadata for event in result.get_asset_materialization_events()
    }
    assert (result.success, set(made)) == (True, definitions.resolve_asset_graph().get_all_asset_keys())
    assert "nothing is held out" in made[dg.AssetKey("evaluation")]["skipped"].value


@pytest.mark.parametrize("mistake", ["key", "line"])
def test_a_mistake_heads_the_run_and_leaves_the_checks_alone(definitions, instance, tmp_path, mistake):
    if mistake == "line":
        write_log(tmp_path / "log", [*RATINGS, (1, 3, "five", JANUARY_2001)])
    result = run(definitions, instance, "2001-01", recipe={"set": ["histroy_length=2"] * (mistake == "key")})
    assert not result.success
    assert {"key": "Did you mean history_length?", "line": "line 4"}[mistake] in instance.get_run_by_id(
        result.run_id
    ).tags["error"]
    assert all(checks_of(instance, "episodes").values())


def test_the_commands_refused_file_is_a_failed_run(tmp_path):
    log = write_log(tmp_path / "log", [(1, 3, "five", JANUARY_2001)])
    run_command("build", log, "--store", tmp_path / "store", expect=1)
    with open_instance(Store(tmp_path / "store")) as instance:
        (failed,) = instance.get_runs()
    assert (failed.is_failure, "line 2" in failed.tags["error"]) == (True, True)


def test_the_sensor_says_what_is_outdated_and_tries_a_cancelled_run_again(definitions, instance, tmp_path):
    def tick():
        cursor = json.dumps({"signature": open_source(str(tmp_path / "log")).signature(), "since": 0})
        context = dg.build_sensor_context(instance, cursor, definitions=definitions)
        return definitions.resolve_sensor_def("source_changes").evaluate_tick(context)

    assert "No snapshot holds the ratings of 2001-02" in tick().skip_message
    read_source(tmp_path / "store", write_log(tmp_path / "log", [*RATINGS, (2, 1, 4, JANUARY_2001)]))
    for _ in range(3):
        (request,) = tick().run_requests
        queued = instance.add_run(dg.DagsterRun("build_snapshot", tags={"dagster/run_key": request.run_key}))
        assert tick().skip_message == "Outdated: 2001-01. Runs are under way."
        instance.report_run_canceled(queued)
    assert "Outdated: 2001-01. 3 runs have not" in tick().skip_message


def test_the_schedule_asks_once_while_its_run_waits(definitions, instance):
    def tick():
        return tick_of(definitions, "daily_refresh", instance)

    (request,) = tick().run_requests
    instance.add_run(dg.DagsterRun("build_snapshot", tags=request.tags))
    assert tick().skip_message == f"A run for {current_period()} is waiting already."


@pytest.mark.parametrize(("setting", "versions"), [("", 4), ("2", 2)])
def test_scheduled_runs_remove_old_versions_only_if_asked(
    definitions, tmp_path, monkeypatch, setting, versions
):
    monkeypatch.setenv("MOVIELENS_KEEP_VERSIONS", setting)
    store, month = tmp_path / "store", current_period()
    made = [build_plain(store, tmp_path / "log", month, seed=seed).version for seed in range(3)]
    write_log(tmp_path / "log", [*RATINGS, (2, 1, 4, JANUARY_2001 + 50 * DAY)])
    (request,) = tick_of(definitions, "daily_refresh").run_requests
    definitions.resolve_job_def("build_snapshot").execute_in_process(
        request.run_config | QUIET, partition_key=month
    )
    listed = CliRunner().invoke(main, ["list", "--store", str(store)]).stdout
    assert (listed.count(f"\n{month} "), "The store takes" in listed) == (versions, True)
    assert (load_episodes(store).steps, load_episodes(store, version=made[-1]).steps) == (3, 2)
    assert load_episodes(store, "2001-01").steps == 1


@pytest.mark.parametrize("setting", [{"MOVIELENS_SCHEDULE": "daily"}, {"MOVIELENS_QUIET_SECONDS": "soon"}])
def test_a_wrong_setting_is_named_in_the_terminal(definitions, tmp_path, setting):
    errors = run_command(
        "ui", "--store", tmp_path / "store", "--port", free_port(), env=setting, expect=1
    ).stderr
    assert all(text in errors for text in next(iter(setting.items())))
