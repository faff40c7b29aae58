"""`forget` leaves a store that has nothing of a user, and is otherwise what it was."""

import shutil

import dagster as dg
import pytest
from click.testing import CliRunner

from movielens_assets import MovieLensError, load_episodes
from movielens_assets.cli.main import main
from movielens_assets.common.ids import id_keys
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.instance import open_instance
from movielens_assets.store import BuildLog, Pointer, Store
from movielens_assets_tests.building import (
    DAY,
    JANUARY_2001,
    QUIET,
    as_lists,
    build_plain,
    read_source,
    run_command,
    write_log,
)
from movielens_assets_tests.maintenance.upkeep import (
    MONTHS,
    MOVIES,
    backfill,
    command,
    files_that_hold,
    some_ratings,
)

USERS = [f"user-7f3a-{letter}" for letter in "abcdefghijkl"]
LEAVER = min(USERS, key=id_keys)  # whose rows come first, and so are in the UI's previews
STAYER = max(USERS, key=id_keys)
RATINGS = some_ratings(USERS)
OTHERS = [rating for rating in RATINGS if rating[0] != LEAVER]
DEFAULT_RECIPES = {month: {} for month in MONTHS}


def shop(folder, ratings):
    named = {rating[0] for rating in ratings}
    users = [(user, "FM"[place % 2], 25, 1, "12345") for place, user in enumerate(USERS) if user in named]
    return write_log(folder, ratings, MOVIES, users)


def assert_as_if_never_there(store, folder, recipes):
    assert files_that_hold(store, LEAVER) == []
    assert BuildLog(Store(store)).periods == list(recipes)
    for month, keys in recipes.items():
        fresh = build_plain(folder / month, shop(folder / "clean", OTHERS), month, **keys)
        rebuilt = load_episodes(store, month)
        assert (rebuilt.version, as_lists(rebuilt)) == (fresh.version, as_lists(fresh))


@pytest.mark.slow
def test_no_file_of_a_well_used_store_names_a_forgotten_user(tmp_path):
    pytest.importorskip("torch", reason="needs the rllib extra")
    log, store = shop(tmp_path / "log", RATINGS[:-9]), ["--store", tmp_path / "store"]
    run_command("backfill", log, *store)
    command("build", shop(log, RATINGS), *store)
    earlier = ["--as-of", "2001-03", *store]
    command("train", "--updates", 2, *earlier)
    command("evaluate", *earlier)
    command("export", "rllib", tmp_path / "rllib", *earlier)
    command("export", "minari", tmp_path / "minari", *earlier)
    command("simulate", tmp_path / "visits", "--episodes", 5, *earlier)
    with open_instance(Store(store[1])) as instance:
        job = build_definitions(store=store[1]).resolve_implicit_global_asset_job_def()
        job.execute_in_process(QUIET, instance, "2001-04", asset_selection=[dg.AssetKey("recommendations")])
    holders = {
        key.split("/")[1 if key.startswith("assets") else 0] for key in files_that_hold(store[1], LEAVER)
    }
    assert holders >= {"episodes", "holdout_episodes", "evaluation", "recommendations", "dagster-runs"}

    shop(log, OTHERS)
    output = command("forget", LEAVER, "--yes", *store)
    assert "bc of 2001-03" in output and "backups" in output
    assert_as_if_never_there(store[1], tmp_path, DEFAULT_RECIPES)
    assert "Movie" in command("recommend", STAYER, *store)
    assert "Up to date" in command("build", log, *store)


def test_each_snapshot_is_rebuilt_with_its_own_recipe_though_the_source_is_gone(tmp_path):
    recipes = {"2001-01": {"history_length": 2}, "2001-03": {"session_gap_minutes": 30}, "2001-04": {}}
    for month, keys in recipes.items():
        build_plain(tmp_path / "store", shop(tmp_path / "log", RATINGS), month, **keys)
    shutil.rmtree(tmp_path / "log")
    assert "which can't be read" in command("forget", LEAVER, "--yes", "--store", tmp_path / "store")
    assert_as_if_never_there(tmp_path / "store", tmp_path, recipes)
    assert "has no ratings or episodes of" in command(
        "forget", LEAVER, "--yes", "--store", tmp_path / "store"
    )


@pytest.mark.parametrize("still_in", ["ratings", "users"])
def test_a_user_whom_the_source_still_has_is_refused(tmp_path, still_in):
    before = build_plain(tmp_path / "store", shop(tmp_path / "log", RATINGS))
    if still_in == "users":
        write_log(tmp_path / "log", OTHERS)
    output = command("forget", LEAVER, "--yes", "--store", tmp_path / "store", expect=1)
    assert f"still has the user(s) {LEAVER}" in output
    assert load_episodes(tmp_path / "store").version == before.version


def test_nothing_changes_unless_the_question_is_answered_yes(tmp_path):
    before = build_plain(tmp_path / "store", shop(tmp_path / "log", RATINGS))
    shop(tmp_path / "log", OTHERS)
    command("forget", LEAVER, "--store", tmp_path / "store", expect=1, input="n\n")
    assert load_episodes(tmp_path / "store").version == before.version


def test_a_version_that_held_the_user_no_longer_opens(tmp_path):
    before = build_plain(tmp_path / "store", shop(tmp_path / "log", RATINGS))
    shop(tmp_path / "log", OTHERS)
    command("forget", LEAVER, "--yes", "--store", tmp_path / "store")
    with pytest.raises(MovieLensError):
        load_episodes(tmp_path / "store", version=before.version)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["write", "delete"])
