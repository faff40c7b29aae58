"""The command's advice is a whole command, and following it keeps the store's recipe."""

import shlex

import pytest
from click.testing import CliRunner

from movielens_assets import build, load_episodes
from movielens_assets.cli.main import main
from movielens_assets.cluster import ensure_ray
from movielens_assets.config.recipe import Recipe
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, run_command, write_log

pytestmark = pytest.mark.slow
RATINGS = [(1, 1, 4, JANUARY_2001), (1, 2, 3, JANUARY_2001 + 40 * DAY)]
MOVIES = [(1, "One", "War"), (2, "Two", "Drama")]
KEYS = {"history_length": 3, "ending": "terminated"}


def follow(output):
    (advice,) = (line for line in output.splitlines() if line.startswith("  movielens-assets "))
    return run_command(*shlex.split(advice)[1:])


def test_building_an_outdated_snapshot_again(tmp_path):
    log, store = write_log(tmp_path / "my log", RATINGS), tmp_path / "my store"
    build_plain(store, log, "2001-01", **KEYS)
    build_plain(store, write_log(log, [*RATINGS, (2, 1, 4, JANUARY_2001)]), **KEYS)
    follow(CliRunner().invoke(main, ["show", "1", "--as-of", "2001-01", "--store", str(store)]).stderr)
    rebuilt = load_episodes(store, "2001-01")
    assert (rebuilt.steps, rebuilt.recipe) == (2, Recipe(**KEYS))


def test_a_key_is_added_to_the_stores_recipe(tmp_path):
    log, store = write_log(tmp_path / "log", RATINGS, MOVIES), tmp_path / "store"
    build_plain(store, log, **KEYS)
    write_log(log, [*RATINGS, (1, 3, 4, JANUARY_2001 + 41 * DAY)])
    follow(run_command("build", log, "--store", store, expect=1).stderr)
    assert load_episodes(store).recipe == Recipe(**KEYS, unknown_ids="keep")


def test_python_keeps_the_stores_recipe_until_it_is_reset(tmp_path):
    ensure_ray()
    log, store = write_log(tmp_path / "log", RATINGS), tmp_path / "store"
    build_plain(store, log, **KEYS)
    assert build(log, store).recipe == Recipe(**KEYS)
    assert build(log, store, recipe={}).recipe == Recipe()
