"""Creates and opens the Dagster instance that keeps a store's runs."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

from movielens_assets.store import Store, digest
from movielens_assets.store.choice import DEFAULT_PARENT
from movielens_assets.store.garbage import DRAFT_PREFIX

_EVENT_LOG = "event_log.db"
# The command's output goes to its terminal; capturing it as well would start two more processes.
_COMMAND_SETTINGS = {
    "telemetry": {"enabled": False},
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}


def home_of(store: Store) -> Path:
    """Return the folder of a store's run history.

    It is inside a local store. Dagster's databases can't live on S3, so there it stays on this machine.
    """
    if store.folder:
        return store.folder / "dagster-runs"
    return (DEFAULT_PARENT / f".dagster-{digest(store.url)}").resolve()


@contextmanager
def dagster_home(store: Store) -> Iterator[Path]:
    """Yield the folder of a store's run history, after making it if need be."""
    home = home_of(store)
    home.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if set("%?#") & set(str(home)):  # Dagster puts the path into a URL as it is
            link = Path(stack.enter_context(tempfile.TemporaryDirectory()), "store")
            link.symlink_to(home.parent)
            home = link / home.name
        if not home.exists():
            _create(home)
        yield home


@contextmanager
def open_instance(store: Store) -> Iterator[dg.DagsterInstance]:
    """Open the Dagster instance that keeps a store's runs."""
    with ExitStack() as stack:
        home = stack.enter_context(dagster_home(store))
        # A history that an earlier release began has a database for each run, and goes on that way.
        settings = _COMMAND_SETTINGS | (_one_event_log(str(home)) if (home / _EVENT_LOG).exists() else {})
        # Dagster connects anew for each event, and SQLite flushes a database to disk whenever its last
        # connection closes. A connection that stays open meanwhile saves those flushes.
        for database in [*home.glob(_EVENT_LOG), *home.glob("history/runs.db")]:
            stack.enter_context(closing(sqlite3.connect(database))).execute(
                "PRAGMA schema_version"
            ).fetchall()
        yield stack.enter_context(dg.DagsterInstance.local_temp(str(home), overrides=settings))


def _one_event_log(folder: object) -> dict[str, Any]:
    """Return the setting that keeps all events in one database. By default each run makes its own."""
    storage = {"module": "dagster._core.storage.event_log", "class": "ConsolidatedSqliteEventLogStorage"}
    return {"event_log_storage": storage | {"config": {"base_dir": folder}}}


def _create(home: Path) -> None:
    """Create the instance's folder under a temporary name, and then rename it.

    That way neither a killed process nor a concurrent one leaves half a database.
    """
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=home.parent) as parent:
        draft = Path(parent, "home")
        draft.mkdir()
        shutil.copyfile(str(files(__package__) / "dagster.yaml"), draft / "dagster.yaml")
        with (draft / "dagster.yaml").open("a", encoding="utf-8") as settings:
            # The file names no path, so that the store can be moved.
            settings.write("\n" + yaml.safe_dump(_one_event_log({"env": "DAGSTER_HOME"})))
        dg.DagsterInstance.local_temp(str(draft), _COMMAND_SETTINGS | _one_event_log(str(draft))).dispose()
        with suppress(OSError):  # Another process has created it first.
            draft.rename(home)