def test_an_erasure_that_is_interrupted_anywhere_can_be_finished(tmp_path, monkeypatch, method):
    backfill(tmp_path / "store", shop(tmp_path / "log", RATINGS))
    shop(tmp_path / "log", OTHERS)
    files = type(Store(tmp_path / "store").files)
    real, attempts = getattr(files, method), 0

    # Each attempt gets a few calls further than the last, and starts from what that one left.
    while True:
        attempts += 1
        allowed = iter(range(4 * attempts))

        def interrupting(self, key, *arguments, allowed=allowed, **options):
            if not key.startswith("leases") and next(allowed, None) is None:
                raise InterruptedError
            return real(self, key, *arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(files, method, interrupting)
            result = CliRunner().invoke(main, ["forget", LEAVER, "--yes", "--store", str(tmp_path / "store")])
        if result.exit_code == 0:
            break
        assert attempts < 100, result.output
        assert all(as_lists(load_episodes(tmp_path / "store", month)) for month in MONTHS)
    assert attempts > 2
    assert_as_if_never_there(tmp_path / "store", tmp_path, DEFAULT_RECIPES)


@pytest.mark.slow
def test_a_user_is_forgotten_on_s3(tmp_path, bucket):
    backfill(f"{bucket}/forget", shop(tmp_path / "log", RATINGS))
    assert files_that_hold(f"{bucket}/forget", LEAVER)
    shop(tmp_path / "log", OTHERS)
    assert "old versions of objects" in command("forget", LEAVER, "--yes", "--store", f"{bucket}/forget")
    assert_as_if_never_there(f"{bucket}/forget", tmp_path, DEFAULT_RECIPES)


LATECOMERS = [*OTHERS, (LEAVER, 1, 3, JANUARY_2001 + 100 * DAY)]


def test_a_snapshot_that_was_given_files_of_its_own_outlives_the_files_that_it_shared(tmp_path):
    backfill(tmp_path / "store", shop(tmp_path / "log", LATECOMERS))
    assert load_episodes(tmp_path / "store", "2001-02").files
    shop(tmp_path / "log", OTHERS)
    command("forget", LEAVER, "--yes", "--store", tmp_path / "store")
    command("prune", "--store", tmp_path / "store")
    assert_as_if_never_there(tmp_path / "store", tmp_path, DEFAULT_RECIPES)


def test_forgetting_a_user_without_ratings_keeps_the_files_that_snapshots_share(tmp_path):
    backfill(tmp_path / "store", write_log(shop(tmp_path / "log", RATINGS), OTHERS[:-3]))
    superseded = load_episodes(tmp_path / "store")
    build_plain(tmp_path / "store", write_log(tmp_path / "log", OTHERS))
    shop(tmp_path / "log", OTHERS)
    command("forget", LEAVER, "--yes", "--store", tmp_path / "store")
    assert_as_if_never_there(tmp_path / "store", tmp_path, DEFAULT_RECIPES)
    assert len(load_episodes(tmp_path / "store", version=superseded.version).listed_users) == len(USERS) - 1


def test_a_source_that_was_only_read_is_forgotten_too(tmp_path):
    with pytest.raises(MovieLensError, match="leave none"):
        build_plain(tmp_path / "store", shop(tmp_path / "log", RATINGS), min_user_ratings=999)
    read_source(tmp_path / "store", tmp_path / "log")
    assert files_that_hold(tmp_path / "store", LEAVER)
    shop(tmp_path / "log", OTHERS)
    command("forget", LEAVER, "--yes", "--store", tmp_path / "store")
    assert files_that_hold(tmp_path / "store", LEAVER) == []


def test_a_holdout_is_removed_though_the_ratings_that_it_was_made_from_are_gone(tmp_path):
    holdout = build_plain(tmp_path / "store", shop(tmp_path / "log", LATECOMERS), "2001-02").holdout()
    holdout.save(holdout.store, "holdout_episodes")
    holdout.store.publish(Pointer(asset="holdout_episodes", partition="2001-02", version=holdout.version))
    build_plain(tmp_path / "store", shop(tmp_path / "log", OTHERS), "2001-02")
    command("prune", "--superseded", "--yes", "--store", tmp_path / "store")
    assert {key.split("/")[1] for key in files_that_hold(tmp_path / "store", LEAVER)} == {"holdout_episodes"}
    command("forget", LEAVER, "--yes", "--store", tmp_path / "store")
    assert files_that_hold(tmp_path / "store", LEAVER) == []


def test_a_snapshot_that_extends_an_old_versions_codes_can_be_rebuilt_after_a_prune(tmp_path):
    log, store = shop(tmp_path / "log", RATINGS), tmp_path / "store"
    old = build_plain(store, log, "2001-02", seed=1)
    build_plain(store, log, "2001-02", extend_encoders=old.version)
    build_plain(store, log, "2001-03")
    command("prune", "--superseded", "--yes", "--store", store)
    shop(log, OTHERS)
    command("forget", LEAVER, "--yes", "--store", store)
    assert files_that_hold(store, LEAVER) == []
    assert load_episodes(store, "2001-02").encoders.movie_encoder == old.encoders.movie_encoder
