"""Which store a command means, and which source a store may hold."""

import os
from pathlib import Path

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.hints import AcceptMovedSource
from movielens_assets.store.builds import BuildLog
from movielens_assets.store.store import INFO_KEY, Store

DEFAULT_PARENT = Path("movielens-store")


def stores_in(parent: Path) -> list[Path]:
    """List the stores directly inside a folder."""
    return sorted(info.parent for info in parent.glob(f"*/{INFO_KEY}"))


def existing_store(location: str | os.PathLike[str] | None) -> Store:
    """Open the store at `location`, or the only one in that folder or in the default folder."""
    store = Store(location or DEFAULT_PARENT)
    choices = stores_in(store.folder) if store.folder and not store.find_info() else []
    if len(choices) == 1:
        return existing_store(choices[0])
    if choices:
        listed = "".join(f"\n  {Path(location or DEFAULT_PARENT, choice.name)}" for choice in choices)
        raise StoreError(f"There are several stores. Choose one with --store or MOVIELENS_STORE:{listed}")
    store.info()
    return store


def check_source(store: Store, location: str) -> None:
    """Refuse a second source, whose snapshots would silently replace the first one's."""
    try:
        info = store.find_info()
    except DamagedFileError:  # the build writes the record again
        return
    if info and info.source != location and BuildLog(store).periods:
        raise StoreError(
            f"{store.url} holds the source {info.source}, not {location}. Choose another store.",
            AcceptMovedSource("If this is the same source in a new place, say so"),
        )
