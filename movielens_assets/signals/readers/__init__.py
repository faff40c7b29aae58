"""One reader for each file format. The file's name picks the format, and its content the trainer."""

import errno
import os
from pathlib import Path

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.csv_logs import read_csv_log
from movielens_assets.signals.readers.events import read_events
from movielens_assets.signals.readers.json_logs import read_json_lines, read_trainer_state
from movielens_assets.signals.readers.mlflow import is_metric_file, read_metric_file


def is_log(path: Path) -> bool:
    name = path.name.lower()
    return (
        name.endswith((".csv", ".tsv", ".jsonl"))
        or name in ("result.json", "progress.json", "progress.txt", "trainer_state.json")
        or ("tfevents" in name and not name.endswith(".profile-empty"))
        or is_metric_file(path)
    )


def read_log(path: Path) -> Log:
    suffix = path.suffix.lower()
    try:
        if not path.stat().st_size:
            raise UnreadableLogError("it is empty")
        if is_metric_file(path):
            return read_metric_file(path)
        if path.name.lower().endswith("trainer_state.json"):
            return read_trainer_state(path.read_bytes())
        if suffix in (".json", ".jsonl"):
            return read_json_lines(path.read_bytes())
        if "tfevents" in path.name and suffix != ".csv":
            return read_events(path.read_bytes())
        return read_csv_log(path)
    except OSError as error:
        raise UnreadableLogError(f"it can't be read ({os.strerror(error.errno or errno.EIO)})") from error
