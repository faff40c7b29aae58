"""Keeps `prune` and builds apart. Any number of builds share a store; `prune` holds it exclusively."""

import fcntl
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from movielens_assets.common import progress
from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.store.s3 import S3Files
from movielens_assets.store.store import Store

_RENEW_SECONDS = 10
_EXPIRY = timedelta(minutes=2)


class StoreBusyError(StoreError):
    """The store is in use, and the caller chose not to wait."""


def lease(store: Store, *, exclusive: bool = False, wait: bool = True) -> AbstractContextManager[None]:
    """Hold the store for the length of a `with` block. A killed holder needs no clean-up.

    Args:
        store: The store to hold.
        exclusive: Whether to keep every other holder out, as `prune` must.
        wait: Whether to wait for the store. If not, a busy store raises `StoreBusyError`.
    """
    with suppress(DamagedFileError):
        store.find_info()  # refuses a newer format before anything is written
    if isinstance(store.files, S3Files):
        return _object_lease(store.files, exclusive, wait)
    return _file_lock(store.files.root, exclusive, wait)


def _wait(exclusive: bool, wait: bool) -> None:
    if not wait:
        raise StoreBusyError("The store is in use.")
    progress.report(f"Waiting for {'running builds' if exclusive else 'prune'}", 0, 1)
    time.sleep(0.5)


@contextmanager
def _file_lock(folder: Path, exclusive: bool, wait: bool) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a+") as file:
        while True:
            try:
                fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                _wait(exclusive, wait)
        yield


@contextmanager
def _object_lease(files: S3Files, exclusive: bool, wait: bool) -> Iterator[None]:
    """Announce the lease and then look for rivals, so that of two that start together one sees the other."""
    key = f"leases/{'prune' if exclusive else 'build'}-{uuid.uuid4().hex}"
    released = threading.Event()

    def rivals() -> bool:
        leases = files.entries("leases/")
        now = leases[key]["LastModified"]  # the server's clock, so that the holders' needn't agree
        live = {name for name, entry in leases.items() if now - entry["LastModified"] < _EXPIRY}
        for expired in leases.keys() - live:
            files.delete(expired)
        return any(exclusive or "prune" in name for name in live - {key})

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with suppress(StoreError):  # the next attempt comes well before expiry
                files.write(key, b"held")

    files.write(key, b"held")
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        while rivals():
            if exclusive:
                files.delete(key)  # builds go first
            _wait(exclusive, wait)
            files.write(key, b"held")
        yield
    finally:
        released.set()
        renewer.join()
        files.delete(key)
