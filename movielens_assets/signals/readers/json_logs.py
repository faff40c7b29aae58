"""JSON logs: one object a line, as in Tune's `result.json`, or Hugging Face's `trainer_state.json`."""

import json
from collections.abc import Iterator
from typing import Any

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.columns import columns_of_records, is_tune, table_from


def _object_in(text: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def read_json_lines(data: bytes) -> Log:
    lines = data.split(b"\n")
    damaged = []
    rows = 0

    def records() -> Iterator[dict[str, Any]]:
        nonlocal rows
        for number, line in enumerate(lines, 1):
            if (record := _object_in(line)) is not None:
                rows += 1
                yield record
            elif line.strip() and number < len(lines):  # the last one has no line end yet
                damaged.append(number)

    columns = columns_of_records(records())
    if rows <= len(damaged):
        raise UnreadableLogError("it doesn't hold one JSON object a line")
    warnings = []
    if damaged:
        warnings.append(f"left out lines that aren't JSON ({len(damaged):,}), first line {damaged[0]:,}")
    return Log("tune-json" if is_tune(list(columns)) else "plain", [table_from(columns, warnings)], warnings)


def read_trainer_state(data: bytes) -> Log:
    history = (_object_in(data) or {}).get("log_history")
    if not isinstance(history, list):
        raise UnreadableLogError("it isn't JSON with a `log_history`")
    warnings: list[str] = []
    columns = columns_of_records(entry for entry in history if isinstance(entry, dict))
    return Log("huggingface", [table_from(columns, warnings)], warnings)
