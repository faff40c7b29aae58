"""Each program has a process of its own, since a fault in Ray's core ends the process that it is in."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

MANY_FAILURES = """
from movielens_assets.cluster import ray_session, run_tasks
from movielens_assets.errors import StoreError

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
from movielens_assets.errors import StoreError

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


def run_program(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_failures_neither_crash_the_driver_nor_print_tracebacks():
    assert run_program(MANY_FAILURES) == ["the disk is full"] * 200 + [str(list(range(100, 150)))]


def test_nothing_is_written_once_a_failure_is_reported(tmp_path):
    at_the_failure, later = map(int, run_program(WORK_AFTER_A_FAILURE, tmp_path))
    assert at_the_failure == later < 999
