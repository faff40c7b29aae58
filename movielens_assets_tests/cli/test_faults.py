"""After each fault the last published version is whole, and the next build needs no clean-up."""

import os
import re
import resource
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from movielens_assets import load_episodes
from movielens_assets.common import progress
from movielens_assets.common.errors import DamagedFileError, SourceError
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.ingest import READING
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.store import Store
from movielens_assets_tests.building import (
    COMMAND,
    JANUARY_2001,
    as_lists,
    build_plain,
    run_command,
    write_large_log,
    write_log,
)
from movielens_assets_tests.processes import started, wait_for

pytestmark = pytest.mark.slow
ROWS = 3_000_000


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    log = write_large_log(folder / "log", ROWS)
    return log, build_plain(folder / "store", log)


@pytest.fixture
def scene(published, tmp_path):
    """A copy of a store that has one version, the command that builds a second, and the first's name."""
    log, episodes = published
    store = Path(shutil.copytree(episodes.store.url, tmp_path / "store"))
    return store, ["build", log, "--store", store, "--set", "seed=1"], episodes.version


def has_new_part(store, old):
    return any(old not in str(path) for path in store.glob("assets/episodes/*/*/part-*"))


def assert_recovers(store, arguments, old):
    assert load_episodes(store).version == old  # which checks every file
    run_command(*arguments)
    rebuilt = load_episodes(store)
    assert rebuilt.version != old
    assert sum(len(table) for table in rebuilt.tables(["user_id"])) == ROWS // 200


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
def test_interrupted_while_writing(scene, how):
    store, arguments, old = scene
    with started(COMMAND, *arguments) as build:
        wait_for(lambda: has_new_part(store, old), every=0.005)
        if how == signal.SIGINT:
            os.killpg(build.process.pid, how)  # as a terminal does
        else:
            build.process.kill()
        _, errors = build.process.communicate()
        wait_for(lambda: not build.members(), seconds=30)
    if how == signal.SIGINT:
        assert (build.process.returncode, errors.splitlines()[-1]) == (130, "Interrupted.")
        assert "Traceback" not in errors
    assert "unfinished episodes" in run_command("prune", "--dry-run", "--store", store).stdout
    assert_recovers(store, arguments, old)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_interrupted_while_ray_starts(tmp_path, how):
    with started(COMMAND, "build", "demo", "--store", tmp_path) as build:
        (ray_folder,) = set(re.findall(r"(/[^=\s]*/ray-\w+)/session", build.command_line_of("gcs_server")))
        # The driver opens this log as it begins to connect.
        wait_for(lambda: any(Path(ray_folder).glob("session_*/logs/python-core-driver*")), every=0.005)
        os.killpg(build.process.pid, how)
        _, errors = build.process.communicate()
        wait_for(lambda: not build.members(), seconds=30)
    assert (build.process.returncode, errors.splitlines()[-1]) == (130, "Interrupted.")
    assert not Path(ray_folder).exists()


def test_a_dead_worker_costs_only_a_retry(scene):
    store, arguments, _ = scene
    with started(COMMAND, *arguments) as build:
        wait_for(lambda: build.titled("ray::write_part"), every=0.005)[0].kill()
        _, errors = build.process.communicate()
    assert build.process.returncode == 0, errors
    rebuilt = load_episodes(store)
    assert (rebuilt.recipe.seed, rebuilt.steps) == (1, ROWS)


def test_a_full_disk(scene, tmp_path):
    store, arguments, old = scene
    small = tmp_path / "small"
    small.mkdir()
    size = sum(path.stat().st_size for path in store.rglob("*")) + 2_500_000
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", small], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        store = Path(shutil.copytree(store, small / "store"))
        arguments[3] = store
        assert "space" in (errors := run_command(*arguments, expect=1).stderr) or "disk is full" in errors
        subprocess.run(["mount", "-o", "remount,size=1g", small], check=True)
        assert_recovers(store, arguments, old)
    finally:
        subprocess.run(["umount", small], check=True)


