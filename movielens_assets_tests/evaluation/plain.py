"""States and metrics as the docs describe them, in plain Python. It shares no code with the product."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd

from movielens_assets_tests.building import DAY, JANUARY_2001, write_log

FEBRUARY, MARCH = JANUARY_2001 + 31 * DAY, JANUARY_2001 + 59 * DAY


def tangled_ratings(seed=0, users=40, movies=60):
    """Three months of visits, with ties, pauses of just 30 minutes, repeats, and late users and movies."""
    random, rows = np.random.default_rng(seed), []
    for user in range(1, users + 1):
        time = JANUARY_2001 + int(random.integers(50 * DAY))
        for _ in range(random.integers(1, 45)):
            time += int(random.choice([0, 0, 0, 5, 60, 1800, 1801, 9 * DAY]))
            movie = 1 + int(random.random() ** 2 * (movies if time >= FEBRUARY else movies - 8))
            rows.append((user, movie, int(random.integers(1, 6)), time))
    frame = pd.DataFrame(rows, columns=["user_id", "movie_id", "rating", "timestamp"])
    return frame.drop_duplicates(["user_id", "movie_id", "timestamp"], ignore_index=True)


def write_tangled(folder, ratings):
    movies = [(movie, f"Movie {movie}", f"G{movie % 3}|H{movie % 4}") for movie in range(1, 61)]
    users = [(user, "FM"[user % 2], 18 + user % 3, user % 5, f"{user % 7:05}") for user in range(1, 41)]
    return write_log(folder, ratings, movies, users)


def plain_steps(whole, first=0, stop=math.inf, hidden=True):
    """Each step between two times, from episodes of the whole log, with the movies known before it."""
    by_user = defaultdict(list)
    for episode in whole:
        by_user[episode.user_id] += zip(
            episode.movie_ids.tolist(),
            episode.ratings,
            episode.timestamps + episode.nanoseconds / 1e9,
            strict=True,
        )
    for user, steps in by_user.items():
        for t, (movie, stars, time) in enumerate(steps):
            earlier = [step for step in steps if step[2] < time]
            if first <= time < stop:
                yield SimpleNamespace(
                    user=user,
                    movie=movie,
                    stars=stars,
                    time=time,
                    known=[step[0] for step in (earlier if hidden else steps[:t])],
                    new_visit=not earlier or time - earlier[-1][2] > 1800,
                    new_user=steps[0][2] >= first,
                    is_last=t == len(steps) - 1,
                )


def plain_baselines(histories, movies):
    """By name, a function from the known movies to each movie's sort key. `histories` hold (movie, time)."""
    steps = [step for history in histories for step in history]
    counts = Counter(movie for movie, _ in steps)
    popular = {movie: (counts[movie], -code) for code, movie in enumerate(movies)}
    times = [time for _, time in steps]
    since = max(times) - min(30 * DAY, (max(times) - min(times)) // 10)
    recent = Counter(movie for movie, time in steps if time >= since)
    followed = Counter((a[0], b[0]) for history in histories for a, b in pairwise(history))
    return {
        "popularity": lambda known: popular,
        "recent_popularity": lambda known: {movie: (recent[movie], *popular[movie]) for movie in movies},
        "markov": lambda known: {m: (followed[known[-1] if known else None, m], *popular[m]) for m in movies},
    }


SLICES = {
    "all": lambda step: True,
    "new_visit": lambda step: step.new_visit,
    "within_visit": lambda step: not step.new_visit,
    "new_users": lambda step: step.new_user,
    "returning_users": lambda step: not step.new_user,
}


def plain_metrics(steps, score, movies, ks, repeats=False):
    """By slice and metric. A movie's rank is the number of unrated movies that score at least as high."""
    ranked = []
    for step in steps:
        keys = {movie: key for movie, key in score(step.known).items() if repeats or movie not in step.known}
        ranked.append(
            (step, {movie: sum(other >= key for other in keys.values()) for movie, key in keys.items()})
        )
    found = {}
    for name, holds in SLICES.items():
        own = [(step, ranks, ranks.get(step.movie, math.inf)) for step, ranks in ranked if holds(step)]
        for k in ks if own else ():
            shown = {movie for _, ranks, _ in own for movie, rank in ranks.items() if rank <= k}
            found[name, f"hr_at_{k}"] = np.mean([rank <= k for *_, rank in own])
            found[name, f"ndcg_at_{k}"] = np.mean([(rank <= k) / math.log2(rank + 1) for *_, rank in own])
            found[name, f"mrr_at_{k}"] = np.mean([(rank <= k) / rank for *_, rank in own])
            found[name, "coverage" if k == 10 else f"coverage_at_{k}"] = len(shown) / len(movies)
            if liked := [rank <= k for step, _, rank in own if step.stars >= 4]:
                found[name, f"liked_hr_at_{k}"] = np.mean(liked)
    return found
