"""This module reads MLflow's file store.

The file `<run>/metrics/<name>` has a line for each point, with its time in milliseconds, value and step.
"""

import re
from pathlib import Path

import numpy as np

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.privacy import valid_unicode
from movielens_assets.signals.readers.columns import log_of_tags
from movielens_assets.tabular.lines import cells, filled_lines, last_line_end

DATABASE_ADVICE = (
    "it is a SQLite database. If it is MLflow's, export each run's `MlflowClient.get_metric_history` to "
    'files, and pass their folder. The script under "Export MLflow\'s database" in '
    "docs/how-to/signals.md does that"
)
_SQLITE_OPENING = b"SQLite format 3\0"
_POINT = re.compile(rb"\d+ (?:[-+\d.e]+|nan|-?inf)(?: -?\d+(?: .*)?)?\r?\n")


def is_database(path: Path) -> bool:
    """Tell whether a file is a SQLite database, such as `mlflow.db`, where MLflow 3 keeps runs by default."""
    with path.open("rb") as file:
        return file.read(len(_SQLITE_OPENING)) == _SQLITE_OPENING


def is_model_folder(folder: Path) -> bool:
    """Tell whether a folder holds a model that MLflow 3 logged.

    It looks like a run's folder, but its metrics are only copies of some points of a run.
    """
    return folder.name.startswith("m-") and folder.parent.name == "models" and (folder / "meta.yaml").exists()


def _metrics_folder(path: Path) -> Path:
    """Return the `metrics` folder of a file's run. A metric's own name may start with `metrics/` too."""
    folders = [folder for folder in path.parents if folder.name == "metrics"]
    for folder in folders:
        if folder.with_name("meta.yaml").exists():
            return folder
    return folders[0]


def is_metric_file(path: Path) -> bool:
    """Tell whether a file is a metric of a run. It can have any name, so its place and first line decide."""
    if "metrics" not in path.parts[:-1] or not path.is_file():
        return False
    run_folder = _metrics_folder(path).parent
    if is_model_folder(run_folder):
        return False
    meta = run_folder / "meta.yaml"
    try:
        # A run that was deleted in MLflow stays on disk.
        if meta.exists() and b"lifecycle_stage: deleted" in meta.read_bytes():
            return False
        with path.open("rb") as file:
            return _POINT.fullmatch(file.readline(1024)) is not None
    except OSError:
        return False


def read_metric_file(path: Path) -> Log:
    """Read the points of one metric."""
    data = path.read_bytes()
    whole_lines = data[: last_line_end(data, 0, len(data))]
    rows = []
    for line in filled_lines(whole_lines):
        fields = cells(line.text, " ")
        if len(fields) == 2:  # The oldest files have no step.
            fields.append("0")
        rows.append(fields[:3])  # The newest may name a dataset after the step.
    try:
        points = np.array(rows, float).reshape(len(rows), 3)
    except ValueError as error:
        raise UnreadableLogError("its lines aren't MLflow's time, value and step") from error

    milliseconds, values, steps = points[np.argsort(points[:, 0], kind="stable")].T
    if not steps.any():  # `log_metric` without a step writes 0 each time.
        steps = np.arange(len(steps), dtype=float)
    name = path.relative_to(_metrics_folder(path))
    tag = valid_unicode(name.as_posix())
    return log_of_tags("mlflow", {tag: np.array([milliseconds / 1000, steps, values])}, [], len(name.parts))
