"""This module decides which files make up which worker of which run.

All paths here are relative to the group's folder. A run is identified by the path of its file or folder.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from movielens_assets.signals.copies import Logs, consolidate
from movielens_assets.signals.discovery import number_repeats
from movielens_assets.signals.model import Log, Run, Worker
from movielens_assets.signals.privacy import public_name
from movielens_assets.signals.workers import join_logs

_PHASES = {"train", "validation", "val", "eval", "test"}
_WORKER = re.compile(r"(?:worker|rank|actor)[-_]?\d+(?:\.|$)", re.IGNORECASE)
_SEED = re.compile(r"seed[-_=]?\d+|^version_\d+$", re.IGNORECASE)
_PARALLEL_MONITOR = re.compile(r"(?:\d+\.)*monitor\.csv")
# A trainer writes one file of such a name in each run's folder. The first kind of name is too common to
# count, unless the content shows the trainer.
_RUN_FILE_OF_KIND = {"own": "log.csv", "coach": "trace.csv"}
_RUN_FILES = {"progress.csv", "progress.txt", "result.json", "trainer_state.json"}
_TOP = PurePath()


class _Phase(NamedTuple):
    """A phase, such as "train" or "eval", is a part of a run that logs to a file or folder of its own."""

    name: str
    run_folder: PurePath


class _WorkerKey(NamedTuple):
    """The logs of a run that have the same key are joined as one worker."""

    path: PurePath
    kind: str
    phase: str


def _is_piece(path: PurePath, log: Log) -> bool:
    """Tell whether a file is one piece of a log that its whole folder holds."""
    if log.kind == "monitor":
        return _PARALLEL_MONITOR.fullmatch(path.name) is not None
    return log.kind in ("d3rlpy", "events", "mlflow")


def _suggested_phase(path: PurePath, log: Log) -> _Phase | None:
    """Return the phase that a file's name or folder suggests, if any."""
    folder = path.parent
    if log.kind == "mlflow":  # Its file's name is the signal's.
        return None
    if folder.name in _PHASES:
        return _Phase(folder.name, folder.parent)
    stem = path.name.partition(".")[0]
    if stem in _PHASES:
        return _Phase(stem, folder)
    if log.kind == "events" and len(log.signal_names) == 1:
        # PyTorch's `add_scalars` writes each series to the folder `<tag>_<series>`.
        [tag] = log.signal_names
        series = folder.name.removeprefix(tag.replace("/", "_") + "_")
        if series != folder.name and not series[-1:].isdigit():
            return _Phase(series, folder.parent)
    return None


def _find_phases(logs: Logs) -> dict[PurePath, _Phase]:
    """Return the phase of each file that has one.

    Trainers log the same names in training and in evaluation, and those must not be averaged.
    """
    suggested = {}
    for path, log in logs.items():
        phase = _suggested_phase(path, log)
        if phase is not None:
            suggested[path] = phase
    phase_counts = Counter(phase.run_folder for phase in set(suggested.values()))

    phases = {}
    for path, phase in suggested.items():
        is_trainers_layout = logs[path].kind in ("events", "monitor") and path.parent.name in _PHASES
        if is_trainers_layout or phase_counts[phase.run_folder] > 1:
            phases[path] = phase
    return phases


def _run_by_convention(path: PurePath, log: Log, phase: _Phase | None) -> PurePath | None:
    """Return a file's run if a trainer's layout, a worker's name or a phase shows it."""
    folder = phase.run_folder if phase else path.parent
    if _WORKER.match(folder.name):
        return folder.parent
    is_run_file = path.name in _RUN_FILES or path.name == _RUN_FILE_OF_KIND.get(log.kind)
    if phase or is_run_file or _is_piece(path, log) or _WORKER.match(path.name):
        return folder
    return None


def _runs_below_settings(folder: PurePath, logs: Logs) -> dict[PurePath, PurePath]:
    """Return the run of each of the files that share the settings in `folder`.

    The folder may be one run, whose files log different signals. If several files or subfolders log the same
    signal, they repeat one experiment, so each of them is a run.
    """
    common_folder = PurePath(os.path.commonpath([path.parent for path in logs]))
    entry_of = {path: common_folder / path.relative_to(common_folder).parts[0] for path in logs}
    signals_of: dict[PurePath, set[str]] = defaultdict(set)
    for path, log in logs.items():
        signals_of[entry_of[path]] |= log.signal_names
    entry_counts = Counter(signal for signals in signals_of.values() for signal in signals)
    if max(entry_counts.values(), default=0) > 1:
        return entry_of
    return dict.fromkeys(logs, folder)


