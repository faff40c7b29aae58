"""This package has a reader for each format. A file's name shows its format, and its content the trainer."""

import errno
import os
from pathlib import Path

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.csv_logs import read_csv_log
from movielens_assets.signals.readers.events import read_events
from movielens_assets.signals.readers.json_logs import read_json_lines, read_trainer_state
from movielens_assets.signals.readers.mlflow import (
    DATABASE_ADVICE,
    is_database,
    is_metric_file,
    read_metric_file,
)

_LOG_SUFFIXES = (".csv", ".tsv", ".jsonl")
_LOG_NAMES = ("result.json", "progress.json", "progress.txt", "trainer_state.json", "mlflow.db")


def is_log(path: Path) -> bool:
    """Tell whether a file that was found in a folder should be read as a log."""
    name = path.name.lower()
    if name.endswith(_LOG_SUFFIXES) or name in _LOG_NAMES:
        return True
    if "tfevents" in name and not name.endswith(".profile-empty"):
        return True
    return is_metric_file(path)


def read_log(path: Path) -> Log:
    """Read a log of any format. Raise `UnreadableLogError` with the reason if that fails."""
    suffix = path.suffix.lower()
    try:
        if not path.stat().st_size:
            raise UnreadableLogError("it is empty")
        if is_metric_file(path):
            return read_metric_file(path)
        if is_database(path):
            raise UnreadableLogError(DATABASE_ADVICE)
        if path.name.lower().endswith("trainer_state.json"):
            return read_trainer_state(path.read_bytes())
        if suffix in (".json", ".jsonl"):
            return read_json_lines(path.read_bytes())
        if "tfevents" in path.name and suffix != ".csv":
            return read_events(path.read_bytes())
        return read_csv_log(path)
    except OSError as error:
        raise UnreadableLogError(f"it can't be read ({os.strerror(error.errno or errno.EIO)})") from error
