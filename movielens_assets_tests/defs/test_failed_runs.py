"""A run that fails or is terminated changes nothing that a later run goes on with."""

import dagster as dg
import pytest

from movielens_assets import MovieLensError, load_episodes
from movielens_assets.cluster import ensure_ray
from movielens_assets.common import progress
from movielens_assets.config.recipe import Recipe
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS
from movielens_assets.ratings.raw_tables import store_recipe
from movielens_assets.store import Store
from movielens_assets_tests.building import DAY, JANUARY_2001, QUIET, build_plain, tick_of, write_log

pytestmark = pytest.mark.slow
RATINGS = [(1, 1, 4, JANUARY_2001), (1, 2, 3, JANUARY_2001 + 40 * DAY)]
USERS = [(1, "F", 25, 1, "02460")]


@pytest.fixture
def store(tmp_path):
    ensure_ray()
    log = write_log(tmp_path / "log", RATINGS, users=USERS)
    return build_plain(tmp_path / "store", log, "2001-01", history_length=3).store.url


def run(store, job="build_snapshot", period=None, only=None, keys=(), **resources):
    config = QUIET | {
        "resources": {f"movielens_{name}": {"config": each} for name, each in resources.items()}
    }
    if keys:
        config["ops"] = {"recipe": {"config": {"set": list(keys)}}}
    selection = only and [dg.AssetKey(name) for name in only]
    job = build_definitions(store=store).resolve_job_def(job)
    return job.execute_in_process(config, partition_key=period, asset_selection=selection)


def terminated(store, keys):
    def terminate(label, *_):
        if label == "Joining episodes":
            raise dg.DagsterExecutionInterruptedError  # which is what the UI's Terminate raises in a run

    with progress.listening(terminate), pytest.raises(dg.DagsterExecutionInterruptedError):
        run(store, period="2001-01", keys=keys)


def test_episodes_alone_take_the_stores_recipe_after_a_terminated_build(store):
    run(store, period="2001-02", only=SNAPSHOT_ASSETS[:-1])
    terminated(store, ["ending=terminated"])
    run(store, period="2001-02", only=["episodes"])
    built = load_episodes(store, "2001-02")
    assert (built.recipe, store_recipe(Store(store))) == (Recipe(history_length=3),) * 2
    assert not built[0].terminated


def test_tables_that_a_terminated_build_read_with_other_keys_dont_count(store):
    terminated(store, ["columns.rating=none"])
    run(store, period="2001-02", only=SNAPSHOT_ASSETS)
    assert load_episodes(store, "2001-02")[0].ratings.tolist() == [4, 3]


@pytest.mark.parametrize("only", [None, ["recipe"]], ids=["read_source", "the recipe alone"])
def test_keys_that_cant_read_the_source_are_not_kept(store, only):
    with pytest.raises(MovieLensError, match="nowhere"):
        run(store, "read_source", only=only, keys=["columns.time=nowhere"])
    assert store_recipe(Store(store)) == Recipe(history_length=3)
    (request,) = tick_of(build_definitions(store=store), "daily_refresh").run_requests
    job = build_definitions(store=store).resolve_job_def("build_snapshot")
    assert job.execute_in_process(request.run_config | QUIET, partition_key=request.partition_key).success


def test_a_reading_that_succeeds_keeps_its_recipe(store):
    run(store, "read_source", keys=["seed=5"])
    assert store_recipe(Store(store)) == Recipe(history_length=3, seed=5)


def test_a_refused_build_from_another_place_leaves_the_stores_source(store, tmp_path):
    other = write_log(tmp_path / "other", [*RATINGS, (2, 1, 4, JANUARY_2001)], users=USERS)
    with pytest.raises(MovieLensError, match=r"unknown_ids=keep under ops\.recipe\.config\.set"):
        run(store, period="2001-01", source={"location": str(other), "moved": True})
    assert Store(store).info().source == str(tmp_path / "log")
