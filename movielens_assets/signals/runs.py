"""Which files make up which worker of which run."""

import re
from collections import Counter, defaultdict
from collections.abc import Container
from pathlib import PurePath

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.copies import gathered
from movielens_assets.signals.discovery import numbered
from movielens_assets.signals.model import Log, Run, Table, Worker
from movielens_assets.signals.privacy import public_name

_WORKER = re.compile(r"(?:worker|rank|actor)[-_]?\d+(?:\.|$)", re.IGNORECASE)
_SEED = re.compile(r"seed[-_=]?\d+|^version_\d+$", re.IGNORECASE)
_PARALLEL_MONITOR = re.compile(r"(?:\d+\.)*monitor\.csv")
_PHASES = {"train", "validation", "val", "eval", "test"}
_TRAINERS_FILE = {"own": "log.csv", "coach": "trace.csv", "sb3": "progress.csv"}
_ALWAYS_A_RUNS_FILE = {"progress.csv", "progress.txt", "result.json", "trainer_state.json"}
_TOP = PurePath()


def _is_part(path: PurePath, log: Log) -> bool:
    """Whether the file is one piece of a log that its whole folder holds."""
    return log.kind in ("d3rlpy", "events", "mlflow") or (
        log.kind == "monitor" and _PARALLEL_MONITOR.fullmatch(path.name) is not None
    )


def _named_phase(path: PurePath, log: Log) -> tuple[str, PurePath] | None:
    """The phase that a file's name or folder suggests, and the folder of the run that it would belong to."""
    folder = path.parent
    if log.kind == "mlflow":  # its file's name is the signal's
        return None
    if folder.name in _PHASES:
        return folder.name, folder.parent
    if (stem := path.name.partition(".")[0]) in _PHASES:
        return stem, folder
    tags = {tag for table in log.tables for tag in table.signals}
    if log.kind == "events" and len(tags) == 1:  # PyTorch's `add_scalars` writes `<tag>_<series>/`
        series = folder.name.removeprefix(tags.pop().replace("/", "_") + "_")
        if series != folder.name and not series[-1:].isdigit():
            return series, folder.parent
    return None


def _phases(logs: dict[PurePath, Log]) -> dict[PurePath, tuple[str, PurePath]]:
    """Trainers log the same names for `train` and for `eval`, which are no replicates of each other."""
    named = {path: phase for path, log in logs.items() if (phase := _named_phase(path, log))}
    phases_in = Counter(folder for _, folder in set(named.values()))
    return {
        path: (phase, folder)
        for path, (phase, folder) in named.items()
        if phases_in[folder] > 1 or (logs[path].kind in ("events", "monitor") and path.parent.name in _PHASES)
    }


def _run_of(
    path: PurePath, log: Log, above_phase: PurePath | None, configured: Container[PurePath]
) -> PurePath:
    folder = path.parent if above_phase is None else above_phase
    if _WORKER.match(folder.name):
        return folder.parent
    named_by_trainer = path.name == _TRAINERS_FILE.get(log.kind) or path.name in _ALWAYS_A_RUNS_FILE
    if above_phase is not None or named_by_trainer or _is_part(path, log) or _WORKER.match(path.name):
        return folder
    if folder == _TOP:
        return path
    for inner in [path, *path.parents]:
        if _SEED.search(inner.name) or (inner in configured and inner != _TOP):
            return folder if inner == path and _SEED.search(folder.name) else inner
    return PurePath(path.parts[0])


def _elapsed(times: Array) -> Array:
    """A monitor that appends to its file starts its clock again, near 0. A small step back is jitter."""
    lost = np.where(times[1:] < times[:-1] / 2, times[:-1], 0)
    elapsed: Array = times + np.concatenate([[0], np.cumsum(lost)])
    return elapsed


