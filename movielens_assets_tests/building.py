"""Ways for tests to make sources and build them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from movielens_assets import load_episodes
from movielens_assets.encoders.fitting import fit_movies, fit_scaler, fit_users
from movielens_assets.episodes.inputs import encode_movies, encode_users, scale_ratings
from movielens_assets.episodes.part import write_part
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.ratings.ingest import BUCKET_ROWS, ingest_ratings
from movielens_assets.ratings.reading import SourceReading
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.recipe import Recipe
from movielens_assets.sources import source_location
from movielens_assets.store import Pointer, Store

COMMAND = str(Path(sys.executable).with_name("movielens-assets"))
JANUARY_2001 = 978_307_200
DAY = 86_400


def plan_for(store, source, month=None, bucket_rows=BUCKET_ROWS, **keys):
    """The graph's plain functions in order, without Dagster. Returns the plan and its month."""
    store, recipe = Store(store), Recipe().updated(keys)
    reading = SourceReading(store, source_location(str(source)))
    raw = reading.ratings
    if bucket_rows != BUCKET_ROWS:
        raw = ingest_ratings(store, reading.source, bucket_rows=bucket_rows)
    snapshot = Snapshot(raw, month or raw.last_month, recipe.ties == "file")
    made = {"raw_users": reading.users, "raw_movies": reading.movies, "raw_ratings": raw}
    for asset, value in made.items():
        value.save(store, asset)
        store.publish(Pointer(asset=asset, version=value.version))
    fits = {
        "user_encoder": fit_users(reading.users.table, snapshot, recipe),
        "movie_encoder": fit_movies(reading.movies.table, snapshot, recipe),
        "rating_scaler": fit_scaler(snapshot, recipe),
    }
    for asset, fit in fits.items():
        fit.save(store, asset)
    users, movies = (
        encode_users(reading.users, fits["user_encoder"]),
        encode_movies(reading.movies, fits["movie_encoder"]),
    )
    return EpisodePlan(
        users, movies, scale_ratings(snapshot, fits["rating_scaler"], recipe), recipe
    ), snapshot.month


def build_plain(store, source, month=None, bucket_rows=BUCKET_ROWS, **keys):
    """A build whose tasks run in this process, for the many tests that are about values and not about Ray."""
    plan, month = plan_for(store, source, month, bucket_rows, **keys)
    opened = Store(store)
    job, buckets = plan.tasks()
    opened.commit(plan.manifest([write_part(job, bucket) for bucket in buckets]))
    opened.record(recipe=plan.recipe.to_dict())
    opened.publish(plan.pointer(month), keep_history=True)
    return load_episodes(store, month)


def run_command(*arguments, cwd=None, env=None, expect=0, **options):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def write_log(folder, ratings, movies=None, users=None):
    """CSV files from rows or frames."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows, columns in [
        ("ratings", ratings, ["user_id", "movie_id", "rating", "timestamp"]),
        ("movies", movies, ["movie_id", "title", "genres"]),
        ("users", users, ["user_id", "gender", "age", "occupation", "zipcode"]),
    ]:
        if rows is not None:
            pd.DataFrame(rows, columns=columns).to_csv(folder / f"{name}.csv", index=False)
    return folder


def as_lists(episodes):
    """Every value of every episode, in a form that == compares."""
    return [
        {name: np.asarray(value).tolist() for name, value in vars(episode).items()} for episode in episodes
    ]


def write_large_log(folder, rows):
    """Enough ratings for several buckets, and so for several Ray tasks."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    steps = np.arange(rows)
    columns = {"user_id": steps // 200, "movie_id": steps * 7919 % 1009, "rating": 1 + steps % 5}
    pd.DataFrame(columns | {"timestamp": JANUARY_2001 + steps % 200 * 20_000}).to_parquet(
        Path(folder, "ratings.parquet")
    )
    return write_log(
        folder, None, [(movie, f"Movie {movie}", f"G{movie % 17}|H{movie % 13}") for movie in range(1009)]
    )


def data_files(store):
    """Each stored data file's identity, which changes if it is rewritten."""
    paths = Path(store, "assets").rglob("*.*")
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}
