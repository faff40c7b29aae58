"""Times single requests and every user's list on a generated source, each beside its yardstick."""

import argparse
import shutil
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from build import COMMAND, HERE, SIZES, generated
from measure import run

from movielens_assets import load_episodes
from movielens_assets.evaluation.ranking import row_slices, rows_of_width

REQUESTS = 200


def timed(function, *arguments, **keywords):
    """Return the seconds on the clock, and the CPU seconds of all threads."""
    started = np.array([time.perf_counter(), time.process_time()])
    function(*arguments, **keywords)
    return np.array([time.perf_counter(), time.process_time()]) - started


def show(work, seconds, yardstick, name):
    wall, cpu = seconds
    wall_ratio, cpu_ratio = np.divide(seconds, yardstick)
    ratios = f"{wall_ratio:.1f} and {cpu_ratio:.1f} times {name}"
    print(f"| {work} | {wall:.4f} | {cpu:.4f} | {ratios} |", flush=True)


def time_requests(episodes, name):
    """Ask for users at random, each once. The yardstick is the same user's movies, given as a history."""
    policy = episodes.policy(name)
    users = np.concatenate([table["user_id"].to_numpy() for table in episodes.tables(["user_id"])])
    chosen = np.random.default_rng(0).choice(np.unique(users), REQUESTS, replace=False).tolist()
    histories = map(episodes.encoders.movie_encoder.decode, episodes.states(chosen).histories)
    policy.recommend(history=[])  # The first request loads the network.

    given, known, live = [], [], []
    for user, history in zip(chosen, histories, strict=True):
        given.append(timed(policy.recommend, history=history.tolist()))
        known.append(timed(policy.recommend, user))
        live.append(timed(policy.recommend, user, history[:5].tolist(), new_visit=False))
    yardstick = np.median(given, axis=0)
    show(f"A given history, with `{name}`", yardstick, yardstick, "itself")
    show(f"A known user, with `{name}`", np.median(known, axis=0), yardstick, "a given history")
    show(f"A known user and 5 events, with `{name}`", np.median(live, axis=0), yardstick, "a given history")


def bare_product(episodes, width):
    """Multiply a vector for each user by every movie's embedding, and keep nothing."""
    movies = np.ones((episodes.action_space.n, width), np.float32)
    users = np.ones((episodes.manifest.users, width), np.float32)
    for rows in row_slices(len(users), rows_of_width(len(movies))):
        users[rows] @ movies.T


def time_everyone(episodes, name):
    policy = episodes.policy(name)
    policy.recommend(history=[])
    width = policy.manifest.options.embedding_width
    products = [timed(bare_product, episodes, width) for _ in range(3)]
    yardstick = [median(column) for column in zip(*products, strict=True)]
    work = f"All {episodes.manifest.users:,} users, with `{name}`"
    show(work, timed(policy.recommend), yardstick, "the bare product")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["25M"], help="the last one is used")
    parser.add_argument("--work", type=Path, default=HERE / "work")
    options, _ = parser.parse_known_args()  # `make bench` also passes on those of build.py
    work = options.work.resolve()
    store = work / "serving-store"
    shutil.rmtree(store, ignore_errors=True)
    source = generated(work, options.sizes[-1], "csv")
    run([COMMAND, "build", source, "--store", store, "--set", "repeats=exclude"])
    for name in ("bc", "sasrec"):
        run([COMMAND, "train", "--algorithm", name, "--updates", 2, "--store", store])

    episodes = load_episodes(store)
    print("| Work | Seconds | CPU seconds | Ratios |\n|---|---|---|---|")
    for name in ("bc", "sasrec"):
        time_requests(episodes, name)
    held = psutil.Process().memory_info().rss
    for name in ("bc", "sasrec"):
        time_everyone(episodes, name)
    print(f"\nAfter the single requests, the process held {held / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
