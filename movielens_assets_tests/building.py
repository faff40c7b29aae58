"""Ways for tests to make sources and build them."""

import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd

from movielens_assets.builds import BuildRequest, build_snapshot
from movielens_assets.cluster import ensure_ray
from movielens_assets.config.recipe import Recipe
from movielens_assets.defs.factory import build_definitions
from movielens_assets.ratings.ingest import BUCKET_ROWS

COMMAND = str(Path(sys.executable).with_name("movielens-assets"))
JANUARY_2001 = 978_307_200
DAY = 86_400
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def build_plain(store, source, month=None, bucket_rows=BUCKET_ROWS, period=None, shrank=False, **keys):
    """The command's run, but on one Ray for all tests, and with no history of runs on disk."""
    ensure_ray()
    with dg.DagsterInstance.ephemeral() as instance:
        request = BuildRequest.of(
            source,
            store,
            Recipe().updated(keys),
            period=period,
            bucket_rows=bucket_rows,
            shrank=shrank,
            instance=instance,
        )
        return build_snapshot(request, month).episodes


def read_source(store, source=None):
    job = build_definitions(source, store).resolve_job_def("read_source")
    job.execute_in_process(QUIET)


def plan_for(store, source, month, bucket_rows=BUCKET_ROWS):
    """The value that the asset `episodes` hands to its IO manager."""
    ensure_ray()
    config = QUIET | {"resources": {"movielens_source": {"config": {"bucket_rows": bucket_rows}}}}
    job = build_definitions(source, store).resolve_job_def("build_snapshot")
    return job.execute_in_process(config, partition_key=month).output_for_node("episodes")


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
        {name: np.asarray(value).tolist() for name, value in vars(episode).items() if value is not None}
        for episode in episodes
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