@pytest.mark.parametrize("kilobytes", [4, 100, 400])
def test_a_first_build_on_a_full_disk(tmp_path, kilobytes):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        log = write_log(tmp_path.with_name(f"log-{kilobytes}"), [(1, 1, 4, JANUARY_2001)])
        errors = run_command("build", log, "--store", tmp_path / "store", expect=1).stderr
        assert re.search("Error: .*(space|disk)", errors)
        assert len(errors.splitlines()) < 5
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_a_failed_write_leaves_the_previous_version_readable(scene):
    store, arguments, old = scene
    version = build_plain(store.with_name("elsewhere"), arguments[1], seed=1).version
    obstacle = store / "assets" / "episodes" / version
    obstacle.touch()
    assert str(obstacle) in run_command(*arguments, expect=1).stderr
    assert load_episodes(store).version == old


def test_several_builds_and_a_prune_at_once(tmp_path):
    store = tmp_path / "store"
    with ExitStack() as stack:
        builds = [
            stack.enter_context(started(COMMAND, "build", "demo", "--store", store, "--set", f"seed={seed}"))
            for seed in (1, 1, 2)
        ]
        wait_for(lambda: (store / "store.json").exists())
        run_command("prune", "--store", store)
        for build in builds:
            assert build.process.wait() == 0, build.process.stderr.read()
    for seed in (1, 2):
        expected = build_plain(tmp_path / f"alone-{seed}", "demo", seed=seed)
        assert as_lists(load_episodes(store, version=expected.version)) == as_lists(expected)


def test_a_source_that_changes_while_it_is_read(tmp_path):
    log = write_log(tmp_path / "log", [(1, 1, 4, JANUARY_2001)])
    old = build_plain(tmp_path / "store", log).version

    def append(label=READING, *_):
        with (log / "ratings.csv").open("a") as file:
            file.write(f"1,2,3,{JANUARY_2001}\n" * (label == READING))

    append()
    with progress.listening(append), pytest.raises(SourceError, match="changed while it was being read"):
        _ = SourceReader(Store(tmp_path / "store"), str(log), Recipe()).ratings
    assert len(list(tmp_path.glob("store/assets/raw_ratings/*"))) == 1
    assert load_episodes(tmp_path / "store").version == old
    assert build_plain(tmp_path / "store", log).steps == 2


def test_every_damaged_file_is_named_and_rebuilt(tmp_path):
    run_command("build", "demo", "--store", tmp_path)
    episodes = load_episodes(tmp_path)
    expected = as_lists(episodes)

    def damage(path):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0x41
        path.write_bytes(data)

    damage(Path(episodes.files[0]))
    with pytest.raises(DamagedFileError, match=Path(episodes.files[0]).name):
        load_episodes(tmp_path)
    for path in tmp_path.rglob("*.*"):
        if (
            path.suffix in (".json", ".arrow", ".arrows")
            and "dagster-runs" not in path.relative_to(tmp_path).parts
        ):
            damage(path)
    assert "--recipe defaults" in run_command("build", "demo", "--store", tmp_path, expect=1).stderr
    run_command("build", "demo", "--store", tmp_path, "--recipe", "defaults")
    rebuilt = load_episodes(tmp_path)
    assert (as_lists(rebuilt), len(rebuilt.movies)) == (expected, 300)


def test_a_store_of_a_newer_format_is_refused_untouched(tmp_path):
    (tmp_path / "store.json").write_text('{"format_version": 99}')
    for arguments in (["build", "demo"], ["list"], ["prune"]):
        assert "upgrade" in run_command(*arguments, "--store", tmp_path, expect=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["store.json"]


def test_a_huge_line_is_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "ratings.csv").open("wb") as file:
        file.write(b"1" * 20_000_000)
        file.truncate(2**30)
    cap = (2 * 2**30,) * 2
    done = run_command(
        "build",
        "ratings.csv",
        cwd=tmp_path,
        expect=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, cap),
    )
    assert "line" in done.stderr
