"""Writes and reads immutable versions of assets, and the pointers to the current ones.

Files are written first, the manifest next and the pointer last, so a reader sees the old version or the new.
A file's name holds its checksum, so builds that race can only write the same bytes to the same name.
"""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.store.files import LocalFiles, open_files
from movielens_assets.store.records import (
    AnyManifest,
    AnyPointer,
    AnyRecord,
    Manifest,
    Pointer,
    Record,
    StoredFile,
    StoreInfo,
    damaged,
    dump_record,
    parse_fields,
    parse_record,
)
from movielens_assets.store.versions import checksum, file_checksum

INFO_KEY = "store.json"


def version_key(asset: str, version: str, name: str = "manifest.json") -> str:
    """Return the place of a version's file in a store."""
    return f"assets/{asset}/{version}/{name}"


def current_key(asset: str, partition: str | None) -> str:
    """Return the place of the pointer to an asset's current version."""
    return f"current/{asset}/{partition or 'all'}.json"


def history_key(pointer: Pointer) -> str:
    """Return the place where a pointer stays listed once it is superseded."""
    return f"history/{pointer.asset}/{pointer.partition or 'all'}/{pointer.version}.json"


class Store:
    """A store holds the versions in one folder or S3 prefix.

    It is cheap to make, and small enough to send to a Ray task.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = open_files(location)
        self.url = self.files.url

    def __repr__(self) -> str:
        return f"Store({self.url!r})"

    @property
    def folder(self) -> Path | None:
        """Return the store's folder, or None for a store on S3."""
        return self.files.root if isinstance(self.files, LocalFiles) else None

    def is_writable(self) -> bool:
        """Tell whether this process can write to the store."""
        key = f"probes/{uuid.uuid4().hex}.tmp"
        try:
            self.files.write(key, b"probe")
        except StoreError:
            return False
        self.files.delete(key)
        return True

    # Records

    def get(self, key: str, kind: type[AnyRecord]) -> AnyRecord | None:
        """Read a record, or return None if there is none."""
        data = self.files.read(key)
        return None if data is None else parse_record(data, self.url, key, kind)

    def fields(self, key: str) -> dict[str, Any] | None:
        """Read a record as a plain dict, or return None if there is none."""
        data = self.files.read(key)
        return None if data is None else parse_fields(data, self.url, key)

    def put(self, key: str, record: Record) -> None:
        """Write a record whole, replacing any that was there."""
        self.files.write(key, dump_record(record))

    def find_info(self) -> StoreInfo | None:
        """Read which source the store holds, or return None if the store doesn't exist yet."""
        return self.get(INFO_KEY, StoreInfo)

    def info(self) -> StoreInfo:
        """Read which source the store holds."""
        info = self.find_info()
        if info is None:
            raise StoreError(
                f"There is no store at {self.url}. Make one with `movielens-assets build SOURCE`."
            )
        return info

    # Versions

    def put_file(self, asset: str, version: str, name: str, data: bytes | pa.Buffer) -> StoredFile:
        """Write one file of a version. Its stored name is `name` with the checksum before the suffix."""
        path = PurePosixPath(name)
        hashed = checksum(data)
        key = version_key(asset, version, str(path.with_stem(f"{path.stem}-{hashed}")))
        self.files.write(key, data)
        return StoredFile(key=key, size=len(data), checksum=hashed)

    def commit(self, manifest: AnyManifest) -> AnyManifest:
        """Write a manifest, which completes its version, and return it."""
        self.put(version_key(manifest.asset, manifest.version), manifest)
        return manifest

    def manifest(self, asset: str, version: str, kind: type[AnyManifest]) -> AnyManifest:
        """Read a version's manifest."""
        manifest = self.get(version_key(asset, version), kind)
        if manifest is None:
            raise damaged(self.url, version_key(asset, version), "is missing")
        return manifest

    def find(self, asset: str, version: str, kind: type[AnyManifest]) -> AnyManifest | None:
        """Return a version's manifest if every byte of the version is sound, so that it can be reused."""
        try:
            manifest = self.manifest(asset, version, kind)
            self.verify(manifest)
        except DamagedFileError:
            return None
        return manifest

    def has(self, asset: str, version: str) -> bool:
        """Tell whether a version is stored and sound."""
        return self.find(asset, version, Manifest) is not None

    def verify(self, manifest: Manifest) -> None:
        """Check every file of a version against its checksum, and name the first that fails."""
        for file in manifest.files:
            if self.folder:  # a local file can be hashed without holding it in memory
                path = self.folder / file.key
                if path.is_file() and file_checksum(path) == file.checksum:
                    continue
            self.read_file(file)

    def read_file(self, file: StoredFile) -> pa.Buffer:
        """Read a stored file, and check it against its checksum."""
        data = self.files.read(file.key)
        if data is None or checksum(data) != file.checksum:
            raise damaged(self.url, file.key, "is missing" if data is None else "is damaged")
        return pa.py_buffer(data)

    def file_url(self, file: StoredFile) -> str:
        """Return the path or s3:// address of a file."""
        return f"{self.url}/{file.key}"

    def version_url(self, asset: str, version: str) -> str:
        """Return the path or s3:// address of a version's folder."""
        return f"{self.url}/assets/{asset}/{version}"

    # Pointers

    def publish(self, pointer: Pointer, *, keep_history: bool = False) -> None:
        """Make a committed version the current one. With history, it stays listed once superseded."""
        keys = [current_key(pointer.asset, pointer.partition)]
        if keep_history:
            keys.append(history_key(pointer))
        if not all(self._holds(key, pointer) for key in keys):
            for key in keys:
                self.put(key, pointer)

    def _holds(self, key: str, pointer: Pointer) -> bool:
        """Tell whether this pointer is stored under the key already, whatever the time of its publication."""
        try:
            stored = self.get(key, type(pointer))
        except DamagedFileError:
            return False
        return stored is not None and stored.model_copy(update={"published": pointer.published}) == pointer

    def current(self, asset: str, partition: str | None = None) -> Pointer | None:
        """Read an asset's current pointer, or return None if it has none."""
        return self.get(current_key(asset, partition), Pointer)

    def require(self, asset: str, partition: str | None, kind: type[AnyPointer]) -> AnyPointer:
        """Read an asset's current pointer, which must exist."""
        pointer = self.get(current_key(asset, partition), kind)
        if pointer is None and partition in self.partitions(asset):
            raise damaged(self.url, current_key(asset, partition), "is missing")
        if pointer is None:
            what = f"{asset} for {partition}" if partition else asset
            raise StoreError(f"{self.url} has no {what}. Materialize it first.")
        return pointer

    def current_version(self, asset: str, partition: str | None = None) -> str:
        """Return an asset's current version, which must exist."""
        return self.require(asset, partition, Pointer).version

    def partitions(self, asset: str) -> list[str]:
        """List the partitions that have a current version or have lost its pointer, oldest first."""
        current = [PurePosixPath(key) for key in self.files.sizes(f"current/{asset}")]
        listed = {key.split("/")[2] for key in self._record_keys(f"history/{asset}")}
        return sorted(listed | {path.stem for path in current if path.suffix == ".json"})

    def partition_before(self, asset: str, partition: str) -> str | None:
        """Return the asset's latest partition before this one, if it has any."""
        return max((earlier for earlier in self.partitions(asset) if earlier < partition), default=None)

    def history(self, asset: str, kind: type[AnyPointer], partition: str = "") -> list[AnyPointer]:
        """Read an asset's sound pointers, by partition and then by time. `damage` names the others."""
        pointers = {}
        for key in self._pointer_keys(asset, partition):
            with suppress(DamagedFileError):
                if pointer := self.get(key, kind):
                    pointers[pointer.partition, pointer.version] = pointer
        return sorted(pointers.values(), key=lambda pointer: (pointer.partition or "", pointer.published))

    def damage(self, asset: str) -> dict[str, DamagedFileError]:
        """Map the key of each of an asset's damaged or missing pointers to its error."""
        found = {}
        expected = [current_key(asset, partition) for partition in self.partitions(asset)]
        for key in dict.fromkeys([*self._pointer_keys(asset), *expected]):
            try:
                if self.get(key, Pointer) is None:
                    found[key] = damaged(self.url, key, "is missing")
            except DamagedFileError as error:
                found[key] = error
        return found

    def _pointer_keys(self, asset: str, partition: str = "") -> list[str]:
        """List the keys of the pointers in the history, and of the current ones.

        The history alone is not enough, since a process can be killed between writing the two.
        """
        current = [current_key(asset, partition)] if partition else self._record_keys(f"current/{asset}")
        return [*self._record_keys(f"history/{asset}/{partition}".rstrip("/")), *current]

    def _record_keys(self, folder: str) -> Iterable[str]:
        return (key for key in self.files.sizes(folder) if key.endswith(".json"))
