"""Kills builds, backfills, prunes and erasures at random moments, and counts the stores left damaged.

After a kill, every snapshot must open as it was before the command or as it is after. Running the command
again must then give exactly the store's snapshots after an undisturbed run.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import xxhash
from generate import generate
from measure import run

from movielens_assets import MovieLensError, load_episodes
from movielens_assets.store import BuildLog, Store

COMMAND = Path(sys.executable).with_name("movielens-assets")
JANUARY_2023, DAYS = 1_672_531_200, 120
LEAVER = 7


@dataclass
class Scene:
    """A command, the store that it starts from, and its snapshots before and after."""

    name: str
    command: list
    start: Path | None
    before: dict
    after: dict
    busy_seconds: float  # from its first change of the store to its end


def snapshots(store):
    """Hash every value of every snapshot. This reads without writing, so it mends nothing."""
    found = {}
    for period in BuildLog(Store(store)).periods:
        digest = xxhash.xxh3_64()
        for episode in sorted(load_episodes(store, period), key=lambda each: each.episode_id):
            for values in (
                episode.user_id,
                episode.obs,
                episode.actions,
                episode.rewards,
                episode.timestamps,
            ):
                digest.update(np.asarray(values).tobytes())
        found[period] = digest.hexdigest()
    return found


def restore(store, start):
    shutil.rmtree(store, ignore_errors=True)
    if start:
        shutil.copytree(start, store)


def folder_times(store):
    return {folder: folder.stat().st_mtime_ns for folder in [*store.glob("assets/*"), *store.glob("builds")]}


def begin(command, store, start):
    """Start a command on a copy of a store, and return once it has begun to change that."""
    restore(store, start)
    untouched = folder_times(store)
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )
    while process.poll() is None and folder_times(store) == untouched:
        time.sleep(0.005)
    return process


def rehearse(name, command, store, start):
    process, started = begin(command, store, start), time.perf_counter()
    if process.wait():
        raise SystemExit(f"{command} failed.")
    seconds = time.perf_counter() - started
    return Scene(name, command, start, snapshots(start) if start else {}, snapshots(store), seconds)


def scenes(folder, store, size):
    source = folder / "source"
    generate(source, size, "csv")
    share = (pl.col("timestamp").rank("min") - 1) / pl.len()
    ratings = pl.read_csv(source / "ratings.csv")
    ratings = ratings.with_columns(timestamp=(JANUARY_2023 + share * DAYS * 86_400).cast(pl.Int64))
    ratings.write_csv(source / "ratings.csv")

    def on(path, *arguments):
        return [COMMAND, *arguments, "--store", path]

    # One store has a snapshot with files of its own for each month, and the other has windows.
    copies, windows = folder / "copies", folder / "windows"
    for month in ("2023-01", "2023-02", "2023-03", "2023-04"):
        run(on(copies, "build", source, "--as-of", month))
    run(on(windows, "backfill", source))
    ratings.filter(pl.col("userId") != LEAVER).write_csv(source / "ratings.csv")
    return [
        rehearse("first build", on(store, "build", source), store, None),
        rehearse("build", on(store, "build", source), store, windows),
        rehearse("backfill", on(store, "backfill", source), store, windows),
        rehearse("prune", on(store, "prune", "--before", "2023-02", "--yes"), store, copies),
        rehearse("forget", on(store, "forget", str(LEAVER), "--yes"), store, windows),
    ]


def survives(scene, store):
    try:
        left = snapshots(store)
        is_whole = left.keys() >= scene.before.keys() & scene.after.keys() and all(
            digest in (scene.before.get(period), scene.after.get(period)) for period, digest in left.items()
        )
        run(scene.command)
        return is_whole and snapshots(store) == scene.after
    except (MovieLensError, SystemExit) as error:
        print(error)
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--ratings", type=int, default=500_000)
    options, chance = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        rehearsed, damaged, done = scenes(Path(folder), store, options.ratings), 0, 0
        while done < options.kills:
            scene = rehearsed[done % len(rehearsed)]
            victim = begin(scene.command, store, scene.start)
            moment = chance.uniform(0, scene.busy_seconds)
            time.sleep(moment)
            # In turn: the driver alone, and the driver with Ray.
            with suppress(ProcessLookupError):
                (os.kill if done % 2 else os.killpg)(victim.pid, signal.SIGKILL)
            if victim.wait() == 0:
                continue
            done += 1
            is_whole = survives(scene, store)
            damaged += not is_whole
            print(
                f"Kill {done}, of {scene.name} at {moment:.1f} s: {'whole' if is_whole else 'DAMAGED'}",
                flush=True,
            )
    print(f"{damaged} of {options.kills} stores were damaged.")
    sys.exit(bool(damaged))


if __name__ == "__main__":
    main()
