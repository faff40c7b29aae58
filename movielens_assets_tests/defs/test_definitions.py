"""The code location, with runs in this process."""

import json
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from movielens_assets import MovieLensError, load_episodes
from movielens_assets.common.periods import current_period, period_range
from movielens_assets.config.recipe import Recipe
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.factory import definitions_from_settings
from movielens_assets.episodes.publish import publish_recipe
from movielens_assets.ratings.raw_tables import store_recipe
from movielens_assets.sources import open_source
from movielens_assets.store import Store
from movielens_assets_tests.building import (
    DAY,
    JANUARY_2001,
    build_plain,
    build_with_dagster,
    read_source,
    tick_of,
    write_log,
)

PARENTS = {
    "recipe": "",
    "raw_users": "recipe",
    "raw_movies": "recipe",
    "raw_ratings": "recipe",
    "ratings_as_of": "raw_ratings recipe",
    "user_encoder": "raw_users ratings_as_of recipe",
    "movie_encoder": "raw_movies ratings_as_of recipe",
    "rating_scaler": "ratings_as_of recipe",
    "context_encoder": "ratings_as_of recipe",
    "encoded_users": "raw_users user_encoder",
    "encoded_movies": "raw_movies movie_encoder",
    "scaled_ratings": "ratings_as_of rating_scaler recipe",
    "episodes": "encoded_users encoded_movies context_encoder scaled_ratings recipe",
}


def run(definitions, month, only=None, **options):
    selection = only and [dg.AssetKey(name) for name in only]
    job = definitions.resolve_job_def("build_snapshot")
    return job.execute_in_process(partition_key=month, asset_selection=selection, **options)


def test_the_graph_loads_with_no_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    definitions = definitions_from_settings()
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    for name, parents in PARENTS.items():
        node = graph.get(dg.AssetKey(name))
        assert {key.path[0] for key in node.parent_keys} == set(parents.split())
        assert node.description.startswith("Synthetic demo data. ")
        assert (bool(node.code_version), node.is_partitioned) == (True, parents not in ("", "recipe"))
    months = graph.get(dg.AssetKey("episodes")).partitions_def.get_partition_keys()
    assert (months[0], months[-1]) == ("2023-01", current_period())
    assert list(tmp_path.iterdir()) == []


def test_loading_it_imports_no_heavy_library(tmp_path):
    program = "import sys, movielens_assets.definitions\n"
    program += "print({'ray', 'torch', 'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "set()\n"


@pytest.mark.slow
def test_what_the_ui_shows_and_steps_in_separate_runs(tmp_path):
    earlier = build_plain(tmp_path, "demo", "2023-02")
    definitions = build_definitions(store=tmp_path)
    assert run(definitions, "2023-02").success
    result = run(definitions, "2023-03", only=list(PARENTS)[:-1])
    last = run(definitions, "2023-03", only=["episodes"])
    episodes = load_episodes(tmp_path)

    made = [*result.get_asset_materialization_events(), *last.get_asset_materialization_events()]
    shown, events = {}, {event.asset_key.path[0]: event.materialization for event in made}
    for name, parents in PARENTS.items():
        event = events[name]
        shown[name] = {key: value.value for key, value in event.metadata.items()}
        assert {"dagster/row_count", "dagster/column_schema", "preview"} <= shown[name].keys()
        assert ("dagster/column_lineage" in shown[name]) == (parents not in ("", "recipe"))
        assert event.tags["dagster/data_version"] == shown[name]["version"]
    assert all(shown[asset]["version"] == version for asset, version in episodes.manifest.uses.items())
    assert shown["scaled_ratings"]["dagster/row_count"] == shown["episodes"]["steps"] == episodes.steps
    new_movies = set(episodes.encoders.movie_encoder.movie_ids) - set(
        earlier.encoders.movie_encoder.movie_ids
    )
    assert shown["movie_encoder"]["new_since_previous"]["movie"]["count"] == len(new_movies) > 0
    assert [check.passed for check in last.get_asset_check_evaluations()] == [True] * 7
    assert shown["episodes"]["recipe"] == "defaults"
    assert json.loads(Path(shown["movie_encoder"]["path"]).read_text())["genres"]

    run(
        definitions,
        "2023-03",
        ["recipe"],
        run_config={"ops": {"recipe": {"config": {"set": ["min_user_ratings=30"]}}}},
    )
    with pytest.raises(MovieLensError, match="changed after scaled_ratings"):
        run(definitions, "2023-03", only=["episodes"])


@pytest.mark.slow
def test_a_run_doesnt_undo_a_recipe_that_was_recorded_meanwhile(tmp_path):
    build_plain(tmp_path, "demo")
    definitions = build_definitions(store=tmp_path)

    @dg.success_hook
    def rival(context):
        if context.op.name == "recipe":
            build_plain(tmp_path, "demo", "2023-05", seed=4)

    definitions.resolve_job_def("build_snapshot").with_hooks({rival}).execute_in_process(
        partition_key="2023-12"
    )
    assert (load_episodes(tmp_path).recipe.seed, store_recipe(Store(tmp_path)).seed) == (0, 4)


