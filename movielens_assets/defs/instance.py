"""The Dagster instance that keeps a store's runs."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg

from movielens_assets.defs.quick_sqlite import quick_sqlite
from movielens_assets.store import Store, digest
from movielens_assets.store.choice import DEFAULT_PARENT
from movielens_assets.store.prune import DRAFT_PREFIX

# The command's output goes to its terminal; capturing it as well would start two more processes.
_OVERRIDES = {
    "telemetry": {"enabled": False},
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}


def dagster_home(store: Store) -> Path:
    """Inside a local store. Dagster's databases can't live on S3, so there they stay on this machine."""
    home = (
        store.folder / "dagster-runs"
        if store.folder
        else (DEFAULT_PARENT / f".dagster-{digest(store.url)}").resolve()
    )
    if not home.exists():
        _create(home)
    return home


def open_instance(store: Store) -> AbstractContextManager[dg.DagsterInstance]:
    return _open(dagster_home(store))


@contextmanager
def _open(home: Path) -> Iterator[dg.DagsterInstance]:
    with quick_sqlite(), dg.DagsterInstance.local_temp(str(home), overrides=_OVERRIDES) as instance:
        yield instance


def _create(home: Path) -> None:
    """Made aside and renamed, so that neither a kill nor a rival leaves half a database."""
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=home.parent) as parent:
        draft = Path(parent, "home")
        draft.mkdir()
        shutil.copyfile(str(files(__package__) / "dagster.yaml"), draft / "dagster.yaml")
        with _open(draft):
            pass
        with suppress(OSError):  # a rival was first
            draft.rename(home)
