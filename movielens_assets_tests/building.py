"""Ways for tests to make sources and build them."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from movielens_assets.builds import BuildRequest, build_snapshot, last_begun_period
from movielens_assets.cluster import ensure_ray
from movielens_assets.common.threads import in_threads
from movielens_assets.config.recipe import Recipe
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.episodes.pipeline import Pipeline
from movielens_assets.episodes.publish import PlannedBuild, publish_episodes
from movielens_assets.ratings.ingest import BUCKET_ROWS
from movielens_assets.ratings.raw_tables import RawTables, store_recipe
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.sources.given import open_given
from movielens_assets.store import Store
from movielens_assets.store.leases import lease

COMMAND = str(Path(sys.executable).with_name("movielens-assets"))
JANUARY_2001 = 978_307_200
DAY = 86_400
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def build_plain(store, source, month=None, bucket_rows=BUCKET_ROWS, period=None, shrank=False, **keys):
    """A build through the core functions, without Dagster or Ray. A test holds it equal to the job's."""
    store, recipe = Store(store), Recipe().updated(keys)
    with lease(store):
        tables = read_source(store.url, source, recipe, shrank, period_unit=period, bucket_rows=bucket_rows)
        month = month or last_begun_period(tables.ratings)
        pipeline = Pipeline.of(tables, month, recipe)
        pipeline.save(store)
        return EpisodeDataset(store, publish_episodes(store, PlannedBuild(pipeline.plan, month), in_threads))


def build_with_dagster(store, source, month=None, bucket_rows=BUCKET_ROWS, period=None, shrank=False, **keys):
    """The command's run, but on one Ray for all tests, and with no history of runs on disk."""
    import dagster as dg

    ensure_ray()
    with dg.DagsterInstance.ephemeral() as instance:
        options = {"period_unit": period, "bucket_rows": bucket_rows, "source_shrank": shrank}
        request = BuildRequest.of(source, store, Recipe().updated(keys), instance=instance, **options)
        return build_snapshot(request, month).episodes


def read_source(store, source=None, recipe=None, shrank=False, **options):
    """What the job `read_source` does, through the core functions."""
    store = Store(store)
    opened = open_given(store.info().source if source is None else source)
    reader = SourceReader(store, opened, recipe or store_recipe(store) or Recipe(), **options)
    return RawTables(store, reader.read(source_shrank=shrank).versions)


def plan_for(store, source, month, bucket_rows=BUCKET_ROWS):
    """The plan of a snapshot that has been built."""
    episodes = build_plain(store, source, month, bucket_rows)
    return Pipeline.of(RawTables(episodes.store, episodes.record.raw), month, episodes.recipe).plan


def tick_of(definitions, schedule, instance=None, at=None):
    """What a schedule asks for at this time, or now."""
    import dagster as dg

    at = at or datetime.now(UTC)
    with dg.build_schedule_context(instance, at, repository_def=definitions.get_repository_def()) as context:
        return definitions.resolve_schedule_def(schedule).evaluate_tick(context)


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
        {name: _as_list(value) for name, value in vars(episode).items() if value is not None}
        for episode in episodes
    ]


def _as_list(value):
    """NaN becomes None, which equals itself."""
    if isinstance(value, dict):
        return {name: _as_list(each) for name, each in value.items()}
    if isinstance(value, pa.Array):
        return value.to_pylist()
    array = np.asarray(value)
    if array.dtype.kind == "f" and np.isnan(array).any():
        array = np.where(np.isnan(array), None, array)
    return array.tolist()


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
