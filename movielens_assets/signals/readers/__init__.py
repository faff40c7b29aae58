"""One reader for each file format. The file's name picks the format, and its content the trainer."""

import errno
import os
from pathlib import Path

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.csv_logs import read_csv_log
from movielens_assets.signals.readers.events import read_events
from movielens_assets.signals.readers.json_lines import read_json_lines


def is_log_name(name: str) -> bool:
    name = name.lower()
    return (
        name.endswith((".csv", ".tsv", ".jsonl"))
        or name in ("result.json", "progress.json")
        or ("tfevents" in name and not name.endswith(".profile-empty"))
    )


def read_log(path: Path) -> Log:
    suffix = path.suffix.lower()
    try:
        if not path.stat().st_size:
            raise UnreadableLogError("it is empty")
        if suffix in (".json", ".jsonl"):
            return read_json_lines(path.read_bytes())
        if "tfevents" in path.name and suffix != ".csv":
            return read_events(path.read_bytes())
        return read_csv_log(path)
    except OSError as error:
        raise UnreadableLogError(f"it can't be read ({os.strerror(error.errno or errno.EIO)})") from error
