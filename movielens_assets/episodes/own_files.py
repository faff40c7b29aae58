"""Gives a version of episodes Parquet files that hold just its rows, for readers that take paths."""

from movielens_assets.common.progress import report
from movielens_assets.common.threads import map_in_threads
from movielens_assets.episodes.histories import store_part
from movielens_assets.episodes.records import ASSET, EpisodeFile, EpisodesManifest, pin_key
from movielens_assets.episodes.snapshot_parts import SnapshotParts
from movielens_assets.store import Store
from movielens_assets.store.leases import lease


def own_files(store: Store, version: str, columns: list[str], *, pin: bool) -> EpisodesManifest:
    """Return a version's manifest, after writing its files if it only shares a later version's.

    With `pin`, scheduled runs leave the files alone from now on. Only `prune` takes them away.
    """
    manifest = store.manifest(ASSET, version, EpisodesManifest)
    needs_pin = pin and store.files.read(pin_key(version)) is None
    # A reader who can't write to the store gets the files that exist, without a pin.
    if manifest.files and not (needs_pin and store.is_writable()):
        return manifest

    with lease(store):
        if pin:
            store.files.write(pin_key(version), b"")
        manifest = store.manifest(ASSET, version, EpisodesManifest)  # `prune` may have had the store first
        return manifest if manifest.files else _write_files(store, manifest, columns)


def _write_files(store: Store, manifest: EpisodesManifest, columns: list[str]) -> EpisodesManifest:
    parts = SnapshotParts.of(store, manifest)

    def write(number: int) -> EpisodeFile | None:
        table = parts.read(number, columns)
        name = f"{parts.holder.version}/part-{number:05}.parquet"
        return store_part(store, ASSET, manifest.version, name, table) if len(table) else None

    files = []
    for done, file in enumerate(map_in_threads(write, range(len(parts))), 1):
        report("Writing the snapshot's own files", done, len(parts))
        if file:
            files.append(file)
    return store.commit(manifest.model_copy(update={"files": tuple(files), "shared": None, "shares": {}}))
