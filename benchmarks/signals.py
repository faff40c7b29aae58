"""Time loading and aggregating 8 runs of 50 signals, against pandas merely reading the same files.

Run `python benchmarks/signals.py`. It needs 1.8 GB of temporary disk, and fails if a target is missed.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS, SIGNALS, ROWS, LAST_STEP = 8, 50, 20_000, 10_000_000
REPEATS = 3


def write_runs(folder: Path, rows: int) -> None:
    """Write a CSV log for each run, at steps of its own and with the full precision that trainers print."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    folder.mkdir()
    for run in range(RUNS):
        random = np.random.default_rng(run)
        steps = np.sort(random.choice(LAST_STEP, rows, replace=False)) + 1
        signals = {f"signal_{i}": steps / LAST_STEP + random.normal(size=rows) for i in range(SIGNALS)}
        csv.write_csv(pa.table({"steps": steps, **signals}), folder / f"run_{run}.csv")


def run_task(task: str, folder: Path) -> dict[str, float]:
    """Do one task, and return its seconds without imports, and the whole process's peak memory."""
    if task == "pandas":
        import pandas as pd
    else:
        from movielens_assets import signals

    wall, cpu = time.perf_counter(), time.process_time()
    if task == "pandas":
        assert len([pd.read_csv(path) for path in folder.iterdir()]) == RUNS
    elif task == "aggregate":
        curves = signals.aggregate(signals.load_groups(folder))
        assert [curve.n.max() for curve in curves] == [RUNS] * SIGNALS
    else:
        signals.write_page(signals.load_groups(folder), folder.with_suffix(".html"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, "mb": peak / 1e6}


def in_new_process(*arguments: object) -> str:
    """Run this script with these arguments, and return what it prints."""
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def measure(label: str, task: str, folder: Path) -> dict[str, float]:
    """Run a task several times, print the medians as a row of the table, and return them."""
    trials = [json.loads(in_new_process(task, folder)) for _ in range(REPEATS)]
    medians = {key: statistics.median(trial[key] for trial in trials) for key in trials[0]}
    print(f"| {label} | {medians['wall']:.2f} | {medians['cpu']:.2f} | {medians['mb']:,.0f} |", flush=True)
    return medians


def main() -> int:
    """Print the table and the targets. Return 1 if a target is missed, and otherwise 0."""
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        in_new_process("write", small, ROWS)
        in_new_process("write", large, 10 * ROWS)
        print("| Work | Wall (s) | CPU (s) | Peak memory (MB) |\n|---|--:|--:|--:|")
        pandas = measure(f"`pandas.read_csv` alone, {ROWS:,} rows a run", "pandas", small)
        ours = measure(f"Load and aggregate, {ROWS:,} rows a run", "aggregate", small)
        tenfold = measure(f"Load and aggregate, {10 * ROWS:,} rows a run", "aggregate", large)
        measure(f"Load and write the page, {ROWS:,} rows a run", "page", small)
        print(f"\nThe page takes {small.with_suffix('.html').stat().st_size / 1e6:.0f} MB.")
    targets = [
        ("Wall time against pandas", ours["wall"] / pandas["wall"], 2),
        ("CPU time against pandas", ours["cpu"] / pandas["cpu"], 2),
        ("Peak memory in MB", ours["mb"], 500),
        ("Wall time for ten times the rows", tenfold["wall"] / ours["wall"], 10),
        ("CPU time for ten times the rows", tenfold["cpu"] / ours["cpu"], 10),
        ("Memory for ten times the rows", tenfold["mb"] / ours["mb"], 10),
    ]
    for name, value, limit in targets:
        print(f"{name}: {value:.2f} (at most {limit}){'' if value <= limit else ' MISSED'}")
    return int(any(value > limit for _, value, limit in targets))


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            sys.exit(main())
        case ["write", folder, rows]:
            write_runs(Path(folder), int(rows))
        case [task, folder]:
            print(json.dumps(run_task(task, Path(folder))))
