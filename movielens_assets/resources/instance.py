"""The Dagster instance that keeps a store's runs."""

import os
import shutil
import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg

from movielens_assets.store import Store, digest
from movielens_assets.store.choice import DEFAULT_PARENT

# The command's output goes to its terminal; capturing it as well would start two more processes.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def dagster_home(store: Store) -> Path:
    """Inside a local store. Dagster's databases can't live on S3, so there they stay on this machine."""
    home = (
        store.folder / "dagster"
        if store.folder
        else (DEFAULT_PARENT / f".dagster-{digest(store.url)}").resolve()
    )
    if not home.exists():
        _create(home)
    return home


def open_instance(store: Store) -> dg.DagsterInstance:
    return _open(dagster_home(store))


def _open(home: Path) -> dg.DagsterInstance:
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    return dg.DagsterInstance.local_temp(str(home), overrides=_NO_CAPTURE)


def _create(home: Path) -> None:
    """Made aside and renamed, so that neither a kill nor a rival leaves half a database."""
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".dagster-new-", dir=home.parent) as parent:
        draft = Path(parent, "home")
        draft.mkdir()
        shutil.copyfile(str(files(__package__) / "dagster.yaml"), draft / "dagster.yaml")
        _open(draft).dispose()
        with suppress(OSError):  # a rival was first
            draft.rename(home)
