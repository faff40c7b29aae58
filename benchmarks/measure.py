"""Wall time and peak memory of a whole command, and a fingerprint of the episodes that it wrote."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import xxhash


def run(command, sample_memory=False, every=0.1):
    """Seconds, and the peak of PSS summed over the process tree. Frequent samples slow the command."""
    peak = 0
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=output, stderr=output)
        while sample_memory and process.poll() is None:
            peak = max(peak, _tree_pss(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(every)
        process.wait()
        seconds = time.perf_counter() - started
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read().decode()[-3000:]}")
    return seconds, peak


def _tree_pss(pid):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def fingerprints(folder: Path):
    """A hash of each episode's values, by episode id. Floats are rounded to four decimals."""
    found = {}
    for path in folder.glob("*.parquet"):
        table = pq.read_table(path).combine_chunks()
        edges = np.concatenate([[0], np.cumsum(table["actions"].chunk(0).value_lengths())])
        obs = table["obs"].chunk(0).flatten().flatten().to_numpy().reshape(edges[-1] + len(table), -1)
        names = ["movie_ids", "actions", "ratings", "rewards", "timestamps"]
        names += sorted(name for name in table.column_names if name.startswith("context:"))
        steps = np.column_stack([table[name].chunk(0).flatten().to_numpy() for name in names])
        # NaN has many bit patterns, so an unknown number is hashed as infinity.
        obs, steps = (np.nan_to_num(np.rint(values * 1e4), nan=np.inf) for values in (obs, steps))
        scalars = zip(
            *(table[name].to_pylist() for name in ("episode_id", "user_id", "terminated")), strict=True
        )
        for row, (episode, *rest) in enumerate(scalars):
            start, stop = edges[row], edges[row + 1]
            values = obs[start + row : stop + row + 1].tobytes() + steps[start:stop].tobytes()
            found[episode] = (*rest, xxhash.xxh3_64_intdigest(values))
    return found
