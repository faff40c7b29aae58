"""The same ratings from one CSV file, a DuckDB relation and 365 partition folders: time and peak memory.

The folders hold Parquet files. Each has an equal share of the rows, in order of time, as a year of a lake's
daily partitions would.
"""

import argparse
import shutil
import sys
from pathlib import Path

import duckdb
from build import HERE, SIZES, fresh, generated, in_turn

from movielens_assets import load_episodes

DAYS = 365
CSV = "One CSV file"
# Every form is built by the same Python call, so that none is spared the command's start-up.
FROM_PATH = "import sys, movielens_assets; movielens_assets.build(*sys.argv[1:])"
FROM_DUCKDB = """
import sys, duckdb, movielens_assets
database = duckdb.connect(sys.argv[1], read_only=True)
movielens_assets.build({name: database.table(name) for name in ("ratings", "movies")}, sys.argv[2])
"""


def other_forms(source, folder):
    """Copy a generated source into `shop.duckdb` and `lake` in a folder, unless that has been done."""
    if folder.exists():
        return
    draft = folder.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "lake").mkdir(parents=True)
    shutil.copy(source / "movies.csv", draft / "lake")
    with duckdb.connect(draft / "shop.duckdb") as database:
        for name in ("ratings", "movies"):
            database.read_csv(source / f"{name}.csv").create(name)
        day = f"date '2023-01-01' + (ntile({DAYS}) over (order by timestamp) - 1)::integer"
        database.sql(f"select *, {day} as day from ratings order by timestamp").write_parquet(
            str(draft / "lake" / "ratings"), partition_by=["day"]
        )
    draft.rename(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="25M")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, default=HERE / "work", help="holds about 3 GB")
    options = parser.parse_args()
    work = options.work.resolve()
    source, forms = generated(work, options.size, "csv"), work / f"forms-{options.size}"
    other_forms(source, forms)

    stores = {name: work / f"store-{name}" for name in ("csv", "duckdb", "lake")}
    python = [sys.executable, "-c"]
    commands = {
        CSV: ([*python, FROM_PATH, source, stores["csv"]], stores["csv"]),
        "A DuckDB relation": (
            [*python, FROM_DUCKDB, forms / "shop.duckdb", stores["duckdb"]],
            stores["duckdb"],
        ),
        f"{DAYS} partition folders": ([*python, FROM_PATH, forms / "lake", stores["lake"]], stores["lake"]),
    }
    peaks = {name: fresh(*entry, sample_memory=True)[1] for name, entry in commands.items()}
    seconds = in_turn(commands, options.repeats)
    print("| Ratings | Source | Seconds | Times the CSV file | Peak GB |\n" + "|---" * 5 + "|")
    for name in commands:
        figures = f"{seconds[name]:.1f} | {seconds[name] / seconds[CSV]:.2f} | {peaks[name] / 1e9:.2f}"
        print(f"| {options.size} | {name} | {figures} |")
    versions = {name: load_episodes(store).version for name, store in stores.items()}
    if len(set(versions.values())) > 1:
        raise SystemExit(f"The forms gave different episodes: {versions}")
    print("\nAll three gave one version.")


if __name__ == "__main__":
    main()
