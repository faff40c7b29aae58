"""Times evaluation and the exports on a generated source, each beside the work that it can't avoid."""

import argparse
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from os import cpu_count
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow.parquet as pq
from build import COMMAND, HERE, SIZES, fresh, generated
from measure import run

from movielens_assets import load_episodes
from movielens_assets.evaluation.ranking import dense_chunks
from movielens_assets.store import Store

SAMPLED_EPISODES = 1000  # A library writes this many, and its time is scaled up to all of them.


def show(work, measured, yardstick, name):
    seconds, peak = measured
    print(
        f"| {work} | {seconds:.1f} | {seconds / yardstick:.2f} times {name} | {peak / 1e9:.2f} |", flush=True
    )


def measured(command, reset=lambda: None):
    """Measure seconds and peak memory. Memory is sampled seldom, so as not to slow the command."""
    reset()
    return run(command, sample_memory=True, every=0.5)


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def period_with(share, episodes):
    counts = episodes.record.counts.ratings_per_period
    shares = np.cumsum([counts[period] for period in sorted(counts)]) / sum(counts.values())
    return sorted(counts)[np.abs(shares - share).argmin()]


def bare_products(holdout):
    """Time the product that scores every movie in each distinct state."""
    width = holdout.policy("bc").network.movies.embedding_dim
    movies = np.ones((holdout.action_space.n, width), np.float32)
    seconds = 0
    for steps in holdout.histories():
        states = holdout.state_space.before(steps, np.unique(steps.known[steps.rows]))
        seconds += sum(
            timed(np.matmul, np.ones((len(chunk), width), np.float32), movies.T)
            for chunk in dense_chunks(states)
        )
    return seconds


def bare_parquet(out, scratch):
    """Time pyarrow as it writes the export's tables, on every core."""
    parts = sorted(out.glob("*.parquet"))
    tables = {number: pq.read_table(part) for number, part in enumerate(parts[: cpu_count()])}

    def write(number):
        pq.write_table(tables[number], scratch / f"{number}.parquet", compression="zstd")

    with ThreadPoolExecutor() as pool:
        seconds = timed(lambda: list(pool.map(write, tables)))
    return seconds * sum(pq.read_metadata(part).num_rows for part in parts) / sum(map(len, tables.values()))


def bare_minari(episodes, scratch):
    """Time Minari's own writer."""
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    buffers = [
        EpisodeBuffer(
            observations=episodes.observations(episode),
            actions=episode.actions.astype(np.int64),
            rewards=episode.rewards,
            terminations=np.zeros(len(episode), bool),
            truncations=np.arange(len(episode)) == len(episode) - 1,
        )
        for episode in islice(episodes, SAMPLED_EPISODES)
    ]
    spaces = episodes.observation_space, episodes.action_space
    storage = MinariStorage.new(scratch / "minari", *spaces, data_format="hdf5", jpeg_encoding=False)
    return timed(storage.update_episodes, buffers) * len(episodes) / len(buffers)


def bare_json(out, scratch):
    """Time RLlib's own writer, with plain numbers as ours has."""
    from ray.rllib.offline.json_reader import JsonReader
    from ray.rllib.offline.json_writer import JsonWriter

    batches = list(islice(JsonReader(str(out)).read_all_files(), SAMPLED_EPISODES // 10))
    writer = JsonWriter(str(scratch / "json"), compress_columns=[])
    return timed(lambda: list(map(writer.write, batches))) / sum(map(len, batches))


def time_evaluation(store, build_seconds):
    period = period_with(0.9, load_episodes(store))
    chosen = ["--store", store, "--as-of", period]
    run([COMMAND, "train", "--updates", 20, *chosen])  # which also builds the snapshot

    def reset():
        shutil.rmtree(store / "assets" / "holdout_episodes", ignore_errors=True)

    baselines = measured([COMMAND, "evaluate", "--baselines-only", *chosen], reset)
    show("`evaluate` of popularity and Markov, on a 90/10 split", baselines, build_seconds, "a build")
    products = bare_products(load_episodes(store, period).holdout())
    policy = measured([COMMAND, "evaluate", "--policy", "bc", *chosen], reset)
    show("`evaluate` of a trained `bc`", policy, products, "its matrix products")


def time_export(kind, store, work, build):
    episodes = load_episodes(store)
    out = work / "export"
    scratch = work / "scratch"
    if kind == "sample-batches":  # all of 25M would be 35 GB of JSON
        period = period_with(0.1, episodes)
        run([*build, "--as-of", period])
        episodes = load_episodes(store, period)

    def reset():
        for folder in (
            out,
            scratch,
            *(store / "assets" / name for name in ("rllib_transitions", "minari_dataset")),
        ):
            shutil.rmtree(folder, ignore_errors=True)

    figures = measured([COMMAND, "export", kind, out, "--store", store, "--as-of", episodes.as_of], reset)
    scratch.mkdir()
    bare = {
        "rllib": lambda: bare_parquet(out, scratch),
        "minari": lambda: bare_minari(episodes, scratch),
        "sample-batches": lambda: bare_json(out, scratch) * episodes.steps,
    }
    show(f"`export {kind}` of {episodes.steps:,} steps", figures, bare[kind](), "its library's writing")
    reset()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["25M"], help="the last one is used")
    formats = ["rllib", "minari", "sample-batches"]
    parser.add_argument("--exports", nargs="*", choices=formats, default=formats)
    parser.add_argument("--no-evaluation", action="store_true")
    parser.add_argument("--work", type=Path, default=HERE / "work")
    options, _ = parser.parse_known_args()  # `make bench` also passes on those of build.py
    size = options.sizes[-1]
    work = options.work.resolve()
    store = work / "workflow-store"
    build = [
        COMMAND,
        "build",
        generated(work, size, "csv"),
        "--store",
        store,
        "--set",
        "repeats=exclude",
    ]
    build_seconds = median(fresh(build, store)[0] for _ in range(3))
    print("| Work | Seconds | Ratio | Peak GB |\n|---|---|---|---|")
    print(f"| `build` of {size} ratings | {build_seconds:.1f} | | |")
    fit = measured(
        [
            sys.executable,
            "-c",
            f"import movielens_assets as m; m.load_episodes({str(store)!r}).movie_vectors",
        ],
        lambda: shutil.rmtree(store / "assets" / "movie_vectors", ignore_errors=True),
    )
    show("Fitting the movie vectors, once for a snapshot", fit, build_seconds, "a build")
    # The exports are timed with the vectors stored, as they are after a snapshot's first export.
    load_episodes(store).state_space.movie_vectors.save(Store(store), "movie_vectors")
    for kind in options.exports:
        time_export(kind, store, work, build)
    if not options.no_evaluation:
        time_evaluation(store, build_seconds)


if __name__ == "__main__":
    main()
