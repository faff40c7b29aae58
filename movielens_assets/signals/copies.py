"""Brings the files that a trainer scatters to their run's folder, and keeps each result once."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath

from movielens_assets.signals.model import Log

_UNIX_TIME = re.compile(r"\d{9,}(?:\.\d+)?")
_CHECKPOINT = re.compile(r"checkpoint-\d+")


def _columns_in(log: Log) -> set[str]:
    return {name for table in log.tables for name in [*table.signals, *table.counters]}


def _moved_up(path: PurePath, depth: int) -> PurePath:
    """The file as if it lay `depth` folders higher, but not above the group's folder."""
    folder = path.parents[min(depth, len(path.parents) - 1)]
    return folder / ".".join(path.relative_to(folder).parts)


def _without_tags(log: Log, tags: set[str]) -> Log:
    return replace(log, tables=[table for table in log.tables if tags.isdisjoint(table.signals)])


def _in_run_folders(logs: dict[PurePath, Log]) -> dict[PurePath, Log]:
    tags: dict[PurePath, set[str]] = defaultdict(set)
    states: dict[PurePath, Log] = {}
    for path, log in logs.items():
        if log.kind == "events":
            tags[path.parent] |= _columns_in(log)
        elif log.kind == "huggingface":  # each checkpoint holds the history so far
            folder = path.parent.parent if _CHECKPOINT.fullmatch(path.parent.name) else path.parent
            states[folder] = max(states.get(folder, log), log, key=_rows)
    moved = {folder / "trainer_state.json": log for folder, log in states.items()}
    for path, log in logs.items():
        above = path.parent.parent
        if log.kind == "events" and above != path.parent:
            if tags[above] and (log.sums_up or _UNIX_TIME.fullmatch(path.parent.name)):
                # `add_hparams` writes a subfolder, and often repeats the run's last values there at step 0.
                path, log = _moved_up(path, 1), _without_tags(log, tags[above])
            elif above.name == "runs" and above.parent in states:
                path = _moved_up(path, 2)
        if log.kind != "huggingface":
            moved[_moved_up(path, log.depth)] = log
    return moved


def _rows(log: Log) -> int:
    return len(next(iter(log.tables[0].signals.values())))


def gathered(logs: dict[PurePath, Log]) -> dict[PurePath, Log]:
    """Of the same results in several formats, the fullest and most exact one stays."""
    logs = _in_run_folders(logs)
    kinds = {(path.parent, log.kind) for path, log in logs.items()}
    in_text: dict[PurePath, set[str]] = defaultdict(set)
    for path, log in logs.items():
        if log.kind != "events":
            in_text[path.parent] |= _columns_in(log)
    kept = {}
    for path, log in logs.items():
        if path.name == "progress.csv" and (path.parent, "tune-json") in kinds:
            continue
        if log.kind == "events":
            tune = bool({(path.parent, "tune-json"), (path.parent, "tune-csv")} & kinds)
            repeated = {tag for tag in _columns_in(log) if tune and tag.startswith("ray/tune/")}
            log = _without_tags(log, in_text[path.parent] | repeated)
        if log.tables:
            kept[path] = log
    return kept
