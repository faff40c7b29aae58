"""Time the observation preprocessor against RLlib's, on observations in the shape of ML-1M's.

python benchmarks/preprocessor.py [OBSERVATIONS]
"""

import sys
import time
from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from ray.rllib.models.preprocessors import get_preprocessor

from movielens_assets.common.arrays import Array
from movielens_assets.observations import ObservationPreprocessor

REPEATS = 5
SPACE = spaces.Dict(
    {
        "age": spaces.Discrete(8),
        "gender": spaces.Discrete(3),
        "genres": spaces.Box(0, 1, (18,)),
        "occupation": spaces.Discrete(22),
        "recent_actions": spaces.Box(0, 3615, (10,), np.int64),
        "recent_rewards": spaces.Box(-np.inf, np.inf, (10,)),
    }
)


def timed(work: Callable[[], Array]) -> tuple[float, Array]:
    """Return the median CPU seconds that the work takes, and its result."""
    seconds = []
    for _ in range(REPEATS):
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return float(np.median(seconds)), result


def main(count: int) -> None:
    random = np.random.default_rng(0)
    columns = {
        "age": random.integers(8, size=count),
        "gender": random.integers(3, size=count),
        "genres": random.random((count, 18), np.float32),
        "occupation": random.integers(22, size=count),
        "recent_actions": random.integers(3616, size=(count, 10)),
        "recent_rewards": random.random((count, 10), np.float32),
    }
    rows = [{key: column[row] for key, column in columns.items()} for row in range(count)]
    ours = ObservationPreprocessor(SPACE)
    theirs = get_preprocessor(SPACE)(SPACE)

    baseline, expected = timed(lambda: np.stack([theirs.transform(row) for row in rows]))
    print(f"{count:,} observations of {expected.shape[1]} values, median CPU seconds of {REPEATS} repeats")
    print(f"{'RLlib, one at a time':24}{baseline:7.3f}")
    methods = {
        "transform_batch": lambda: ours.transform_batch(columns),
        "transform_list": lambda: ours.transform_list(rows),
    }
    for name, work in methods.items():
        seconds, result = timed(work)
        np.testing.assert_array_equal(result, expected)
        print(f"{name:24}{seconds:7.3f} {baseline / seconds:5.0f} times faster")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
