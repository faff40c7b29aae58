"""`make bench`: a build with context and two dated tables, beside a Polars script with `join_asof`."""

import argparse
import sys
from pathlib import Path

from build import COMMAND, HERE, OURS, SIZES, fresh, generated, in_turn
from measure import fingerprints, run

from movielens_assets import load_episodes

RECIPE = ["user_columns=plan", "movie_columns=price:number", "context_columns=device,cart_value:number"]


def compare(work, size, repeats):
    source = generated(work, size, "features")
    store, polars = work / "store", work / "with_polars_asof"
    build = [COMMAND, "build", source, "--store", store, *(f"--set={key}" for key in RECIPE)]
    script = [sys.executable, HERE / "contenders" / "with_polars_asof.py", source, polars]
    commands = {OURS: (build, store), "Polars": (script, polars)}

    peaks = {name: fresh(*entry, sample_memory=True)[1] for name, entry in commands.items()}
    seconds = in_turn(commands, repeats)
    folders = {OURS: Path(load_episodes(store).folder), "Polars": polars}
    for name, folder in folders.items():
        megabytes = sum(path.stat().st_size for path in folder.glob("*.parquet")) / 1e6
        figures = f"{seconds[name]:.1f} | {seconds[name] / seconds['Polars']:.2f} | {peaks[name] / 1e9:.2f}"
        print(f"| {size} | {name} | {figures} | {megabytes:.0f} |", flush=True)

    # The script orders ties by movie id and lets a step see them, which is cheaper than our defaults.
    run([*build, "--set", "ties=movie_id", "--set", "same_time=visible"])
    if fingerprints(polars) != fingerprints(Path(load_episodes(store).folder)):
        raise SystemExit(f"Polars' episodes differ from ours on {source}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=["2.5M", "25M"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, default=HERE / "work", help="holds about 5 GB")
    options, _ = parser.parse_known_args()  # `make bench` gives every benchmark the same arguments
    print("| Events | Contender | Seconds | Times Polars | Peak GB | Parquet MB |\n" + "|---" * 6 + "|")
    for size in options.sizes:
        compare(options.work.resolve(), size, options.repeats)
    print("\nBoth contenders' episodes agree.")


if __name__ == "__main__":
    main()
