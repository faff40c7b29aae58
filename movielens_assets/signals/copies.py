"""This module moves the files that a trainer scatters into their run's folder, and drops repeated results.

Nothing moves on disk. Each function takes and returns logs by their paths within the group's folder.
"""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath

from movielens_assets.signals.model import Log

Logs = dict[PurePath, Log]

_UNIX_TIME = re.compile(r"\d{9,}(?:\.\d+)?")
_CHECKPOINT = re.compile(r"checkpoint-\d+")


def _column_names(log: Log) -> set[str]:
    """Return the names of a log's signals and counters."""
    return {name for table in log.tables for name in [*table.signals, *table.counters]}


def _row_count(log: Log) -> int:
    """Return the number of rows in a log's first table."""
    return len(next(iter(log.tables[0].signals.values())))


def _move_up(path: PurePath, levels: int) -> PurePath:
    """Return a path for the file that is `levels` folders higher, but not above the group's folder."""
    folder = path.parents[min(levels, len(path.parents) - 1)]
    return folder / ".".join(path.relative_to(folder).parts)


def _drop_tags(log: Log, tags: set[str]) -> Log:
    """Return an event log without the signals that `tags` names."""
    return replace(log, tables=[table for table in log.tables if tags.isdisjoint(table.signals)])


def _longest_trainer_states(logs: Logs) -> Logs:
    """Return the longest Hugging Face history in each run's folder. Each checkpoint holds the one so far."""
    longest: Logs = {}
    for path, log in logs.items():
        if log.kind != "huggingface":
            continue
        folder = path.parent.parent if _CHECKPOINT.fullmatch(path.parent.name) else path.parent
        if folder not in longest or _row_count(log) > _row_count(longest[folder]):
            longest[folder] = log
    return longest


def _move_to_run_folders(logs: Logs) -> Logs:
    """Move each log that its trainer writes to a subfolder up into the folder of its run."""
    tags_in: dict[PurePath, set[str]] = defaultdict(set)
    for path, log in logs.items():
        if log.kind == "events":
            tags_in[path.parent] |= _column_names(log)

    states = _longest_trainer_states(logs)
    moved = {folder / "trainer_state.json": log for folder, log in states.items()}
    for path, log in logs.items():
        if log.kind == "huggingface":
            continue
        above = path.parent.parent
        is_nested_events = log.kind == "events" and above != path.parent
        if is_nested_events and tags_in[above] and (log.is_summary or _UNIX_TIME.fullmatch(path.parent.name)):
            # `add_hparams` writes a subfolder, and often repeats the run's last values there at step 0.
            moved[_move_up(path, 1)] = _drop_tags(log, tags_in[above])
        elif is_nested_events and above.name == "runs" and above.parent in states:
            # Hugging Face writes its events to `<run>/runs/<date>/`.
            moved[_move_up(path, 2)] = log
        else:
            moved[_move_up(path, log.depth)] = log
    return moved


def _drop_repeated_results(logs: Logs) -> Logs:
    """Keep only the fullest and most exact copy of results that a folder holds in several formats."""
    kinds_in: dict[PurePath, set[str]] = defaultdict(set)
    text_columns_in: dict[PurePath, set[str]] = defaultdict(set)
    for path, log in logs.items():
        kinds_in[path.parent].add(log.kind)
        if log.kind != "events":
            text_columns_in[path.parent] |= _column_names(log)

    kept = {}
    for path, log in logs.items():
        kinds = kinds_in[path.parent]
        if path.name == "progress.csv" and "tune-json" in kinds:
            continue
        if log.kind == "events":
            log = _drop_tags(log, text_columns_in[path.parent])
            if "tune-json" in kinds or "tune-csv" in kinds:
                log = _drop_tags(log, {tag for tag in log.signal_names if tag.startswith("ray/tune/")})
        if log.tables:
            kept[path] = log
    return kept


def consolidate(logs: Logs) -> Logs:
    """Put each log in its run's folder, and keep each result once."""
    return _drop_repeated_results(_move_to_run_folders(logs))