def test_a_month_before_the_first_rating_is_skipped(tmp_path):
    log = write_log(tmp_path / "log", [(1, 1, 4, JANUARY_2001)])
    result = run(build_definitions(log, tmp_path / "store"), "1999-01")
    assert result.success
    assert len(result.get_asset_materialization_events()) == 4


@pytest.mark.slow
def test_materialize_all_skips_what_doesnt_apply_unless_it_is_asked_for(tmp_path):
    log = write_log(tmp_path / "log", [(1, 1, 4, JANUARY_2001)])
    definitions = build_definitions(log, tmp_path / "store")
    options = {"resources": definitions.resources, "partition_key": "2001-01"}
    config = {"ops": {"recipe": {"config": {"set": ["observation=candidate"]}}}}
    result = dg.materialize(definitions.assets, config, **options)
    made = {event.asset_key.path[0] for event in result.get_asset_materialization_events()}
    assert (result.success, "rllib_transitions" in made, "policies" in made) == (True, True, False)
    with pytest.raises(MovieLensError, match="candidate layout"):
        dg.materialize(definitions.assets, selection=["policies"], **options)


@pytest.mark.slow
def test_a_users_asset_gets_a_lazy_dataset(tmp_path):
    episodes = build_plain(tmp_path, "demo")
    definitions = build_definitions(store=tmp_path)
    months = definitions.resolve_asset_graph().get(dg.AssetKey("episodes")).partitions_def
    seen = []

    @dg.asset(partitions_def=months)
    def mine(episodes) -> None:
        seen.extend([type(episodes).__name__, episodes.count()])

    dg.materialize(
        [*definitions.assets, mine],
        selection=[mine],
        resources=definitions.resources,
        partition_key="2023-12",
    )
    assert seen == ["Dataset", len(episodes)]


def test_a_run_keeps_its_inputs_whatever_another_publishes(tmp_path):
    definitions = build_definitions("demo", tmp_path)
    seen = []

    @dg.asset(deps=["recipe"])
    def rival() -> None:
        config = {"ops": {"recipe": {"config": {"set": ["seed=9"]}}}}
        dg.materialize(definitions.assets, config, selection=["recipe"], resources=definitions.resources)

    @dg.asset(deps=[rival])
    def later(recipe: Recipe) -> None:
        seen.append(recipe.seed)

    assets = [*definitions.assets, rival, later]
    dg.materialize(assets, selection=["recipe", "rival", "later"], resources=definitions.resources)
    dg.materialize(assets, selection=["later"], resources=definitions.resources)
    assert seen == [0, 9]


def test_the_schedule_skips_only_when_nothing_changed(tmp_path):
    log = write_log(tmp_path / "log", [(1, 1, 4, JANUARY_2001)])
    build_plain(tmp_path / "store", log)
    definitions = build_definitions(store=tmp_path / "store")

    def tick():
        read_source(tmp_path / "store")
        return tick_of(definitions, "daily_refresh")

    assert "Nothing changed" in tick().skip_message
    write_log(log, [(1, 1, 4, JANUARY_2001), (1, 2, 4, JANUARY_2001 + 40 * DAY)])
    assert [request.partition_key for request in tick().run_requests] == [current_period()]
    last_month = period_range("2001-01", current_period())[-2]
    build_plain(tmp_path / "store", log, last_month, seed=1)
    publish_recipe(Store(tmp_path / "store"), Recipe())
    assert [request.partition_key for request in tick().run_requests] == [last_month, current_period()]


def test_the_sensor_tries_a_failed_run_three_times(tmp_path):
    log = write_log(tmp_path / "log", [(1, 1, 4, JANUARY_2001)])
    definitions = build_definitions(log, tmp_path / "store")
    cursor, keys = json.dumps({"signature": open_source(str(log)).signature(), "since": 0}), []
    with dg.instance_for_test() as instance:
        for _ in range(5):
            context = dg.build_sensor_context(instance, cursor, definitions=definitions)
            for request in (
                definitions.resolve_sensor_def("source_changes").evaluate_tick(context).run_requests
            ):
                keys.append(request.run_key)
                tags = {"dagster/run_key": request.run_key}
                instance.add_run(dg.DagsterRun("read_source", tags=tags, status=dg.DagsterRunStatus.FAILURE))
    assert len(set(keys)) == len(keys) == 3


@pytest.mark.slow
def test_the_job_builds_what_the_core_functions_do(tmp_path):
    keys = {"session_gap_minutes": 30, "min_movie_ratings": 20, "ties": "file"}
    by_job = build_with_dagster(tmp_path / "job", "demo", "2023-06", bucket_rows=5000, **keys)
    by_core = build_plain(tmp_path / "core", "demo", "2023-06", bucket_rows=5000, **keys)
    of_the_run = {"run_id", "published"}
    assert by_job.record.model_dump(exclude=of_the_run) == by_core.record.model_dump(exclude=of_the_run)
    assert (by_job.manifest, by_job.encoders) == (by_core.manifest, by_core.encoders)
    assert by_job.part_count > 1
