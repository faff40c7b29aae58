"""Measures how often a 95% interval covers the truth, by the number of test users.

    python benchmarks/intervals.py STORE AS_OF

A holdout's users stand for the population, so their own figure is the truth. Samples of them are the tests.
"""

import sys

import numpy as np

from movielens_assets import evaluate, load_episodes
from movielens_assets.evaluation.bootstrap import Bootstrap

USER_COUNTS = (5, 10, 20, 30, 50, 100)
SAMPLES = 2000


def coverage(hits: np.ndarray, steps: np.ndarray, users: int) -> float:
    samples = np.random.default_rng(users).integers(len(steps), size=(users, SAMPLES))
    bootstrap = Bootstrap(users)
    draws = bootstrap.resampled_sums(hits[samples]) / bootstrap.resampled_sums(steps[samples])
    low, high = np.percentile(draws, [2.5, 97.5], axis=1)
    truth = hits.sum() / steps.sum()
    return np.mean((low <= truth) & (truth <= high))


def main(store: str, as_of: str) -> None:
    per_user = evaluate(load_episodes(store, as_of), ["markov", "popularity"]).per_user
    print("| HR@10 of | Slice |", " | ".join(f"{users} users" for users in USER_COUNTS), "|")
    for name in ("all", "new_visit"):
        rows = per_user[per_user["slice"] == name]
        rates = rows.pivot(index=["user_id", "steps"], columns="policy", values="hr_at_10")
        steps = rates.index.get_level_values("steps").to_numpy()
        figures = {"markov": rates["markov"], "markov - popularity": rates["markov"] - rates["popularity"]}
        for label, rate in figures.items():
            shares = [coverage(rate.to_numpy() * steps, steps, users) for users in USER_COUNTS]
            print(f"| {label} | {name} |", " | ".join(f"{share:.0%}" for share in shares), "|")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
