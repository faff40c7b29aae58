"""Values that know their version, and how to save and open themselves."""

import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Protocol, Self

import pyarrow as pa

from movielens_assets.store.records import Manifest
from movielens_assets.store.store import Store
from movielens_assets.store.versions import digest, table_digest


class Artifact(Protocol):
    @property
    def version(self) -> str: ...

    def save(self, store: Store, asset: str) -> None:
        """Commit this version, unless a sound copy exists."""

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self: ...


@dataclass(frozen=True)
class JsonArtifact:
    """A dataclass stored as readable JSON, and versioned by a hash of that JSON."""

    def to_dict(self) -> dict[str, Any]:
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def to_json(self) -> str:
        """A line for each field. `indent` would give each of 60,000 ids a line, and slowly."""
        lines = (f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in self.to_dict().items())
        return "{\n " + ",\n ".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls(**json.loads(text))

    @cached_property
    def version(self) -> str:
        return digest(self.to_dict())

    def save(self, store: Store, asset: str) -> None:
        if store.find(asset, self.version) is None:
            file = store.put_file(asset, self.version, f"{asset}.json", self.to_json().encode())
            store.commit(Manifest(asset, self.version, (file,)))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        (file,) = store.manifest(asset, version).files
        return cls.from_json(store.read_file(asset, version, file).to_pybytes())


@dataclass(frozen=True)
class TableArtifact:
    """A small table stored as an Arrow file, and versioned by its values and what it was made with."""

    table: pa.Table
    uses: dict[str, str] = field(default_factory=dict)

    @cached_property
    def version(self) -> str:
        return digest([table_digest(self.table), self.uses])

    def save(self, store: Store, asset: str) -> None:
        if store.find(asset, self.version) is None:
            file = store.put_file(asset, self.version, f"{asset}.arrow", arrow_file(self.table, "zstd"))
            store.commit(Manifest(asset, self.version, (file,), {"rows": len(self.table)}, self.uses))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        manifest = store.manifest(asset, version)
        return cls(read_arrow_file(store.read_file(asset, version, manifest.files[0])), manifest.uses)


def arrow_file(table: pa.Table, compression: str | None = None) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def read_arrow_file(data: pa.Buffer) -> pa.Table:
    return pa.ipc.open_file(data).read_all()
