"""Ways for tests to backfill, tidy and search a store, without Dagster or Ray."""

import io
import json
import random
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from movielens_assets.cli.main import main
from movielens_assets.common.periods import period_range
from movielens_assets.common.threads import in_threads
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.backfill import build_each
from movielens_assets.episodes.publish import RunFacts
from movielens_assets.maintenance.pruning import Pruner, Retention
from movielens_assets.store import Store
from movielens_assets.store.leases import lease
from movielens_assets_tests.building import DAY, JANUARY_2001, read_source

MONTHS = ["2001-01", "2001-02", "2001-03", "2001-04"]
MOVIES = [(movie, f"Movie {movie}", f"G{movie % 3}") for movie in range(60)]


def some_ratings(users=range(8), days=118, seed=0):
    """Two or three ratings a day, some minutes apart or at the same second, and every value in January."""
    chance = random.Random(seed)
    pairs = iter(chance.sample([(user, movie) for user in users for movie in range(60)], 3 * days))
    return [
        (*next(pairs), 1 + (day + turn) % 5, JANUARY_2001 + day * DAY + chance.choice([0, 0, 600, 7200]))
        for day in range(days)
        for turn in range(chance.choice([2, 3]))
    ]


def backfill(store, source, run_tasks=in_threads, scheduled=False, only_last=False, **keys):
    store, recipe = Store(store), Recipe().updated(keys)
    with lease(store):
        tables = read_source(store.url, source, recipe, shrank=True, bucket_rows=100)
        periods = period_range(tables.ratings.first_period, tables.ratings.last_period)
        periods = periods[-1:] if only_last else periods
        return list(build_each(tables, periods, recipe, RunFacts(scheduled=scheduled), run_tasks))


def scheduled_build(store, source, retention=None, **keys):
    """What a scheduled run does: it builds the newest snapshot, and tidies."""
    backfill(store, source, scheduled=True, only_last=True, **keys)
    with lease(Store(store), exclusive=True):
        Pruner(Store(store), retention or Retention(), scheduled=True).carry_out()


def command(*arguments, expect=0, input=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.output


def has_own_files(episodes):
    return any(
        key.endswith(".parquet") for key in episodes.store.files.sizes(f"assets/episodes/{episodes.version}")
    )


def files_that_hold(store, text):
    """List the files of a store in which the text can be read, as bytes or once they are decoded."""
    files = Store(store).files
    return [key for key in files.sizes("") if any(text in each for each in _readings(files.read(key)))]


def _readings(data):
    yield data.decode("latin-1")
    if data.startswith(b"PAR1"):
        yield str(pq.read_table(pa.BufferReader(data)).to_pydict())
    elif data.startswith(b"ARROW1"):
        yield str(pa.ipc.open_file(data).read_all().to_pydict())
    elif data.startswith(b"\x93NUMPY"):
        yield str(np.load(io.BytesIO(data)).tolist())
    elif data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield from _readings(archive.read(name))
    elif data.startswith(b"\x89HDF"):
        found = []
        with h5py.File(io.BytesIO(data)) as file:
            file.visititems(
                lambda _, each: found.append(each[()] if isinstance(each, h5py.Dataset) else each.attrs)
            )
        yield str(found)
    elif data.startswith(b"{"):
        yield str([json.loads(line) for line in data.splitlines()] if b"}\n{" in data else json.loads(data))
