"""A build after a new file of 1% more ratings beside a first build, and the driver's share on a cluster."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import polars as pl
import psutil
from build import COMMAND, HERE, SIZES, fresh, generated
from measure import run

from movielens_assets import load_episodes

sys.path.append(str(HERE.parent))
from movielens_assets_tests.cluster.nodes import RAY, node_command
from movielens_assets_tests.processes import free_port, started

NEW_RATINGS = {
    "the newest": pl.col("timestamp") > pl.col("timestamp").quantile(100 / 101),
    "scattered over all users and years": pl.int_range(pl.len()) % 101 == 0,
}


def bytes_beside_episodes(store):
    files = (path for path in store.rglob("*") if path.is_file())
    return sum(
        path.stat().st_size for path in files if not path.is_relative_to(store / "assets" / "episodes")
    )


def time_growth(source, work, which, repeats):
    log, store, new = work / "growing", work / "store", work / "ratings-2.csv"
    shutil.rmtree(log, ignore_errors=True)
    log.mkdir()
    shutil.copy(source / "movies.csv", log)
    ratings = pl.read_csv(source / "ratings.csv")
    ratings.filter(~NEW_RATINGS[which]).write_csv(log / "ratings.csv")
    ratings.filter(NEW_RATINGS[which]).write_csv(new)
    del ratings
    build, firsts, seconds = [COMMAND, "build", log, "--store", store], [], []
    for _ in range(repeats):
        (log / new.name).unlink(missing_ok=True)
        firsts.append(fresh(build, store)[0])
        before = bytes_beside_episodes(store)
        shutil.copy(new, log)
        os.sync()
        seconds.append(run(build)[0])
    more, grown = bytes_beside_episodes(store) / before - 1, load_episodes(store).version
    fresh(build, store)
    if load_episodes(store).version != grown:
        raise SystemExit("The grown store's episodes differ from those of one build.")
    print(
        f"1% more ratings, {which}: {median(seconds):.1f} s, {median(seconds) / median(firsts):.2f} times a "
        f"first build, and {more:.1%} more stored than its {before / 1e6:.0f} MB beside the episodes",
        flush=True,
    )


@contextmanager
def two_nodes():
    """On this machine, with a CPU each. Yields the driver's settings, and the nodes."""
    port = free_port()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        head = ["--head", f"--port={port}", f"--temp-dir={folder}", "--include-dashboard=false"]
        nodes = []
        for options in (head, [f"--address=127.0.0.1:{port}"]):
            nodes.append(
                stack.enter_context(started(*node_command(*options), env=RAY, stderr=subprocess.STDOUT))
            )
            if not any("Ray runtime started" in line for line in nodes[-1].process.stdout):
                raise SystemExit("A Ray node didn't start.")
        yield RAY | {"RAY_ADDRESS": f"127.0.0.1:{port}"}, nodes


def worker_seconds(nodes):
    """By process. Ray's own servers are left out, since they would pad the cluster's side."""
    found = {}
    for worker in (worker for node in nodes for worker in node.titled("ray::")):
        with suppress(psutil.Error):
            if "Agent" not in worker.name():
                found[worker.pid] = sum(worker.cpu_times()[:2])
    return found


def driver_share(source, store, settings, nodes):
    shutil.rmtree(store, ignore_errors=True)
    before = worker_seconds(nodes)
    latest, command = dict(before), [COMMAND, "build", source, "--store", store]
    driver = subprocess.Popen(
        command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while not (ended := os.wait4(driver.pid, os.WNOHANG))[0]:
        latest |= worker_seconds(nodes)  # a worker ends with its job, so it is asked until then
        time.sleep(0.2)
    if ended[1]:
        raise SystemExit(f"{command} failed on the cluster.")
    own = ended[2].ru_utime + ended[2].ru_stime
    total = own + sum(latest.values()) - sum(before.values())
    return own / total, total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["25M"], help="the last one is used")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, default=HERE / "work")
    options, _ = parser.parse_known_args()  # `make bench` also passes on those of build.py
    work = options.work.resolve()
    source = generated(work, options.sizes[-1], "csv")
    for which in NEW_RATINGS:
        time_growth(source, work, which, options.repeats)
    with two_nodes() as cluster:
        shares = sorted(driver_share(source, work / "store", *cluster) for _ in range(options.repeats))
    share, total = shares[len(shares) // 2]
    print(f"On two nodes the driver takes {share:.0%} of {total:.1f} CPU seconds")


if __name__ == "__main__":
    main()
