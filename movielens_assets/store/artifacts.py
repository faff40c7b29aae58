"""Defines artifacts: the values of assets, which know their version and can save and open themselves."""

import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, Self, cast

import pyarrow as pa

from movielens_assets.store.records import AnyManifest, Manifest
from movielens_assets.store.store import Store
from movielens_assets.store.versions import digest, table_digest


class Artifact(Protocol):
    """An artifact is an asset's value, which the IO manager can save and open by its version."""

    @property
    def version(self) -> str:
        """Return a name for the content."""

    def save(self, store: Store, asset: str) -> None:
        """Commit this version, unless a sound copy exists."""

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Read a stored version."""


@dataclass(frozen=True)
class JsonArtifact:
    """This dataclass is stored as readable JSON, and versioned by a hash of that JSON."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by name."""
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def to_json(self) -> str:
        """Write the JSON with a line for each field.

        The option `indent` would give each of 60,000 ids a line, and slowly.
        """
        lines = (f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in self.to_dict().items())
        return "{\n " + ",\n ".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote."""
        return cls(**json.loads(text))

    @cached_property
    def version(self) -> str:
        """Return the hash of the fields."""
        return digest(self.to_dict())

    def save(self, store: Store, asset: str) -> None:
        """Commit this version, unless a sound copy exists."""
        if not store.has(asset, self.version):
            file = store.put_file(asset, self.version, f"{asset}.json", self.to_json().encode())
            store.commit(Manifest(asset=asset, version=self.version, files=(file,)))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Read a stored version."""
        (file,) = store.manifest(asset, version, Manifest).files
        return cls.from_json(store.read_file(file).to_pybytes())


@dataclass(frozen=True)
class TableArtifact:
    """This small table is stored as an Arrow file, and versioned by its values and what it was made with."""

    table: pa.Table
    uses: dict[str, str] = field(default_factory=dict)

    @cached_property
    def version(self) -> str:
        """Return the hash of the values and of `uses`."""
        return digest([table_digest(self.table), self.uses])

    def save(self, store: Store, asset: str) -> None:
        """Commit this version, unless a sound copy exists."""
        if not store.has(asset, self.version):
            file = store.put_file(asset, self.version, f"{asset}.arrow", arrow_file(self.table, "zstd"))
            store.commit(Manifest(asset=asset, version=self.version, files=(file,), uses=self.uses))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Read a stored version."""
        manifest = store.manifest(asset, version, Manifest)
        return cls(read_arrow_file(store.read_file(manifest.file(f"{asset}.arrow"))), manifest.uses)


@dataclass(frozen=True)
class Committed(Generic[AnyManifest]):
    """This artifact's files went to the store as they were made, so it is only a typed manifest.

    A subclass names the class of its manifest as `kind`.
    """

    kind: ClassVar[type[Manifest]] = Manifest
    store: Store
    manifest: AnyManifest

    @property
    def version(self) -> str:
        """Return the manifest's version."""
        return self.manifest.version

    def save(self, store: Store, asset: str) -> None:
        """Do nothing, since the version is stored already."""

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Read a stored version's manifest."""
        return cls(store, cast(AnyManifest, store.manifest(asset, version, cls.kind)))


def arrow_file(table: pa.Table, compression: str | None = None) -> pa.Buffer:
    """Encode a table as an Arrow IPC file."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def read_arrow_file(data: pa.Buffer) -> pa.Table:
    """Decode what `arrow_file` wrote."""
    return pa.ipc.open_file(data).read_all()
