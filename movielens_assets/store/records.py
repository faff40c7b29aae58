"""The JSON records of a store. An asset declares its own facts as fields of a subclass."""

import json
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.store.versions import digest

FORMAT_VERSION = 2


class Record(BaseModel):
    """Reading a record as a base class passes over the fields that only a subclass has."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class StoredFile(Record):
    """One immutable file. Any manifest may list it, so versions can share files."""

    key: str  # assets/<asset>/<version>/<name, with the checksum before its suffix>
    size: int
    checksum: str

    @property
    def name(self) -> str:
        """The name that it was written under."""
        return str(PurePosixPath(*self.key.split("/")[3:])).replace(f"-{self.checksum}", "")


class Manifest(Record):
    """What one immutable version of an asset holds."""

    asset: str
    version: str
    files: tuple[StoredFile, ...] = ()
    # Other assets' versions that this one can't be opened without. `prune` keeps them.
    uses: dict[str, str] = {}
    # The same, of an asset that it uses many versions of.
    shares: dict[str, tuple[str, ...]] = {}

    def needs(self) -> list[tuple[str, str]]:
        shared = ((asset, version) for asset, versions in self.shares.items() for version in versions)
        return [*self.uses.items(), *shared]

    def file(self, name: str) -> StoredFile:
        return {file.name: file for file in self.files}[name]


class Pointer(Record):
    """A version's publication for one partition, with the facts that don't change its content."""

    asset: str
    partition: str | None = None
    version: str
    uses: dict[str, str] = {}
    published: str = Field(default_factory=lambda: datetime.now(UTC).isoformat())


class StoreInfo(Record):
    """Which source a store holds."""

    source: str
    label: str
    synthetic: bool
    first_month: str

    @property
    def period(self) -> PeriodUnit:
        return unit_of(self.first_month)


AnyRecord = TypeVar("AnyRecord", bound=Record)
AnyManifest = TypeVar("AnyManifest", bound=Manifest)
AnyPointer = TypeVar("AnyPointer", bound=Pointer)


def dump_record(record: Record) -> bytes:
    content = record.model_dump(mode="json", serialize_as_any=True)
    sealed = {"format_version": FORMAT_VERSION, **content, "checksum": digest(content)}
    return json.dumps(sealed, indent=1).encode()


def parse_record(data: bytes, store_url: str, key: str, kind: type[AnyRecord]) -> AnyRecord:
    try:
        content: dict[str, Any] = json.loads(data)
        format_version = content.pop("format_version")
        if format_version > FORMAT_VERSION:
            raise StoreError(
                f"{store_url}/{key} has format {format_version}, and this release reads up to format "
                f"{FORMAT_VERSION}. A newer movielens-assets wrote it: upgrade to open it."
            )
        if content.pop("checksum") == digest(content):
            return kind.model_validate(_from_format_1(content) if format_version == 1 else content)
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise damaged(store_url, key, "is damaged")


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """It kept an asset's own facts under `details`, and named files within their version."""
    for file in content.get("files", ()):
        file |= file["details"] | {"key": f"assets/{content['asset']}/{content['version']}/{file['name']}"}
    return {**content.get("details", {}), **content}


def damaged(store_url: str, key: str, problem: str) -> DamagedFileError:
    return DamagedFileError(f"{store_url}/{key} {problem}. {_remedy(*key.removesuffix('.json').split('/'))}")


def _remedy(folder: str, asset: str = "", partition: str = "", *_: str) -> str:
    as_of = f" with --as-of {partition}" if folder != "assets" and partition != "all" else ""
    redo = f"{'Train' if asset == 'policies' else 'Build'} again{as_of if asset else ''}"
    if folder == "history":
        return f"{redo} and the same settings to restore it, or remove it with `prune --superseded`."
    if folder == "current" and as_of and asset not in ("episodes", "policies"):
        return f"Remove it with `prune`, and make {asset} again."
    return f"{redo} to restore it."
