"""Synthetic sources with MovieLens' shape: skewed users and movies, and ratings in bursts of tied seconds.

`dat` has ML-1M's layout, with a users file. `csv` has ML-25M's, with half stars and no users file.
`events` is `csv` as a shop would log it: UUIDs for users, times in milliseconds, and rows in time order.
`features` is `csv` in time order with a device and a cart's value. Its users and movies tables are dated, and
each has a row for every 25 ratings.
"""

import sys
import uuid
from pathlib import Path

import numpy as np
import polars as pl

GENRES = [f"Genre{number:02}" for number in range(18)]
_RATINGS_PER_USER = 160
_USERS_PER_CHUNK = 10_000
_RATINGS_PER_DATED_ROW = 25


def generate(folder: Path, ratings: int, layout: str) -> None:
    if layout == "events":
        generate(folder, ratings, "csv")
        _as_events(folder / "ratings.csv")
        return
    if layout == "features":
        generate(folder, ratings, "csv")
        _add_features(folder)
        return
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    users, movies = ratings // _RATINGS_PER_USER, int(3_900 * (ratings / 1e6) ** 0.85)
    movie_ids = np.sort(random.choice(3 * movies, movies, replace=False)) + 1
    genres = [
        "|".join(sorted(random.choice(GENRES, random.integers(1, 4), replace=False))) for _ in movie_ids
    ]
    titles = [f"Synthetic Film {movie} ({1930 + movie % 90})" for movie in movie_ids]
    catalogue = pl.DataFrame({"movieId": movie_ids, "title": titles, "genres": genres})
    with (folder / f"movies.{layout}").open("wb") as file:
        _write(catalogue, file, layout, is_first=True)
    if layout == "dat":
        people = {
            "id": np.arange(users) + 1,
            "gender": random.choice(["F", "M"], users),
            "age": random.choice([1, 18, 25, 35, 45, 50, 56], users),
            "occupation": random.integers(21, size=users),
            "zipcode": [f"{code:05}" for code in random.integers(min(users, 30_000), size=users)],
        }
        with (folder / "users.dat").open("wb") as file:
            _write(pl.DataFrame(people), file, layout, is_first=True)

    activity = random.lognormal(0, 1.1, users)
    lengths = 20 + random.multinomial(ratings - 20 * users, activity / activity.sum())
    popularity = random.permutation(1 / (np.arange(movies) + 60) ** 1.3)
    with (folder / f"ratings.{layout}").open("wb") as file:
        for first in range(0, users, _USERS_PER_CHUNK):
            counts = lengths[first : first + _USERS_PER_CHUNK]
            chunk = _ratings(random, first, counts, movie_ids, popularity / popularity.sum(), layout)
            _write(chunk, file, layout, is_first=first == 0)


def _ratings(random, first_user, counts, movie_ids, popularity, layout):
    size = counts.sum()
    pauses = np.where(
        random.random(size) < 0.52, 0, random.integers(1, 120, size)
    )  # 77% of rows share a second
    pauses += (random.random(size) < 0.01) * random.integers(30 * 86_400, size=size)
    stars = random.choice([1, 2, 3, 4, 5], size, p=[0.06, 0.11, 0.26, 0.35, 0.22])
    frame = pl.DataFrame(
        {
            "userId": np.repeat(np.arange(len(counts)) + first_user + 1, counts),
            "movieId": random.choice(movie_ids, size, p=popularity),
            "rating": stars if layout == "dat" else stars - 0.5 * (random.random(size) < 0.3),
            "timestamp": pauses,
        }
    )
    joined = np.repeat(random.integers(956_000_000, 1_400_000_000, len(counts)), counts)
    frame = frame.with_columns(pl.col("timestamp").cum_sum().over("userId") + joined)
    # A movie drawn twice in one second would be a contradiction, so the later draw moves on a little.
    repeat = ~pl.struct("userId", "movieId", "timestamp").is_first_distinct()
    while frame.select(repeat.any()).item():
        frame = frame.with_columns(pl.col("timestamp") + repeat)
    return frame.sort("userId", "movieId", maintain_order=True)


def _as_events(path):
    random, frame = np.random.default_rng(1), pl.read_csv(path)
    frame = frame.with_columns(pl.col("timestamp") * 1000 + random.integers(1000, size=len(frame))).sort(
        "timestamp"
    )
    names = pl.Series([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(frame["userId"].max() + 1)])
    with path.open("wb") as file:
        for number, rows in enumerate(frame.iter_slices(1_000_000)):
            _write(rows.with_columns(userId=names.gather(rows["userId"])), file, "csv", is_first=number == 0)


def _add_features(folder):
    random, events = np.random.default_rng(2), pl.read_csv(folder / "ratings.csv").sort("timestamp")
    size = len(events)
    carts = pl.Series(random.lognormal(3, 1, size).round(2))
    events.with_columns(
        device=pl.Series(["phone", "desktop", "tablet", "tv"]).gather(random.integers(4, size=size)),
        cart_value=carts.set(pl.Series(random.random(size) < 0.2), None),
    ).write_csv(folder / "ratings.csv")

    def history(id_name):
        """Each id's first row is at its first rating, and the others lie anywhere up to its last."""
        times = pl.col("timestamp")
        spans = events.group_by(id_name).agg(first=times.min(), last=times.max()).sort(id_name)
        changes = spans[random.integers(len(spans), size=size // _RATINGS_PER_DATED_ROW - len(spans))]
        change_times = random.integers(changes["first"].to_numpy(), changes["last"].to_numpy() + 86_400)
        rows = [spans.select(id_name, valid_from="first"), changes.select(id_name, valid_from=change_times)]
        return pl.concat(rows).unique(maintain_order=True).sort("valid_from", id_name)

    users = history("userId")
    plans = pl.Series(["free", "basic", "plus", "family"]).gather(random.integers(4, size=len(users)))
    users.select("userId", plans.alias("plan"), "valid_from").write_csv(folder / "users.csv")
    movies = history("movieId").join(pl.read_csv(folder / "movies.csv"), on="movieId", maintain_order="left")
    prices = pl.Series("price", 1 + random.lognormal(2, 0.7, len(movies))).round(2)
    movies.select("movieId", "genres", prices, "valid_from").write_csv(folder / "movies.csv")


def _write(frame, file, layout, is_first):
    if layout == "csv":
        frame.write_csv(file, include_header=is_first)
    else:
        lines = frame.select(pl.concat_str(pl.all(), separator="::"))
        lines.write_csv(file, include_header=False, quote_style="never")


if __name__ == "__main__":
    generate(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
