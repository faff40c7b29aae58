"""Immutable versions and the pointers to them.

Files are written first, the manifest next and the pointer last, so a reader sees the old version or the new.
A file's name holds its checksum, so builds that race can only write the same bytes to the same name.
"""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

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
    parse_record,
)
from movielens_assets.store.versions import checksum, file_checksum

INFO_KEY = "store.json"


def version_key(asset: str, version: str, name: str = "manifest.json") -> str:
    return f"assets/{asset}/{version}/{name}"


def current_key(asset: str, partition: str | None) -> str:
    return f"current/{asset}/{partition or 'all'}.json"


def history_key(pointer: Pointer) -> str:
    return f"history/{pointer.asset}/{pointer.partition or 'all'}/{pointer.version}.json"


def _withdrawal_key(asset: str, partition: str) -> str:
    return f"current/{asset}/{partition}.withdrawn"


class Store:
    """The versions in one folder or S3 prefix. Cheap to make, and small enough to send to a Ray task."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = open_files(location)
        self.url = self.files.url

    def __repr__(self) -> str:
        return f"Store({self.url!r})"

    @property
    def folder(self) -> Path | None:
        """None for a store on S3."""
        return self.files.root if isinstance(self.files, LocalFiles) else None

    def is_writable(self) -> bool:
        key = f"probes/{uuid.uuid4().hex}.tmp"
        try:
            self.files.write(key, b"probe")
        except StoreError:
            return False
        self.files.delete(key)
        return True

    # Records

    def get(self, key: str, kind: type[AnyRecord]) -> AnyRecord | None:
        data = self.files.read(key)
        return None if data is None else parse_record(data, self.url, key, kind)

    def put(self, key: str, record: Record) -> None:
        self.files.write(key, dump_record(record))

    def find_info(self) -> StoreInfo | None:
        """None for a store that doesn't exist yet."""
        return self.get(INFO_KEY, StoreInfo)

    def info(self) -> StoreInfo:
        if (info := self.find_info()) is None:
            raise StoreError(
                f"There is no store at {self.url}. Make one with `movielens-assets build SOURCE`."
            )
        return info

    # Versions

    def put_file(self, asset: str, version: str, name: str, data: bytes | pa.Buffer) -> StoredFile:
        """Write one file of a version. Its stored name is `name` with the checksum before the suffix."""
        path, hashed = PurePosixPath(name), checksum(data)
        key = version_key(asset, version, str(path.with_stem(f"{path.stem}-{hashed}")))
        self.files.write(key, data)
        return StoredFile(key=key, size=len(data), checksum=hashed)

    def commit(self, manifest: AnyManifest) -> AnyManifest:
        self.put(version_key(manifest.asset, manifest.version), manifest)
        return manifest

    def manifest(self, asset: str, version: str, kind: type[AnyManifest]) -> AnyManifest:
        manifest = self.get(version_key(asset, version), kind)
        if manifest is None:
            raise damaged(self.url, version_key(asset, version), "is missing")
        return manifest

    def find(self, asset: str, version: str, kind: type[AnyManifest]) -> AnyManifest | None:
        """The version's manifest if every byte of it is sound, so that it can be reused."""
        try:
            manifest = self.manifest(asset, version, kind)
            self.verify(manifest)
        except DamagedFileError:
            return None
        return manifest

    def has(self, asset: str, version: str) -> bool:
        return self.find(asset, version, Manifest) is not None

    def verify(self, manifest: Manifest) -> None:
        for file in manifest.files:
            path = self.folder and self.folder / file.key
            if not (path and path.is_file() and file_checksum(path) == file.checksum):
                self.read_file(file)

    def read_file(self, file: StoredFile) -> pa.Buffer:
        data = self.files.read(file.key)
        if data is None or checksum(data) != file.checksum:
            raise damaged(self.url, file.key, "is missing" if data is None else "is damaged")
        return pa.py_buffer(data)

    def file_url(self, file: StoredFile) -> str:
        return f"{self.url}/{file.key}"

    def version_url(self, asset: str, version: str) -> str:
        return f"{self.url}/assets/{asset}/{version}"

    # Pointers

    def publish(self, pointer: Pointer, *, keep_history: bool = False) -> None:
        """Make a committed version the current one. With history, it stays listed once superseded."""
        keys = [current_key(pointer.asset, pointer.partition)] + [history_key(pointer)] * keep_history
        with suppress(DamagedFileError):
            held = [self.get(key, type(pointer)) for key in keys]
            if all(
                old and old.model_copy(update={"published": pointer.published}) == pointer for old in held
            ):
                return
        for key in keys:
            self.put(key, pointer)
        if keep_history and pointer.partition:
            self.files.delete(_withdrawal_key(pointer.asset, pointer.partition))

    def withdraw(self, asset: str, partition: str) -> bool:
        """Leave a partition without a current version, and say if it had one. Its versions stay listed."""
        if had_one := partition in self.partitions(asset):
            self.files.write(_withdrawal_key(asset, partition), b"")
            self.files.delete(current_key(asset, partition))
        return had_one

    def current(self, asset: str, partition: str | None = None) -> Pointer | None:
        return self.get(current_key(asset, partition), Pointer)

    def require(self, asset: str, partition: str | None, kind: type[AnyPointer]) -> AnyPointer:
        pointer = self.get(current_key(asset, partition), kind)
        if pointer is None and partition in self.partitions(asset):
            raise damaged(self.url, current_key(asset, partition), "is missing")
        if pointer is None:
            raise StoreError(
                f"{self.url} has no {asset}{f' for {partition}' if partition else ''}. Materialize it first."
            )
        return pointer

    def current_version(self, asset: str, partition: str | None = None) -> str:
        return self.require(asset, partition, Pointer).version

    def partitions(self, asset: str) -> list[str]:
        """The partitions that have a current version, or have lost its pointer. Oldest first."""
        current = [PurePosixPath(key) for key in self.files.sizes(f"current/{asset}")]
        listed = {key.split("/")[2] for key in self._record_keys(f"history/{asset}")}
        listed -= {path.stem for path in current if path.suffix == ".withdrawn"}
        return sorted(listed | {path.stem for path in current if path.suffix == ".json"})

    def partition_before(self, asset: str, partition: str) -> str | None:
        return max((earlier for earlier in self.partitions(asset) if earlier < partition), default=None)

    def history(self, asset: str, kind: type[AnyPointer], partition: str = "") -> list[AnyPointer]:
        """Every sound publication of an asset, by partition and then by time. `damage` names the others."""
        pointers = {}
        for key in self._pointer_keys(asset, partition):
            with suppress(DamagedFileError):
                if pointer := self.get(key, kind):
                    pointers[pointer.partition, pointer.version] = pointer
        return sorted(pointers.values(), key=lambda pointer: (pointer.partition or "", pointer.published))

    def damage(self, asset: str) -> dict[str, DamagedFileError]:
        """What is wrong with an asset's pointers, by key."""
        found = {}
        for key in dict.fromkeys(
            [*self._pointer_keys(asset), *(current_key(asset, p) for p in self.partitions(asset))]
        ):
            try:
                if self.get(key, Pointer) is None:
                    found[key] = damaged(self.url, key, "is missing")
            except DamagedFileError as error:
                found[key] = error
        return found

    def _pointer_keys(self, asset: str, partition: str = "") -> list[str]:
        """With the current ones, since a kill can come between a publication and its listing."""
        current = [current_key(asset, partition)] if partition else self._record_keys(f"current/{asset}")
        return [*self._record_keys(f"history/{asset}/{partition}".rstrip("/")), *current]

    def _record_keys(self, folder: str) -> Iterable[str]:
        return (key for key in self.files.sizes(folder) if key.endswith(".json"))
