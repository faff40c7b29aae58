"""What a large catalogue costs a training update, and how near serving comes to its bare matrix product.

Two generated logs have a million ratings by 6,000 users. One has ML-1M's 3,706 movies, and the other 60,000.
Times are this process's CPU seconds, so run it with one thread: OMP_NUM_THREADS=1.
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
from movielens_assets.policies.fitting import Learner
from movielens_assets.policies.options import ALGORITHMS, TrainingOptions
from movielens_assets.policies.scorer import Scorer
from movielens_assets.policies.serving import Server

RATINGS, USERS, CATALOGUES = 1_000_000, 6_000, (3_706, 60_000)


def snapshot(folder, movies):
    store = folder / f"store-{movies}"
    if store.exists():
        return load_episodes(store)
    random, log = np.random.default_rng(0), folder / f"{movies}.parquet"
    activity, popularity = random.lognormal(0, 0.9, USERS), 1 / (np.arange(movies) + 60) ** 1.3
    chosen = random.choice(movies, RATINGS - movies, p=popularity / popularity.sum())
    columns = {
        "user_id": random.choice(USERS, RATINGS, p=activity / activity.sum()),
        "movie_id": random.permutation(np.append(chosen, np.arange(movies))),
        "rating": random.integers(1, 6, RATINGS),
        "timestamp": 10**9 + np.arange(RATINGS),
    }
    pd.DataFrame(columns).to_parquet(log)
    return build(log, store, repeats="exclude")


def learner_of(episodes, algorithm):
    space, random = episodes.state_space, np.random.default_rng(0)
    return Learner(
        space, sampling.of_some_users(space, RATINGS, random), TrainingOptions.of(algorithm), random
    )


def seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def compare(algorithm, snapshots):
    learners = [learner_of(episodes, algorithm) for episodes in snapshots]
    rounds = [[seconds(learner.update) for learner in learners] for _ in range(40)]
    small, large = (statistics.median(times) for times in zip(*rounds[5:], strict=True))
    print(f"{algorithm:7} update  {small:.4f} s, and {large:.4f} s at 60,000: {large / small:.2f} times")

    network, space = learners[1].network.eval(), snapshots[1].state_space
    server = Server(Scorer(network, learners[1].reader), space)
    movies = network.movies.weight.numpy(force=True)
    scores = np.empty((500, len(movies)), np.float32)
    bare = seconds(lambda: [np.matmul(movies[:500], movies.T, out=scores) for _ in range(USERS // 500)])
    served = seconds(lambda: server.for_everyone(10))
    print(f"{algorithm:7} all users  {served:6.2f} s,  {bare:6.2f} s for the scores' product alone")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        built = [snapshot(Path(sys.argv[1] if sys.argv[1:] else scratch), movies) for movies in CATALOGUES]
        for name in ALGORITHMS:
            compare(name, built)
