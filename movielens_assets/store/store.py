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

from movielens_assets.errors import DamagedFileError, StoreError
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
        return None if data is None else parse_record(bytes(data), f"{self.url}/{key}", kind)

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
            raise damaged(f"{self.url}/{version_key(asset, version)}", "is missing")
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
            raise damaged(self.file_url(file), "is missing" if data is None else "is damaged")
        return pa.py_buffer(data)

    def file_url(self, file: StoredFile) -> str:
        return f"{self.url}/{file.key}"

    def version_url(self, asset: str, version: str) -> str:
        return f"{self.url}/assets/{asset}/{version}"

    # Pointers

    def publish(self, pointer: Pointer, *, keep_history: bool = False) -> None:
        """Make a committed version the current one. With history, it stays listed once superseded."""
        keys = [history_key(pointer)] * keep_history + [current_key(pointer.asset, pointer.partition)]
        with suppress(DamagedFileError):
            held = [self.get(key, type(pointer)) for key in keys]
            if all(
                old and old.model_copy(update={"published": pointer.published}) == pointer for old in held
            ):
                return
        for key in keys:
            self.put(key, pointer)

    def current(self, asset: str, partition: str | None = None) -> Pointer | None:
        return self.get(current_key(asset, partition), Pointer)

    def require(self, asset: str, partition: str | None, kind: type[AnyPointer]) -> AnyPointer:
        pointer = self.get(current_key(asset, partition), kind)
        if pointer is None:
            raise StoreError(
                f"{self.url} has no {asset}{f' for {partition}' if partition else ''}. Materialize it first."
            )
        return pointer

    def current_version(self, asset: str, partition: str | None = None) -> str:
        return self.require(asset, partition, Pointer).version

    def partitions(self, asset: str) -> list[str]:
        """The partitions that have a current version, oldest first."""
        return sorted(PurePosixPath(key).stem for key in self._record_keys(f"current/{asset}"))

    def partition_before(self, asset: str, partition: str) -> str | None:
        return max((earlier for earlier in self.partitions(asset) if earlier < partition), default=None)

    def history(self, asset: str, kind: type[AnyPointer], partition: str = "") -> list[AnyPointer]:
        """Every listed publication of an asset, by partition and then by time."""
        pointers = []
        for key in self._record_keys(f"history/{asset}/{partition}".rstrip("/")):
            with suppress(DamagedFileError):  # it must not hide the sound ones
                pointers.append(self.get(key, kind))
        return sorted(
            filter(None, pointers), key=lambda pointer: (pointer.partition or "", pointer.published)
        )

    def _record_keys(self, folder: str) -> Iterable[str]:
        return (key for key in self.files.sizes(folder) if key.endswith(".json"))
