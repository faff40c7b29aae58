"""A damaged record is named, and following its advice mends the store."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from movielens_assets import load_episodes
from movielens_assets.cli.main import main
from movielens_assets.common.errors import DamagedFileError
from movielens_assets_tests.building import COMMAND, DAY, JANUARY_2001, build_plain, run_command, write_log

RATINGS = [(1, 1, 4, JANUARY_2001), (1, 2, 3, JANUARY_2001 + 40 * DAY)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    log = write_log(folder / "log", RATINGS)
    old = build_plain(folder / "store", log, seed=1)
    for month in ("2001-01", "2001-02"):
        build_plain(folder / "store", log, month)
    return log, old


@pytest.fixture
def store(built, tmp_path):
    return Path(shutil.copytree(built[1].store.url, tmp_path / "store"))


def command(store, *arguments):
    return CliRunner().invoke(main, [*arguments, "--store", str(store)], catch_exceptions=False)


def test_the_newest_build_record(built, store):
    version = load_episodes(store).version
    record = max(store.glob("builds/*"))
    record.write_text("{")
    with pytest.raises(DamagedFileError, match=f"{record.name} is damaged.*2001-02"):
        load_episodes(store)
    assert f"--store {store} --as-of 2001-02" in command(store, "list").output
    assert command(store, "prune", "--superseded", "--yes").exit_code == 0
    assert record.exists() and (store / "assets/episodes" / version).exists()
    assert load_episodes(store, "2001-01").steps == 1
    build_plain(store, built[0], "2001-02")
    assert load_episodes(store).version == version


def test_a_superseded_versions_record(built, store):
    version = built[1].version
    (record,) = store.glob(f"builds/*{version}.json")
    record.write_text("{")
    with pytest.raises(DamagedFileError, match="prune --superseded"):
        load_episodes(store, version=version)
    assert f"{version}.json is damaged" in command(store, "list").output
    command(store, "prune", "--superseded", "--yes")
    assert "damaged" not in command(store, "list").output


def test_a_pointer_that_no_build_rewrites_is_pruned(store):
    pointer = store / "current/evaluation/2001-01.json"
    pointer.parent.mkdir()
    pointer.write_text("{")
    assert "damaged current/evaluation/2001-01.json" in command(store, "prune").stdout
    assert not pointer.exists()


@pytest.mark.slow
def test_a_dry_run_on_a_read_only_store(store):
    if os.geteuid():
        pytest.skip("a read-only mount needs root")
    (store / ".lock").unlink()
    script = 'mount --bind -o ro "$0" "$0" && exec "$@" --store "$0"'
    arguments = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        store,
        COMMAND,
        "prune",
        "--superseded",
        "--dry-run",
    ]
    assert "superseded episodes" in subprocess.check_output(arguments, text=True)


@pytest.mark.slow
def test_a_path_with_the_characters_of_an_address(built, tmp_path):
    store = tmp_path / "a%20b?c#d"
    run_command("build", built[0], "--store", store)
    assert [path.name for path in tmp_path.iterdir()] == [store.name]
    assert any(store.glob("dagster-runs/history/runs.db"))
    assert load_episodes(store).to_ray().count() == 1
