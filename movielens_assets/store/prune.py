"""What can be removed from a store. Hold the lease alone from planning until removal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from movielens_assets.common.errors import DamagedFileError
from movielens_assets.store.records import Manifest, Pointer
from movielens_assets.store.store import Store, version_key
from movielens_assets.store.versions import VERSION_LENGTH

DRAFT_PREFIX = ".unfinished-"  # of folders that are made aside and then renamed
_Version = tuple[str, str]
# A store may share a folder with a user's own files, so only names that the store makes are considered.
_VERSION_FILE = re.compile(rf"assets/(\w+)/([0-9a-f]{{{VERSION_LENGTH}}})/")
_UNFINISHED_FILE = re.compile(r"(^|/)\.?[0-9a-f]{32}\.tmp$")


@dataclass(frozen=True)
class Removal:
    description: str
    keys: tuple[str, ...]  # in the order of removal
    size: int


def plan_removals(store: Store, *, superseded: bool, kept: Sequence[Pointer] = ()) -> list[Removal]:
    """Files that no manifest lists and, if asked, whole versions that nothing current and no policy uses."""
    sizes = store.files.sizes("assets")
    keys_of: dict[_Version, list[str]] = {}
    for key in sorted(sizes):
        if ours := _VERSION_FILE.match(key):
            keys_of.setdefault((ours[1], ours[2]), []).append(key)
    manifests = dict(_sound_manifests(store, keys_of))
    assets = sorted(
        {key.split("/")[1] for folder in ("current", "history") for key in store.files.sizes(folder)}
    )
    listings = _listings(store)
    needed = _needed(store, assets, manifests, kept)
    if not superseded:
        needed |= set(listings.values())
    held = {
        file.key
        for version, manifest in manifests.items()
        if version in needed or not superseded
        for file in manifest.files
    }

    removals = list(_damaged_pointers(store, assets, superseded))
    if superseded:  # unlist first, so that an interrupted prune leaves nothing listed but gone
        removals += [
            Removal(f"listing of episodes {version[1]} under {key.split('/')[2]}", (key,), 0)
            for key, version in listings.items()
            if version not in needed
        ]
    for (asset, version), keys in keys_of.items():
        manifest_key = version_key(asset, version)
        if superseded and (asset, version) not in needed:
            kind, doomed = "superseded", sorted(keys, key=lambda key: key != manifest_key)
        elif (asset, version) in manifests:
            kind, doomed = "leftovers in", [key for key in keys if key != manifest_key]
        else:  # with a damaged or lost manifest, the files may be the only copy
            is_unfinished = manifest_key not in keys and (asset, version) not in needed
            kind, doomed = "unfinished", keys if is_unfinished else []
        if doomed := [key for key in doomed if key not in held]:  # another version may share a file
            removals.append(
                Removal(f"{kind} {asset} {version}", tuple(doomed), sum(sizes[k] for k in doomed))
            )
    return removals + list(_unfinished_records(store))


def last_publications(store: Store, count: int) -> list[Pointer]:
    """Each snapshot's last `count` publications."""
    listed = groupby(store.history("episodes", Pointer), lambda pointer: pointer.partition)
    return [pointer for _, pointers in listed for pointer in list(pointers)[-count:]]


def remove(store: Store, removals: list[Removal]) -> None:
    for removal in removals:
        for key in removal.keys:
            store.files.delete(key)


def _sound_manifests(
    store: Store, versions: dict[_Version, list[str]]
) -> Iterator[tuple[_Version, Manifest]]:
    for version in versions:
        try:
            yield version, store.manifest(*version, Manifest)
        except DamagedFileError:
            continue


def _listings(store: Store) -> dict[str, _Version]:
    """By their names, which even a damaged one has."""
    keys = (key for key in sorted(store.files.sizes("history/episodes")) if key.endswith(".json"))
    return {key: ("episodes", PurePosixPath(key).stem) for key in keys}


def _damaged_pointers(store: Store, assets: list[str], superseded: bool) -> Iterator[Removal]:
    """Those that only a build or a training can restore stay, so that readers go on naming them."""
    for asset in assets:
        for key in store.damage(asset):
            if key.startswith("history/"):
                is_removable = superseded and asset != "episodes"
            else:
                is_removable = not key.endswith("/all.json") and not store.files.sizes(f"history/{asset}")
            if is_removable:
                yield Removal(f"damaged {key}", (key,), 0)


def _needed(
    store: Store, assets: list[str], manifests: dict[_Version, Manifest], kept: Sequence[Pointer]
) -> set[_Version]:
    pending = [version for version in manifests if version[0] == "policies"]
    pending += [use for pointer in kept for use in [(pointer.asset, pointer.version), *pointer.uses.items()]]
    for asset in assets:
        for partition in store.partitions(asset):
            try:
                pointer = store.require(asset, partition, Pointer)
                pending += [(asset, pointer.version), *pointer.uses.items()]
            except DamagedFileError:  # any version may have been the current one
                pending += [version for version in manifests if version[0] == asset]
    listed = store.history("episodes", Pointer)
    needed: set[_Version] = set()
    while pending:
        version = pending.pop()
        if version not in needed:
            needed.add(version)
            if version in manifests:
                pending += manifests[version].needs()
            elif version[0] == "raw_ratings":  # any run may be one of its own
                pending += [each for each in manifests if each[0] == "rating_runs"]
            pending += [
                use for old in listed if (old.asset, old.version) == version for use in old.uses.items()
            ]
    return needed


def _unfinished_records(store: Store) -> Iterator[Removal]:
    sizes = store.files.sizes("current") | store.files.sizes("history") | store.files.sizes("probes")
    if store.folder:
        sizes |= {path.name: path.stat().st_size for path in store.folder.glob(".*.tmp")}
    for key, size in sorted(sizes.items()):
        if _UNFINISHED_FILE.search(key):
            yield Removal(f"unfinished {key}", (key,), size)
    for draft in store.folder.glob(f"{DRAFT_PREFIX}*") if store.folder else ():
        if files := store.files.sizes(draft.name):
            yield Removal(f"unfinished {draft.name}", tuple(sorted(files)), sum(files.values()))
