"""Measure what a large catalogue or one long history costs training.

    OMP_NUM_THREADS=1 python benchmarks/training.py [FOLDER_FOR_THE_STORES]

Every generated log has a million ratings. Times are this process's CPU seconds, so use one thread.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from movielens_assets import build, load_episodes
from movielens_assets.policies import sampling
from movielens_assets.policies.learner import Learner
from movielens_assets.policies.options import ALGORITHMS, TrainingOptions

RATINGS = 1_000_000
USERS = 6_000
# Each log's number of movies, and the number of ratings that one bot makes. The first is like ML-1M.
LOGS = {"3,706 movies": (3_706, 0), "60,000 movies": (60_000, 0), "with a bot": (3_706, 550_000)}
ROUNDS = 40
WARM_UP_ROUNDS = 5


def snapshot(folder, movies, bot_ratings):
    """Generate and build a log, unless an earlier call left its store in the folder."""
    store = folder / f"store-{movies}-{bot_ratings}"
    if store.exists():
        return load_episodes(store)
    random = np.random.default_rng(0)
    activity = random.lognormal(0, 0.9, USERS)
    popularity = 1 / (np.arange(movies) + 60) ** 1.3
    chosen = random.choice(movies, RATINGS - movies, p=popularity / popularity.sum())
    user_ids = random.choice(USERS, RATINGS, p=activity / activity.sum())
    user_ids[:bot_ratings] = USERS
    columns = {
        "user_id": user_ids,
        "movie_id": random.permutation(np.append(chosen, np.arange(movies))),
        "rating": random.integers(1, 6, RATINGS),
        "timestamp": 10**9 + np.arange(RATINGS),
    }
    log = folder / f"log-{movies}-{bot_ratings}.parquet"
    pd.DataFrame(columns).to_parquet(log)
    return build(log, store, repeats="exclude")


def make_learner(episodes, algorithm):
    random = np.random.default_rng(0)
    steps = sampling.sample_users(episodes.state_space, RATINGS, random)
    return Learner(episodes.state_space, steps, TrainingOptions(algorithm=algorithm), random)


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def print_update_times(algorithm, learners):
    """Time the logs in turn, so that a change in the machine's load affects them alike."""
    times = {name: [] for name in learners}
    for _ in range(ROUNDS):
        for name, learner in learners.items():
            times[name].append(cpu_seconds(learner.update))
    medians = {name: statistics.median(seconds[WARM_UP_ROUNDS:]) for name, seconds in times.items()}
    for name, median in medians.items():
        print(f"{algorithm:7} update, {name:14} {median:.4f} s, {median / medians['3,706 movies']:.2f} times")


def main(folder):
    snapshots = {name: snapshot(folder, *shape) for name, shape in LOGS.items()}
    for algorithm in ALGORITHMS:
        learners = {name: make_learner(episodes, algorithm) for name, episodes in snapshots.items()}
        print_update_times(algorithm, learners)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
