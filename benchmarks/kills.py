"""Kills builds at random moments, and counts the stores that were left damaged."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generate import generate
from measure import fingerprints, run

from movielens_assets import MovieLensError, load_episodes
from movielens_assets.store import BuildLog, Store

COMMAND = Path(sys.executable).with_name("movielens-assets")


def stored(store):
    return fingerprints(Path(load_episodes(store).folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    kills, chance = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        source, store, earlier = (Path(folder, name) for name in ("source", "store", "earlier"))
        generate(source, 1_000_000, "dat")
        run([COMMAND, "build", source, "--store", earlier])
        old = stored(earlier)
        with (source / "ratings.dat").open("a") as file:  # so that every stage has work to do
            file.write(f"1::{load_episodes(earlier).movies.movie_id[0]}::3::990000000\n")
        build = [COMMAND, "build", source, "--store", store]
        seconds, _ = run(build)
        new, damaged, done = stored(store), 0, 0
        while done < kills:
            shutil.rmtree(store)
            is_first_build = done % 3 == 0
            if not is_first_build:
                shutil.copytree(earlier, store)
            victim = subprocess.Popen(
                build, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
            )
            time.sleep(moment := chance.uniform(0.05, 1) * seconds)
            # In turn: the driver alone, and the driver with Ray.
            (os.kill if done % 2 else os.killpg)(victim.pid, signal.SIGKILL)
            if victim.wait() == 0:
                continue
            done += 1
            try:
                is_whole = (is_first_build and not BuildLog(Store(store)).periods) or stored(store) in (
                    old,
                    new,
                )
                run(build)
                is_whole &= stored(store) == new
            except (MovieLensError, SystemExit) as error:
                print(error)
                is_whole = False
            damaged += not is_whole
            print(f"Kill {done} after {moment:.1f} s: {'whole' if is_whole else 'DAMAGED'}", flush=True)
    print(f"{damaged} of {kills} stores were damaged.")
    sys.exit(bool(damaged))


if __name__ == "__main__":
    main()
