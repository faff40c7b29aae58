"""One JSON object a line, as in Tune's `result.json`. Nested keys are joined with `/`, as in its CSV."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.columns import is_tune, table_from


def _numbers(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, float | bool):
            yield prefix + key, value
        elif isinstance(value, dict) and prefix + key != "config":
            yield from _numbers(value, f"{prefix}{key}/")


def read_json_lines(data: bytes) -> Log:
    lines = data.split(b"\n")
    cells: dict[str, dict[int, float]] = defaultdict(dict)
    damaged = []
    rows = 0
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line, parse_int=float)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            for name, value in _numbers(record):
                cells[name][rows] = value
            rows += 1
        elif line.strip() and number < len(lines):  # the last one has no line end yet
            damaged.append(number)
    if rows <= len(damaged):
        raise UnreadableLogError("it doesn't hold one JSON object a line")
    columns = {}
    for name, column in cells.items():
        values = columns[name.encode(errors="replace").decode()] = np.full(rows, np.nan)
        values[list(column)] = list(column.values())
    warnings = []
    if damaged:
        warnings.append(f"left out lines that aren't JSON ({len(damaged):,}), first line {damaged[0]:,}")
    return Log("tune-json" if is_tune(list(columns)) else "plain", [table_from(columns, warnings)], warnings)
