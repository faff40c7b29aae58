"""Works out which files a store no longer needs, and deletes them.

This is the store's garbage collector. `maintenance/` decides what to ask of it. Hold the store's exclusive
lease from planning until removal.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from movielens_assets.common.errors import DamagedFileError
from movielens_assets.store import builds, legacy
from movielens_assets.store.builds import BuildLog, BuildRecord
from movielens_assets.store.records import Manifest, Pointer, Record, dump_record
from movielens_assets.store.store import Store, current_key, version_key
from movielens_assets.store.versions import VERSION_LENGTH

DRAFT_PREFIX = ".unfinished-"  # of folders that are made aside and then renamed

_Version = tuple[str, str]  # an asset's name, and one of its versions
# A store may share a folder with a user's own files, so only names that the store makes are considered.
_VERSION_FILE = re.compile(rf"assets/(\w+)/([0-9a-f]{{{VERSION_LENGTH}}})/")
_UNFINISHED_FILE = re.compile(r"(^|/)\.?[0-9a-f]{32}\.tmp$")


@dataclass(frozen=True)
class Removal:
    """A removal writes some files, and then deletes others.

    Attributes:
        description: What is removed, in words for the user.
        keys: The files to delete, in order.
        size: How many bytes that frees.
        writes: The files to write first, by key, such as a manifest that no longer lists the deleted files.
    """

    description: str
    keys: tuple[str, ...]
    size: int = 0
    writes: Mapping[str, Record | bytes] = field(default_factory=dict, compare=False)


def plan_removals(
    store: Store,
    *,
    superseded: bool,
    keep_versions: int | None = 1,
    before: str | None = None,
    only_assets: Collection[str] | None = None,
    kept: Collection[_Version] = (),
    dropped: Collection[_Version] = (),
) -> list[Removal]:
    """List what can be removed, in an order that is safe to interrupt.

    Args:
        store: The store to look through.
        superseded: Whether to remove whole versions that nothing current and no policy uses. If not, only
            files that no manifest lists are removed.
        keep_versions: With `superseded`, how many of each snapshot's latest versions to keep. None keeps all.
        before: With `superseded`, earlier snapshots go too, with all their assets except policies.
        only_assets: With `superseded`, the only assets whose versions may go.
        kept: Versions that stay though nothing here uses them.
        dropped: With `superseded`, versions that go even if something uses them.
    """
    inventory = _Inventory(store, before or "", set(dropped))
    needed = inventory.needed_versions(keep_versions if superseded else None, kept, only_assets)
    removals = [
        *_damaged_pointers(store, inventory.pointed_assets, superseded),
        *_old_pointers(inventory.log),
    ]
    if superseded:
        # Records go before their files, so that an interrupted prune leaves nothing listed but gone.
        removals += inventory.old_snapshots()
        removals += _superseded_records(inventory.log, needed, before or "")
    removals += inventory.unneeded_files(needed, superseded)
    removals += _unfinished_files(store)
    return removals


def remove(store: Store, removals: list[Removal]) -> None:
    """Carry out planned removals."""
    log = BuildLog(store)
    log.upgrade()
    # The latest record also holds the store's recipe, which must outlive that record's snapshot.
    if log.entries and any(log.entries[-1].key in removal.keys for removal in removals):
        latest = log.read(log.entries[-1])
        log.append(BuildRecord(recipe=latest.store_recipe, raw=latest.store_raw))
    for removal in removals:
        for key, content in removal.writes.items():
            store.files.write(key, content if isinstance(content, bytes) else dump_record(content))
        for key in removal.keys:
            store.files.delete(key)


class _Inventory:
    """An inventory lists every version that has files in a store, and knows which ones are needed."""

    def __init__(self, store: Store, before: str, dropped: set[_Version]) -> None:
        self.store = store
        self.before = before
        self.dropped = dropped
        self.log = BuildLog(store)
        self.sizes = store.files.sizes("assets")

        self.keys_of: dict[_Version, list[str]] = defaultdict(list)
        for key in sorted(self.sizes):
            if ours := _VERSION_FILE.match(key):
                self.keys_of[ours[1], ours[2]].append(key)

        self.manifests: dict[_Version, Manifest] = {}
        for version in self.keys_of:
            with suppress(DamagedFileError):
                self.manifests[version] = store.manifest(*version, Manifest)

        pointers = [*store.files.sizes("current"), *store.files.sizes("history")]
        self.pointed_assets = sorted(
            {key.split("/")[1] for key in pointers if not key.startswith(legacy.REPLACED_FOLDERS)}
        )

    def needed_versions(
        self, keep_versions: int | None, kept: Collection[_Version], only_assets: Collection[str] | None
    ) -> set[_Version]:
        """Find the versions to keep: the current ones, every policy, and all that those use in turn."""
        built = list(self._built(keep_versions))
        # A policy keeps its own record of what it learned from, so it doesn't hold a removed snapshot back.
        old = {
            ("episodes", str(each.episodes)) for each in self.log.versions() if str(each.period) < self.before
        }
        dropped = self.dropped | (old - set(built))
        pending = [*built, *kept, *self._pointed_to(), *self._all_of("policies")]
        if only_assets is not None:
            pending += [version for version in self.manifests if version[0] not in only_assets]
        tables_of = self._tables_of_episodes()
        needed: set[_Version] = set()
        while pending:
            version = pending.pop()
            if version in needed or version in dropped:
                continue
            needed.add(version)
            pending += tables_of[version]
            if version in self.manifests:
                pending += self.manifests[version].needs()
            elif version[0] == "raw_ratings":  # its manifest is damaged, so any sorted run may be its own
                pending += self._all_of("rating_runs")
        return needed

    def _all_of(self, *assets: str) -> list[_Version]:
        return [version for version in self.manifests if version[0] in assets]

    def _built(self, keep_versions: int | None) -> Iterator[_Version]:
        """Yield each snapshot's latest versions, and what the store's next build will start from."""
        for period, entries in groupby(self.log.versions(), lambda entry: entry.period):
            if str(period) < self.before:
                continue
            kept = list(entries)
            if keep_versions is not None:
                # A withdrawn snapshot's empty state counts as its latest version.
                count = keep_versions if period in self.log.current else keep_versions - 1
                kept = kept[max(0, len(kept) - count) :]
            yield from (("episodes", str(entry.episodes)) for entry in kept)
        try:
            latest = self.log.latest()
        except DamagedFileError:  # it may have named any of these
            yield from self._all_of("raw_users", "raw_movies", "raw_ratings", "episodes")
            return
        if latest:
            yield from latest.store_raw.items()
            if extended := latest.store_recipe.get("extend_encoders"):
                yield "episodes", extended
        # `forget` builds each snapshot again with its own recipe.
        for period, entry in self.log.current.items():
            with suppress(DamagedFileError):
                extended = self.log.read(entry).recipe.get("extend_encoders")
                if extended and period >= self.before:
                    yield "episodes", extended

    def _pointed_to(self) -> Iterator[_Version]:
        """Yield the versions that current pointers name or use, except in snapshots that are removed."""
        for asset in self.pointed_assets:
            for partition in self.store.partitions(asset):
                if self._is_old(asset, partition):
                    continue
                try:
                    pointer = self.store.require(asset, partition, Pointer)
                except DamagedFileError:  # any version may have been the current one
                    yield from self._all_of(asset)
                else:
                    yield asset, pointer.version
                    yield from pointer.uses.items()

    def _is_old(self, asset: str, partition: str) -> bool:
        return asset != "policies" and partition != "all" and partition < self.before

    def old_snapshots(self) -> Iterator[Removal]:
        """Yield the records and pointers of each snapshot that is before the first to keep."""
        keys: dict[str, list[str]] = defaultdict(list)
        for asset in self.pointed_assets:
            for partition in self.store.partitions(asset):
                if self._is_old(asset, partition):
                    keys[partition].append(current_key(asset, partition))
        for entry in self.log.entries:
            if entry.period and entry.period < self.before:
                keys[entry.period].append(entry.key)
        for period in sorted(keys):
            yield Removal(f"snapshot {period}", tuple(keys[period]))

    def _tables_of_episodes(self) -> dict[_Version, list[_Version]]:
        """Map versions of episodes to the users and movies tables that their readers show."""
        tables: dict[_Version, list[_Version]] = defaultdict(list)
        for entry in self.log.versions():
            try:
                raw = self.log.read(entry).raw
                used = [(asset, raw[asset]) for asset in ("raw_users", "raw_movies")]
            except DamagedFileError:
                used = self._all_of("raw_users", "raw_movies")
            tables["episodes", str(entry.episodes)] += used
        return tables

    def unneeded_files(self, needed: set[_Version], superseded: bool) -> Iterator[Removal]:
        """Yield the files of each version that can go. A file that a kept version shares stays."""
        kept = [each for version, each in self.manifests.items() if version in needed or not superseded]
        listed = {file.key for manifest in kept for file in manifest.files}

        for version, keys in self.keys_of.items():
            manifest_key = version_key(*version)
            if superseded and version not in needed:
                kind = "superseded"
                candidates = sorted(keys, key=lambda key: key != manifest_key)
            elif version in self.manifests:
                kind = "leftovers in"
                candidates = [key for key in keys if key != manifest_key]
            elif manifest_key not in keys and version not in needed:
                kind = "unfinished"
                candidates = keys
            else:  # its manifest is damaged or lost, so the files may be the only copy
                continue
            if doomed := tuple(key for key in candidates if key not in listed):
                size = sum(self.sizes[key] for key in doomed)
                yield Removal(f"{kind} {version[0]} {version[1]}", doomed, size)


def _superseded_records(log: BuildLog, needed: set[_Version], before: str) -> Iterator[Removal]:
    """Yield the records of versions that go, and those that a later record repeats."""
    latest_of_periods = {entry.period: entry for entry in log.entries if entry.period}
    of_old_snapshots = [entry for entry in log.entries if entry.period and entry.period < before]
    # These are passed over here. The latest records stay, and `old_snapshots` removes those of old snapshots.
    standing = {*log.entries[-1:], *latest_of_periods.values(), *of_old_snapshots}
    listed = set(log.versions())

    repeated = [entry.key for entry in log.entries if entry not in standing and entry not in listed]
    if repeated:
        yield Removal(f"{len(repeated):,} build record(s) that later ones replace", tuple(repeated))
    for entry in log.versions():
        if entry not in standing and ("episodes", entry.episodes) not in needed:
            yield Removal(f"listing of episodes {entry.episodes} under {entry.period}", (entry.key,))


def _damaged_pointers(store: Store, assets: list[str], superseded: bool) -> Iterator[Removal]:
    """Yield a removal for each damaged pointer that can go.

    A pointer that building or training again would restore stays, so that readers go on reporting the damage.
    """
    for asset in assets:
        for key in store.damage(asset):
            if key.startswith("history/"):
                is_removable = superseded
            else:
                is_removable = not key.endswith("/all.json") and not store.files.sizes(f"history/{asset}")
            if is_removable:
                yield Removal(f"damaged {key}", (key,))


def _old_pointers(log: BuildLog) -> Iterator[Removal]:
    if log.is_upgraded:
        keys = [key for folder in legacy.REPLACED_FOLDERS for key in log.store.files.sizes(folder)]
        if pointers := sorted(key for key in keys if key.endswith((".json", ".withdrawn"))):
            yield Removal("pointers of an earlier format", tuple(pointers))


def _unfinished_files(store: Store) -> Iterator[Removal]:
    sizes: dict[str, int] = {}
    for folder in ("current", "history", "probes", "pins", builds.FOLDER):
        sizes |= store.files.sizes(folder)
    drafts = []
    if store.folder:
        sizes |= {path.name: path.stat().st_size for path in store.folder.glob(".*.tmp")}
        drafts = [path.name for path in store.folder.glob(f"{DRAFT_PREFIX}*")]

    for key, size in sorted(sizes.items()):
        if _UNFINISHED_FILE.search(key):
            yield Removal(f"unfinished {key}", (key,), size)
    for draft in drafts:
        if files := store.files.sizes(draft):
            yield Removal(f"unfinished {draft}", tuple(sorted(files)), sum(files.values()))
