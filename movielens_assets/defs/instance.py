"""The Dagster instance that keeps a store's runs."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg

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


@contextmanager
def dagster_home(store: Store) -> Iterator[Path]:
    """Yield the folder of a store's run history, after making it if need be.

    It is inside a local store. Dagster's databases can't live on S3, so there it stays on this machine.
    """
    if store.folder:
        home = store.folder / "dagster-runs"
    else:
        home = (DEFAULT_PARENT / f".dagster-{digest(store.url)}").resolve()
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
    with dagster_home(store) as home, _open(home) as instance:
        yield instance


@contextmanager
def _open(home: Path) -> Iterator[dg.DagsterInstance]:
    with dg.DagsterInstance.local_temp(str(home), overrides=_OVERRIDES) as instance:
        yield instance


def _create(home: Path) -> None:
    """Make the folder aside and rename it, so that neither a kill nor a rival leaves half a database."""
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=home.parent) as parent:
        draft = Path(parent, "home")
        draft.mkdir()
        shutil.copyfile(str(files(__package__) / "dagster.yaml"), draft / "dagster.yaml")
        with _open(draft):
            pass
        with suppress(OSError):  # a rival was first
            draft.rename(home)
