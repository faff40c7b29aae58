"""`make bench`: the product beside Polars, pandas and Ray Data, in turn, on generated sources."""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from measure import fingerprints, run

from movielens_assets import load_episodes

HERE = Path(__file__).parent
COMMAND = Path(sys.executable).with_name("movielens-assets")
SIZES = {"1M": 1_000_000, "2.5M": 2_500_000, "25M": 25_000_000, "32M": 32_000_000}
OURS = "movielens-assets"


def contenders(source, work, size):
    """Each one's command, and the folder that it writes."""
    found = {OURS: ([COMMAND, "build", source, "--store", work / "store"], work / "store")}
    scripts = {"Polars": "with_polars", "pandas": "with_pandas"} | (
        {"Ray Data": "with_ray_data"} if size == "1M" else {}
    )
    for name, script in scripts.items():
        found[name] = (
            [sys.executable, HERE / "contenders" / f"{script}.py", source, work / script],
            work / script,
        )
    return found


def fresh(command, out, **options):
    shutil.rmtree(out, ignore_errors=True)
    os.sync()  # so that nobody waits for another's writes
    return run(command, **options)


def in_turn(commands, repeats):
    seconds = defaultdict(list)
    for _ in range(repeats):
        for name, (command, out) in commands.items():
            seconds[name].append((fresh(command, out) if out else run(command))[0])
    return {name: median(times) for name, times in seconds.items()}


def compare(source, work, size, layout, options):
    commands = {
        name: entry for name, entry in contenders(source, work, size).items() if name not in options.skip
    }
    peaks = {name: fresh(*entry, sample_memory=True)[1] for name, entry in commands.items()}
    seconds = in_turn(commands, options.repeats)
    folders = {name: out for name, (_, out) in commands.items()}
    folders[OURS] = Path(load_episodes(work / "store").folder)
    for name, folder in folders.items():
        megabytes = sum(path.stat().st_size for path in folder.glob("*.parquet")) / 1e6
        figures = f"{seconds[name]:.1f} | {seconds[name] / seconds['Polars']:.2f} | {peaks[name] / 1e9:.2f}"
        print(f"| {size} | {layout} | {name} | {figures} | {megabytes:.0f} |", flush=True)
    unchanged = in_turn({"again": (commands[OURS][0], None)}, options.repeats)["again"]
    ratio = unchanged / seconds["Polars"]
    print(f"| {size} | {layout} | unchanged rebuild | {unchanged:.1f} | {ratio:.2f} | | |")

    # The others order ties by movie id and let a step see them, which is cheaper than our defaults.
    run([*commands[OURS][0], "--set", "ties=movie_id", "--set", "same_time=visible"])
    expected = fingerprints(Path(load_episodes(work / "store").folder))
    for name in folders.keys() - {OURS}:
        if fingerprints(folders[name]) != expected:
            raise SystemExit(f"{name}'s episodes differ from ours on {source}.")


def time_reading(store, repeats):
    ours = f"import movielens_assets as m; sum(e.obs.size for e in m.load_episodes({str(store)!r}))"
    bare = f"import pyarrow.parquet as pq; pq.read_table({load_episodes(store).files!r})"
    seconds = in_turn({code: ([sys.executable, "-c", code], None) for code in (ours, bare)}, 3 * repeats)
    return (
        f"load_episodes: {seconds[ours]:.2f} s, {seconds[ours] / seconds[bare]:.2f} times a bare read_table"
    )


def time_backfill(source, work, repeats):
    commands = {
        name: ([COMMAND, name, source, "--store", work / name], work / name) for name in ("build", "backfill")
    }
    seconds = in_turn(commands, repeats)
    ratio = seconds["backfill"] / seconds["build"]
    return f"Backfill of ML-100K: {seconds['backfill']:.1f} s, {ratio:.2f} times a build"


def time_events(work, size, repeats):
    """The same ratings with UUIDs and milliseconds. The scripts read whole numbers only, so they sit out."""
    commands = {
        layout: contenders(generated(work, size, layout), work, size)[OURS] for layout in ("csv", "events")
    }
    peak = fresh(*commands["events"], sample_memory=True)[1]
    seconds = in_turn(commands, repeats)
    return (
        f"{size} events with UUID users and millisecond times: {seconds['events']:.1f} s, "
        f"{seconds['events'] / seconds['csv']:.2f} times the csv layout, in {peak / 1e9:.2f} GB"
    )


def generated(work, size, layout):
    source = work / f"source-{size}-{layout}"
    if not source.exists():
        fresh([sys.executable, HERE / "generate.py", work / "draft", SIZES[size], layout], work / "draft")
        (work / "draft").rename(source)
    return source


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=["1M", "2.5M", "25M"])
    parser.add_argument("--layouts", nargs="+", choices=["dat", "csv"], default=["dat", "csv"])
    parser.add_argument("--skip", nargs="*", choices=["pandas", "Ray Data"], default=[])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, default=HERE / "work", help="holds about 6 GB")
    options = parser.parse_args()
    work, notes = options.work.resolve(), []
    print(
        "| Ratings | Layout | Contender | Seconds | Times Polars | Peak GB | Parquet MB |\n"
        + "|---" * 7
        + "|"
    )
    for size in options.sizes:
        for layout in options.layouts:
            compare(generated(work, size, layout), work, size, layout, options)
            if (size, layout) == ("1M", "dat"):
                notes.append(time_reading(work / "store", options.repeats))
        if "csv" in options.layouts:
            notes.append(time_events(work, size, options.repeats))
    if real := os.environ.get("MOVIELENS_TEST_DATA"):
        notes.append(time_backfill(Path(real, "movielens", "ml-100k"), work, options.repeats))
    else:
        notes.append("Backfill of ML-100K: skipped, since MOVIELENS_TEST_DATA is not set")
    print("\nAll contenders' episodes agree.", *notes, sep="\n")


if __name__ == "__main__":
    main()
