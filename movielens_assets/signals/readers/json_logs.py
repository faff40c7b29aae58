"""This module reads logs with one JSON object on each line, and Hugging Face's `trainer_state.json`."""

import json
from collections.abc import Iterator
from typing import Any

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.columns import columns_of_records, is_tune, make_table


def _parse_object(text: bytes) -> dict[str, Any] | None:
    """Parse a JSON object, with every number as a float. Return None for anything else."""
    try:
        found = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def read_json_lines(data: bytes) -> Log:
    """Read a file with one JSON object on each line, such as Tune's `result.json`."""
    lines = data.split(b"\n")
    damaged_lines = []
    record_count = 0

    def records() -> Iterator[dict[str, Any]]:
        nonlocal record_count
        for number, line in enumerate(lines, 1):
            record = _parse_object(line)
            if record is not None:
                record_count += 1
                yield record
            elif line.strip() and number < len(lines):  # The last line may still be being written.
                damaged_lines.append(number)

    columns = columns_of_records(records())
    if record_count <= len(damaged_lines):
        raise UnreadableLogError("it doesn't hold one JSON object a line")
    warnings = []
    if damaged_lines:
        warnings.append(
            f"left out lines that aren't JSON ({len(damaged_lines):,}), first line {damaged_lines[0]:,}"
        )
    kind = "tune-json" if is_tune(columns) else "plain"
    return Log(kind, [make_table(columns, warnings)], warnings)


def read_trainer_state(data: bytes) -> Log:
    """Read the history in Hugging Face's `trainer_state.json`."""
    state = _parse_object(data) or {}
    history = state.get("log_history")
    if not isinstance(history, list):
        raise UnreadableLogError("it isn't JSON with a `log_history`")
    warnings: list[str] = []
    columns = columns_of_records(entry for entry in history if isinstance(entry, dict))
    return Log("huggingface", [make_table(columns, warnings)], warnings)
