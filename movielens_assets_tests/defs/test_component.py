"""`EpisodesComponent` in the example project, under the real `dg` and the real daemon."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml

from movielens_assets import load_episodes
from movielens_assets.common.periods import current_period
from movielens_assets.definitions import EpisodesComponent
from movielens_assets.store import BuildLog, Store
from movielens_assets_tests.processes import started, wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "shop"
MODULE = ("-m", "shop.definitions")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy of the example, which is also its Dagster home. Its `dagster.yaml` turns telemetry off."""
    leftovers = shutil.ignore_patterns("movielens-store", "*.duckdb", ".*")
    folder = Path(shutil.copytree(EXAMPLE, tmp_path / "shop", ignore=leftovers))
    assert yaml.safe_load((folder / "dagster.yaml").read_text())["telemetry"] == {"enabled": False}
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("DAGSTER_HOME", str(folder))
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("DAGSTER_DG_UPDATE_CHECK_ENABLED", "0")
    monkeypatch.setenv("MOVIELENS_QUIET_SECONDS", "1")
    return folder


def run(*arguments):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_dg_checks_the_example_with_a_scaffolded_component_beside_it(project):
    # The entry point would register the component too, but only once the package is installed again.
    settings = project / "pyproject.toml"
    registered = 'root_module = "shop"\nregistry_modules = ["movielens_assets.definitions"]'
    settings.write_text(settings.read_text().replace('root_module = "shop"', registered))
    run(
        "dg",
        "scaffold",
        "defs",
        "movielens_assets.definitions.EpisodesComponent",
        "clicks",
        "--ratings-asset",
        "events",
    )
    scaffolded = yaml.safe_load((project / "shop/defs/clicks/defs.yaml").read_text())["attributes"]
    assert scaffolded["source"] == {"ratings": {"asset": "events"}}
    assert "All definitions loaded successfully" in run("dg", "check", "defs")


@pytest.mark.slow
def test_new_upstream_rows_reach_the_newest_episodes(project):
    store = Store(project / "movielens-store" / "shop")
    month_at_start = current_period("month")

    def refreshed(steps):
        # Waiting for the run's end keeps the next write to DuckDB from meeting a reader.
        runs = instance.get_runs()
        failed = [run.tags for run in runs if run.is_failure]
        assert not failed and daemon.process.poll() is None, (failed, (project / "daemon.log").read_text())
        is_built = BuildLog(store).periods and load_episodes(store.url).steps == steps
        return is_built and all(run.is_finished for run in instance.get_runs())

    load_events = ("dagster", "asset", "materialize", "--select", "events", *MODULE)
    run(*load_events)
    run("dagster", "sensor", "start", "upstream_changes", *MODULE)
    with (
        dg.DagsterInstance.get() as instance,
        (project / "daemon.log").open("w") as log,
        started("dagster-daemon", "run", *MODULE, stdout=log, stderr=log) as daemon,
    ):
        wait_for(lambda: refreshed(6), seconds=900, every=1)
        rows = "customer_id,sku,event_type,event_time\ncyd,pot,buy,2024-03-02 08:00:00\n"
        (project / "landing" / "2024-03-02.csv").write_text(rows)
        run(*load_events)
        wait_for(lambda: refreshed(7), seconds=900, every=1)

    episodes = load_episodes(store.url)
    steps = episodes.to_pandas().query("user_id == 'cyd'")
    assert list(zip(steps.movie_id, steps.reward, strict=True)) == [("pot", 1)]
    assert episodes.record.scheduled
    assert episodes.as_of in (current_period("month"), month_at_start)


def test_every_attribute_is_described():
    assert all(field.description for field in EpisodesComponent.model_fields.values())
