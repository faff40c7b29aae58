"""Measures what a store costs over time: a backfill, a month of scheduled builds, and reading a window."""

import argparse
import shutil
import time
from pathlib import Path
from statistics import median

import polars as pl
from build import COMMAND, HERE, SIZES, fresh, generated

from movielens_assets import load_episodes
from movielens_assets.cluster import ensure_ray
from movielens_assets.common.periods import period_at
from movielens_assets.definitions import build_definitions
from movielens_assets.defs.instance import open_instance
from movielens_assets.store import BuildLog, Store

DAY = 86_400
START, END = 1_672_531_200, 1_759_276_800  # the 33 months from January 2023
SCHEDULED_DAYS = 30
OFFER_KEYS = ["--set", "events={impression=0,click=1}", "--set", "context_columns=device"]
QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


def steady_log(source):
    """Spread the generated ratings evenly over 33 months, in the same order."""
    share = (pl.col("timestamp").rank("min") - 1) / pl.len()
    return pl.read_csv(source / "ratings.csv").with_columns(
        timestamp=(START + share * (END - START)).cast(pl.Int64)
    )


def as_offers(ratings):
    """Turn ratings into as many events: impressions on a device, and a later click on one in nine."""
    rows = ratings.with_row_index("row").with_columns(
        device=pl.when(pl.col("timestamp") % 3 == 0).then(pl.lit("phone")).otherwise(pl.lit("desktop"))
    )
    shown = rows.filter(pl.col("row") % 10 != 0).with_columns(event=pl.lit("impression"))
    clicked = shown.filter(pl.col("row") % 10 == 1).with_columns(
        event=pl.lit("click"), timestamp=pl.col("timestamp") + 90
    )
    return pl.concat([shown, clicked]).drop("row", "rating")


def write_log(folder, source, rows):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copy(source / "movies.csv", folder)
    rows.write_csv(folder / "ratings.csv")
    return folder


def size_of(store):
    return sum(path.stat().st_size for path in store.rglob("*") if path.is_file())


def seconds_to_iterate(store, period):
    started = time.perf_counter()
    sum(episode.obs.size for episode in load_episodes(store, period))
    return time.perf_counter() - started


def time_backfill(log, work, repeats):
    store, builds, backfills = work / "store", [], []
    for _ in range(repeats):
        builds.append(fresh([COMMAND, "build", log, "--store", store], store)[0])
        one = size_of(store)
        backfills.append(fresh([COMMAND, "backfill", log, "--store", store], store)[0])
    periods = BuildLog(Store(store)).periods
    print(
        f"A backfill of {len(periods)} months: {median(backfills):.1f} s, or "
        f"{median(backfills) / median(builds):.2f} builds of {median(builds):.1f} s; "
        f"{size_of(store) / one:.2f} times one snapshot's store of {one / 1e6:.0f} MB",
        flush=True,
    )

    half = periods[len(periods) // 2]
    shared = median(seconds_to_iterate(store, half) for _ in range(repeats))
    episodes = load_episodes(store, half)
    share = episodes.steps / load_episodes(store).steps
    assert episodes.files  # which writes them
    own = median(seconds_to_iterate(store, half) for _ in range(repeats))
    print(
        f"Iterating over {share:.0%} of the steps: {shared:.2f} s, or {shared / own:.2f} times from own files"
    )


def measure_schedule(rows, source, work, unit, keys):
    """Add a file for each day, and run the schedule's job on the store's own instance."""
    store, first_day = work / "store", END - SCHEDULED_DAYS * DAY
    log = write_log(work / "growing", source, rows.filter(pl.col("timestamp") < first_day))
    rows = rows.filter(pl.col("timestamp") >= first_day)
    # A person makes the first build, so scheduled runs leave its files alone.
    fresh([COMMAND, "build", log, "--store", store, "--period", unit, *keys], store)

    ensure_ray()
    job, seconds = build_definitions(store=store).resolve_job_def("build_snapshot"), []
    config = QUIET | {"ops": {"recipe": {"config": {"base": "store", "keep": False}}}}
    with open_instance(Store(store)) as instance:
        for start in range(first_day, END, DAY):
            day = rows.filter(pl.col("timestamp").is_between(start, start + DAY, closed="left"))
            day.write_csv(log / f"ratings-{period_at(start, 'day')}.csv")
            started = time.perf_counter()
            job.execute_in_process(
                config, instance, period_at(start, unit), tags={"dagster/schedule_name": "daily_refresh"}
            )
            seconds.append(time.perf_counter() - started)
    grown = size_of(store)
    fresh([COMMAND, "build", log, "--store", store, "--period", unit, *keys], store)
    print(
        f"{SCHEDULED_DAYS} scheduled builds, by {unit}{', with context and credit' if keys else ''}: "
        f"{grown / size_of(store):.2f} times one snapshot's store; {median(seconds):.1f} s each",
        flush=True,
    )


def main():
    parts = ["backfill", "day", "month", "offers-day", "offers-month"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["25M"], help="the last one is used")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, default=HERE / "work")
    options, _ = parser.parse_known_args()  # `make bench` also passes on those of build.py
    work = options.work.resolve()
    source = generated(work, options.sizes[-1], "csv")
    ratings = steady_log(source)
    if "backfill" in options.parts:
        time_backfill(write_log(work / "steady", source, ratings), work, options.repeats)
    for unit in ("day", "month"):
        if unit in options.parts:
            measure_schedule(ratings, source, work, unit, [])
        if f"offers-{unit}" in options.parts:
            measure_schedule(as_offers(ratings), source, work, unit, OFFER_KEYS)


if __name__ == "__main__":
    main()
