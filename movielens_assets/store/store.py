"""Immutable versions and the pointers to them.

Files are written first, the manifest next and the pointer last, so a reader sees the old version or the new.
A file's name holds its checksum, so builds that race can only write the same bytes to the same name.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from movielens_assets.errors import DamagedFileError, StoreError
from movielens_assets.store.files import LocalFiles, open_files
from movielens_assets.store.records import Manifest, Pointer, StoredFile, damaged, dump_record, parse_record
from movielens_assets.store.versions import checksum

INFO_KEY = "store.json"


def version_key(asset: str, version: str, name: str = "manifest.json") -> str:
    return f"assets/{asset}/{version}/{name}"


def current_key(asset: str, partition: str | None) -> str:
    return f"current/{asset}/{partition or 'all'}.json"


def history_key(pointer: Pointer) -> str:
    return f"history/{pointer.asset}/{pointer.partition or 'all'}/{pointer.version}.json"


class Store:
    """Cheap to make, and small enough to send to a Ray task."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = open_files(location)
        self.url = self.files.url

    def __repr__(self) -> str:
        return f"Store({self.url!r})"

    @property
    def folder(self) -> Path | None:
        """None for a store on S3."""
        return self.files.root if isinstance(self.files, LocalFiles) else None

    # What the store records of itself: source, label, synthetic, first_month and recipe.

    def info(self) -> dict[str, Any]:
        """Empty for a store that doesn't exist yet."""
        return self._read_record(INFO_KEY) or {}

    def record(self, **facts: Any) -> None:
        known: dict[str, Any] = {}
        with suppress(DamagedFileError):
            known = self.info()
        if known | facts != known:
            self.files.write(INFO_KEY, dump_record(known | facts))

    # Versions

    def put_file(
        self, asset: str, version: str, name: str, data: bytes | pa.Buffer, **details: Any
    ) -> StoredFile:
        """Write one file of a version. Its stored name is `name` with the checksum before the suffix."""
        path, file_checksum = PurePosixPath(name), checksum(data)
        file = StoredFile(
            str(path.with_stem(f"{path.stem}-{file_checksum}")), len(data), file_checksum, details
        )
        self.files.write(version_key(asset, version, file.name), data)
        return file

    def commit(self, manifest: Manifest) -> Manifest:
        self.files.write(version_key(manifest.asset, manifest.version), dump_record(asdict(manifest)))
        return manifest

    def manifest(self, asset: str, version: str) -> Manifest:
        record = self._read_record(version_key(asset, version))
        if record is None:
            raise damaged(f"{self.url}/{version_key(asset, version)}", "is missing")
        record["files"] = tuple(StoredFile(**file) for file in record["files"])
        return Manifest(**record)

    def find(self, asset: str, version: str) -> Manifest | None:
        """The version's manifest if every byte of it is sound, so that it can be reused."""
        try:
            manifest = self.manifest(asset, version)
            self.verify(manifest)
        except DamagedFileError:
            return None
        return manifest

    def verify(self, manifest: Manifest) -> None:
        for file in manifest.files:
            self.read_file(manifest.asset, manifest.version, file)

    def read_file(self, asset: str, version: str, file: StoredFile) -> pa.Buffer:
        data = self.files.read(version_key(asset, version, file.name))
        if data is None or checksum(data) != file.checksum:
            raise damaged(self.file_url(asset, version, file), "is missing" if data is None else "is damaged")
        return pa.py_buffer(data)

    def file_url(self, asset: str, version: str, file: StoredFile) -> str:
        return f"{self.version_url(asset, version)}/{file.name}"

    def version_url(self, asset: str, version: str) -> str:
        return f"{self.url}/assets/{asset}/{version}"

    # Pointers

    def publish(self, pointer: Pointer, *, keep_history: bool = False) -> None:
        """Make a committed version the current one. With history, it stays listed once superseded."""
        keys = [history_key(pointer)] * keep_history + [current_key(pointer.asset, pointer.partition)]
        with suppress(DamagedFileError):
            if all(self._read_pointer(key) == pointer for key in keys):
                return
        for key in keys:
            self.files.write(key, dump_record(asdict(pointer)))

    def current(self, asset: str, partition: str | None = None) -> Pointer | None:
        return self._read_pointer(current_key(asset, partition))

    def require(self, asset: str, partition: str | None = None) -> Pointer:
        pointer = self.current(asset, partition)
        if pointer is None:
            raise StoreError(
                f"{self.url} has no {asset}{f' for {partition}' if partition else ''}. Materialize it first."
            )
        return pointer

    def partitions(self, asset: str) -> list[str]:
        """The partitions that have a current version, oldest first."""
        return sorted(PurePosixPath(key).stem for key in self._record_keys(f"current/{asset}"))

    def partition_before(self, asset: str, partition: str) -> str | None:
        return max((earlier for earlier in self.partitions(asset) if earlier < partition), default=None)

    def history(self, asset: str, partition: str = "") -> list[Pointer]:
        """Every listed publication of an asset, by partition and then by time."""
        pointers = []
        for key in self._record_keys(f"history/{asset}/{partition}".rstrip("/")):
            with suppress(DamagedFileError):  # it must not hide the sound ones
                pointers.append(self._read_pointer(key))
        return sorted(
            filter(None, pointers), key=lambda pointer: (pointer.partition or "", pointer.published)
        )

    def _record_keys(self, folder: str) -> Iterable[str]:
        return (key for key in self.files.sizes(folder) if key.endswith(".json"))

    def _read_pointer(self, key: str) -> Pointer | None:
        record = self._read_record(key)
        return None if record is None else Pointer(**record)

    def _read_record(self, key: str) -> dict[str, Any] | None:
        data = self.files.read(key)
        return None if data is None else parse_record(bytes(data), f"{self.url}/{key}")