def _find_runs(
    logs: Logs, phases: dict[PurePath, _Phase], settings_folders: Container[PurePath]
) -> dict[PurePath, PurePath]:
    """Return the run of each file."""
    run_of = {}
    below_settings: dict[PurePath, Logs] = defaultdict(dict)
    for path, log in logs.items():
        run = _run_by_convention(path, log, phases.get(path))
        if run is not None:
            run_of[path] = run
            continue
        if _SEED.search(path.name) and not _SEED.search(path.parent.name):
            run_of[path] = path
            continue
        # The nearest folder that names a seed or holds settings decides.
        for folder in path.parents[:-1]:
            if _SEED.search(folder.name):
                run_of[path] = folder
                break
            if folder in settings_folders:
                below_settings[folder][path] = log
                break
        else:
            run_of[path] = PurePath(path.parts[0])
    for folder, its_logs in below_settings.items():
        run_of |= _runs_below_settings(folder, its_logs)
    return run_of


def assemble_runs(logs: Logs, top_name: str, settings_folders: Container[PurePath]) -> dict[PurePath, Run]:
    """Arrange a group's logs as runs, and return the runs by their paths.

    Args:
        logs: The logs, by their paths within the group's folder.
        top_name: The name of the group's folder, which names a run that fills that folder.
        settings_folders: The folders that hold a file of settings.
    """
    logs = consolidate(logs)
    phases = _find_phases(logs)
    run_of = _find_runs(logs, phases, settings_folders)
    workers_of: dict[PurePath, dict[_WorkerKey, list[Log]]] = defaultdict(lambda: defaultdict(list))
    for path, log in logs.items():
        worker_path = path.parent if _is_piece(path, log) else path
        key = _WorkerKey(worker_path, log.kind, phases[path].name if path in phases else "")
        if log.kind == "wandb":  # The file holds several runs. Other exports beside it may hold them too.
            for table in log.tables:
                workers_of[path.parent / table.run.lstrip("/")][key].append(replace(log, tables=[table]))
        else:
            workers_of[run_of[path]][key].append(log)

    def shown_name(path: PurePath) -> str:
        return public_name(top_name if path == _TOP else path.as_posix())

    runs = {}
    run_names = number_repeats([shown_name(path) for path in workers_of])
    for run_path, run_name in zip(workers_of, run_names, strict=True):
        workers = []
        for key, its_logs in workers_of[run_path].items():
            name = shown_name(key.path)
            if key.path not in logs:  # The worker is a folder of pieces.
                name += f" ({key.kind})"
            workers.append(Worker(name, join_logs(its_logs, key.phase)))
        runs[run_path] = Run(run_name, workers)
    return runs


def _is_unlabelled_file(worker: Worker) -> bool:
    """Tell whether a worker is a single file whose path calls it neither a worker nor a phase."""
    if worker.name.endswith(")"):  # It is a folder of pieces.
        return False
    parts = PurePath(worker.name).parts
    return not any(_WORKER.match(part) or PurePath(part).stem in _PHASES for part in parts)


def _is_in_an_experiment(path: PurePath, run: Run) -> bool:
    """Tell whether a run's top folder looks like an experiment with seeds of its own."""
    if len(path.parts) > 1:
        return True
    # `ppo/0.csv` and `ppo/1.csv` are workers by their place, but are likelier to be seeds.
    is_named_like_a_run = bool(re.search(r"\d", path.name)) or len(path.name) <= 1
    return not is_named_like_a_run and sum(map(_is_unlabelled_file, run.workers)) > 1


def pooled_experiments(runs: dict[PurePath, Run]) -> list[str]:
    """List the group's subfolders that look like separate experiments, if there are several."""
    folders = dict.fromkeys(path.parts[0] for path, run in runs.items() if _is_in_an_experiment(path, run))
    if len(folders) < 2:
        return []
    return [public_name(folder) for folder in folders]