def _merge_monitors(logs: list[Log]) -> Table:
    """Parallel environments as one stream of episodes, in the order that they ended."""
    started = min(log.started for log in logs)
    parts = [log.tables[0].signals for log in logs]
    times = np.concatenate([log.started - started + _elapsed(log.tables[0].signals["t"]) for log in logs])
    order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
    signals = {
        name: np.concatenate([part.get(name, np.full(len(part["t"]), np.nan)) for part in parts])[order]
        for name in dict.fromkeys(name for part in parts for name in part if name != "t")
    }
    counters = {
        "steps": np.nancumsum(signals["l"]),
        "episodes": np.arange(1.0, len(order) + 1),
        "t": times[order],
    }
    return Table(signals, counters, {"steps": "steps", "episodes": "episodes", "time": "t"})


def _chain_events(logs: list[Log]) -> list[Table]:
    """A tag goes on from file to file, as a resumed run writes it. Files written side by side are workers."""
    logs = sorted(logs, key=lambda log: log.started)
    chains: dict[str, list[list[Array]]] = defaultdict(list)
    for log in logs:
        for table in log.tables:
            [(tag, values)] = table.signals.items()
            times = table.counters["wall_time"] + (log.started - logs[0].started)
            piece = np.array([times, table.counters["step"], values])
            ended = [chain for chain in chains[tag] if chain[-1][0, -1] <= times[0]]
            if ended:
                min(ended, key=len).append(piece)
            else:
                chains[tag].append([piece])
    return [
        Table({tag: values}, {"step": steps, "wall_time": times}, logs[0].tables[0].axes)
        for tag, workers in chains.items()
        for times, steps, values in map(np.hstack, workers)
    ]


def _tables(logs: list[Log], phase: str) -> list[Table]:
    if logs[0].kind == "monitor":
        tables = [_merge_monitors(logs)]
    elif logs[0].kind in ("events", "mlflow"):
        tables = _chain_events(logs)
    else:
        tables = [table for log in logs for table in log.tables]
    if not phase:
        return tables
    return [
        Table({f"{phase}/{name}": y for name, y in t.signals.items()}, t.counters, t.axes) for t in tables
    ]


def assemble_runs(
    logs: dict[PurePath, Log], top_name: str, configured: Container[PurePath]
) -> dict[PurePath, Run]:
    """Paths are within the group's folder, whose name is `top_name`. `configured` folders hold settings."""
    runs: dict[PurePath, dict[tuple[PurePath, str, str], list[Log]]] = defaultdict(lambda: defaultdict(list))
    kept = gathered(logs)
    phases = _phases(kept)
    for path, log in kept.items():
        worker = path.parent if _is_part(path, log) else path
        phase, above = phases.get(path, ("", None))
        runs[_run_of(path, log, above, configured)][worker, log.kind, phase].append(log)

    def name(path: PurePath) -> str:
        return public_name(top_name if path == _TOP else path.as_posix())

    def worker_of(path: PurePath, kind: str, phase: str, parts: list[Log]) -> Worker:
        label = name(path) if path in kept else f"{name(path)} ({kind})"
        return Worker(label, _tables(parts, phase))

    return {
        path: Run(run_name, [worker_of(*key, parts) for key, parts in runs[path].items()])
        for path, run_name in zip(runs, numbered([name(path) for path in runs]), strict=True)
    }


def pooled_folders(runs: dict[PurePath, Run]) -> list[str]:
    """The group's subfolders that look like experiments with their own seeds, if there are several."""

    def holds_seeds(path: PurePath, run: Run) -> bool:
        # Files such as `ppo/0.csv` and `ppo/1.csv` are workers by their place, but nothing calls them so.
        files = [PurePath(worker.name) for worker in run.workers if not worker.name.endswith(")")]
        unnamed = [
            file
            for file in files
            if not any(_WORKER.match(part) or PurePath(part).stem in _PHASES for part in file.parts)
        ]
        return len(path.parts) > 1 or (
            len(unnamed) > 1 and not re.search(r"\d", path.name) and len(path.name) > 1
        )

    folders = dict.fromkeys(path.parts[0] for path, run in runs.items() if holds_seeds(path, run))
    return list(map(public_name, folders)) if len(folders) > 1 else []
