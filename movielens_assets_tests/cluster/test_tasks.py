"""Each program has a process of its own, since a fault in Ray's core ends the process that it is in."""

import subprocess
import sys

import pytest

from movielens_assets_tests.processes import started, wait_for

pytestmark = pytest.mark.slow

MANY_FAILURES = """
from movielens_assets.cluster import ray_session, run_tasks
from movielens_assets.common.errors import StoreError

def fail(shared, item):
    raise StoreError("the disk is full")

with ray_session(lean=True):
    for _ in range(200):
        try:
            run_tasks("Failing", fail, None, range(24))
        except StoreError as error:
            print(error)
    print(run_tasks("Adding", lambda shared, item: shared + item, 100, range(50)))
"""

WORK_AFTER_A_FAILURE = """
import pathlib, sys, time
from movielens_assets.cluster import ray_session, run_tasks
from movielens_assets.common.errors import StoreError

def write(folder, item):
    if item == 0:
        raise StoreError("the disk is full")
    time.sleep(0.1)
    (folder / str(item)).touch()

folder = pathlib.Path(sys.argv[1])
with ray_session(lean=True):
    try:
        run_tasks("Writing", write, folder, range(1000))
    except StoreError:
        print(len(list(folder.iterdir())))
    time.sleep(1)
    print(len(list(folder.iterdir())))
"""


OWN_RAY_AFTERWARDS = """
import os
from ray._raylet import AuthenticationTokenLoader
from movielens_assets.cluster import ray_session, run_tasks

before = dict(os.environ)
for _ in range(2):
    with ray_session(lean=True):
        print(run_tasks("Adding", lambda shared, item: shared + item, 1, [1]))
print(dict(os.environ) == before)
os.makedirs(os.path.expanduser("~/.ray"))
with open(os.path.expanduser("~/.ray/auth_token"), "w") as file:
    file.write("the user's own")
os.environ["RAY_AUTH_MODE"] = "token"
print(AuthenticationTokenLoader.instance().get_raw_token())
"""

WITHOUT_A_PARENT_DEATH_SIGNAL = """
import time
import ray._private.utils
from movielens_assets.cluster import ray_session

ray._private.utils.linux_prctl = False
with ray_session(lean=True):
    print("started", flush=True)
    time.sleep(600)
"""

MISSING_LIBRARY = """
import pathlib, sys
from movielens_assets.cluster import ray_session, run_tasks
from movielens_assets.common.errors import ClusterError

with ray_session(lean=True):
    only_here = pathlib.Path(sys.argv[1], "only_here-1.0.dist-info")
    only_here.mkdir()
    (only_here / "METADATA").write_text("Name: only-here\\nVersion: 1.0\\n")
    sys.path.append(sys.argv[1])
    try:
        run_tasks("Adding", lambda shared, item: item, 1, [1], needs=["numpy", "only-here"])
    except ClusterError as error:
        print(error)
"""


def run_program(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_failures_neither_crash_the_driver_nor_print_tracebacks():
    assert run_program(MANY_FAILURES) == ["the disk is full"] * 200 + [str(list(range(100, 150)))]


def test_the_programs_environment_and_token_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
        monkeypatch.delenv(name, raising=False)
    assert run_program(OWN_RAY_AFTERWARDS) == ["[2]", "[2]", "True", "the user's own"]


def test_kill_9_orphans_nothing_where_the_kernel_doesnt_help():
    with started(sys.executable, "-c", WITHOUT_A_PARENT_DEATH_SIGNAL) as program:
        assert program.process.stdout.readline() == "started\n"
        assert program.titled("ray_process_reaper")
        program.process.kill()
        wait_for(lambda: not program.members(), seconds=30)


def test_a_library_that_the_workers_lack_is_named(tmp_path):
    assert "has only-here none" in run_program(MISSING_LIBRARY, tmp_path)[0]


def test_nothing_is_written_once_a_failure_is_reported(tmp_path):
    at_the_failure, later = map(int, run_program(WORK_AFTER_A_FAILURE, tmp_path))
    assert at_the_failure == later < 999
