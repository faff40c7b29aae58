"""Our definitions inside somebody else's Dagster project."""

import os
import sys
from pathlib import Path

import dagster as dg
import pytest

from movielens_assets import EpisodeDataset, load_episodes
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.run_owner import fail_abandoned_runs
from movielens_assets_tests.building import JANUARY_2001, QUIET, write_log
from movielens_assets_tests.processes import started
from movielens_assets_tests.reference import assert_matches_reference

pytestmark = pytest.mark.slow
PREFIXES = ("shop", "films")


class TextIOManager(dg.ConfigurableIOManager):
    folder: str

    def handle_output(self, context, obj):
        Path(self.folder, context.asset_key.path[-1]).write_text(repr(obj))

    def load_input(self, context):
        return Path(self.folder, context.asset_key.path[-1]).read_text()


def project_job(folder):
    ours = [build_definitions(f"{folder}/{name}", f"{folder}/{name}-store", name) for name in PREFIXES]
    snapshots = ours[0].resolve_assets_def(["shop", "episodes"]).partitions_def

    @dg.asset
    def unrelated():
        return [1, 2]

    @dg.asset(partitions_def=snapshots, ins={name: dg.AssetIn([name, "episodes"]) for name in PREFIXES})
    def both(context, shop: EpisodeDataset, films: EpisodeDataset, unrelated):
        # Every earlier step's process has ended by now, and the run's own has not.
        return shop.steps, films.steps, unrelated, fail_abandoned_runs(context.instance)

    own = dg.Definitions(
        assets=[unrelated, both],
        jobs=[dg.define_asset_job("everything", dg.AssetSelection.assets("both").upstream())],
        resources={"io_manager": TextIOManager(folder=folder)},
        executor=dg.multiprocess_executor.configured(
            {"max_concurrent": 2, "start_method": {"forkserver": {"preload_modules": [__name__]}}}
        ),
    )
    project = dg.Definitions.merge(own, *ours)
    dg.Definitions.validate_loadable(project)
    return project.resolve_job_def("everything")


def test_two_prefixed_sources_in_a_multiprocess_project(tmp_path):
    write_log(
        tmp_path / "shop",
        [(1, 1, 4, JANUARY_2001), (1, 2, 3, JANUARY_2001 + 1)],
        [(1, "A", "War"), (2, "B", "Drama")],
    )
    write_log(tmp_path / "films", [(user, 7, user, JANUARY_2001) for user in (1, 2, 3)])
    job = dg.build_reconstructable_job(
        __name__, "project_job", (str(tmp_path),), None, str(Path(__file__).parents[2])
    )
    with (
        dg.instance_for_test() as instance,
        dg.execute_job(
            job, instance, QUIET, tags={"dagster/partition": "2001-01"}, raise_on_error=True
        ) as result,
    ):
        made = {event.asset_key: event.materialization for event in result.get_asset_materialization_events()}
        processes = {event.pid for event in result.get_step_success_events()}
        assert (result.success, len(made)) == (True, 28)
    assert len(processes - {os.getpid()}) >= 26
    assert (tmp_path / "both").read_text() == "(2, 3, '[1, 2]', 0)"
    for name in PREFIXES:
        assert_matches_reference(load_episodes(tmp_path / f"{name}-store"), tmp_path / name)
        lineage = made[dg.AssetKey([name, "episodes"])].metadata["dagster/column_lineage"].value
        assert lineage.deps_by_column["actions"][0].asset_key.path == [name, "encoded_movies"]


def test_we_claim_no_default_of_the_project(tmp_path):
    definitions = build_definitions("demo", tmp_path, ["a", "b"])
    assert definitions.executor is None
    names = [
        *definitions.resources,
        *(each.name for each in (*definitions.jobs, *definitions.sensors, *definitions.schedules)),
    ]
    assert all(name.startswith("a_b_") for name in names)


WAITING_RUN = """
import dagster as dg, sys, time
from movielens_assets.definitions import build_definitions
from movielens_assets.config.recipe import Recipe

@dg.asset
def waiting(recipe: Recipe) -> None:
    print("waiting", flush=True)
    time.sleep(600)

ours = build_definitions("demo", sys.argv[1])
options = dict(resources=ours.resources, instance=dg.DagsterInstance.get(), selection=["recipe", "waiting"])
dg.materialize([*ours.assets, waiting], **options)
"""


def test_a_killed_run_is_failed_and_a_live_one_is_not(tmp_path, monkeypatch):
    with (
        dg.instance_for_test(temp_dir=str(tmp_path), overrides={"telemetry": {"enabled": False}}) as instance,
        started(sys.executable, "-c", WAITING_RUN, tmp_path / "store") as run,
    ):
        assert run.process.stdout.readline() == "waiting\n"
        strangers = instance.add_run(dg.DagsterRun("job", status=dg.DagsterRunStatus.STARTED))
        (killed,) = [each for each in instance.get_runs() if each != strangers]
        assert fail_abandoned_runs(instance) == 0
        run.process.kill()
        run.process.wait()

        # A retry inherits the tags. On its own host, its process may have an id that is free on this one.
        retry = instance.add_run(dg.DagsterRun("job", tags=killed.tags))
        start = dg.DagsterEvent("PIPELINE_START", "job", pid=run.process.pid)
        instance.report_dagster_event(start, retry.run_id)
        # Another container has the same host name, but process ids of its own.
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr(Path, "readlink", lambda path: Path("pid:[1]"))
            assert fail_abandoned_runs(instance) == 0

        assert fail_abandoned_runs(instance) == 1
        statuses = [instance.get_run_by_id(each.run_id).status.value for each in (strangers, retry, killed)]
        assert statuses == ["STARTED", "STARTED", "FAILURE"]
