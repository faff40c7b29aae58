"""MLflow's file store: `<run>/metrics/<name>` has a line of milliseconds, value and step for each point."""

import re
from pathlib import Path

import numpy as np

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.columns import tagged_log
from movielens_assets.tabular.lines import cells, filled_lines, last_line_end

_POINT = re.compile(rb"\d+ (?:[-+\d.e]+|nan|-?inf)(?: -?\d+(?: .*)?)?\r?\n")


def _metrics_folder(path: Path) -> Path:
    """A metric's name may hold slashes, and so start with `metrics/` itself."""
    folders = [folder for folder in path.parents if folder.name == "metrics"]
    return next((folder for folder in folders if folder.with_name("meta.yaml").exists()), folders[0])


def is_metric_file(path: Path) -> bool:
    """Its name is the user's, so its place and first line tell. A run deleted in MLflow stays on disk."""
    if "metrics" not in path.parts[:-1] or not path.is_file():
        return False
    meta = _metrics_folder(path).with_name("meta.yaml")
    try:
        with path.open("rb") as file:
            is_metric = _POINT.fullmatch(file.readline(1024)) is not None
        return is_metric and not (meta.exists() and b"lifecycle_stage: deleted" in meta.read_bytes())
    except OSError:
        return False


def read_metric_file(path: Path) -> Log:
    data = path.read_bytes()
    # The oldest files have no step, and the newest may name a dataset after it.
    rows = [
        [*cells(line.text, " "), "0"][:3] for line in filled_lines(data[: last_line_end(data, 0, len(data))])
    ]
    try:
        points = np.array(rows, float).reshape(len(rows), 3)
    except ValueError as error:
        raise UnreadableLogError("its lines aren't MLflow's time, value and step") from error
    times, values, steps = points[np.argsort(points[:, 0], kind="stable")].T
    if not steps.any():  # `log_metric` without a step writes 0 each time
        steps = np.arange(len(steps), dtype=float)
    name = path.relative_to(_metrics_folder(path))
    tag = name.as_posix().encode(errors="replace").decode()
    return tagged_log("mlflow", {tag: np.array([times / 1000, steps, values])}, [], depth=len(name.parts))
