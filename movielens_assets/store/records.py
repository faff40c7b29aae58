"""Defines the JSON records of a store. An asset declares its own facts as fields of a subclass."""

import json
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.hints import BuildSnapshot
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.store import legacy
from movielens_assets.store.versions import digest

FORMAT_VERSION = 3


def now() -> str:
    """Return the present time as records hold it, in a form that sorts in order of time."""
    return datetime.now(UTC).isoformat()


class Record(BaseModel):
    """A record is a small JSON file in a store.

    Reading a record as a base class passes over the fields that only a subclass has.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)


class StoredFile(Record):
    """A stored file never changes. Any manifest may list it, so versions can share files."""

    key: str  # assets/<asset>/<version>/<name, with the checksum before its suffix>
    size: int
    checksum: str

    @property
    def name(self) -> str:
        """Return the name that the file was written under, without its checksum."""
        return str(PurePosixPath(*self.key.split("/")[3:])).replace(f"-{self.checksum}", "")


class Manifest(Record):
    """A manifest says what one immutable version of an asset holds.

    Attributes:
        uses: The versions of other assets that this one can't be opened without. `prune` keeps them.
        shares: The versions whose files this one reads, by asset. `prune` keeps them too.
    """

    asset: str
    version: str
    files: tuple[StoredFile, ...] = ()
    uses: dict[str, str] = {}
    shares: dict[str, tuple[str, ...]] = {}

    def needs(self) -> list[tuple[str, str]]:
        """List the asset and version of everything that this version uses or shares."""
        shared = [(asset, version) for asset, versions in self.shares.items() for version in versions]
        return [*self.uses.items(), *shared]

    def file(self, name: str) -> StoredFile:
        """Return the file that was written under this name."""
        return {file.name: file for file in self.files}[name]


class Pointer(Record):
    """A pointer names an asset's current version for one partition. Episodes have build records instead."""

    asset: str
    partition: str | None = None
    version: str
    uses: dict[str, str] = {}
    published: str = Field(default_factory=now)


class StoreInfo(Record):
    """This record says which source a store holds, and where its snapshots begin."""

    source: str
    label: str
    synthetic: bool
    first_period: str

    @property
    def period_unit(self) -> PeriodUnit:
        """Tell whether the store has a snapshot for each month or for each day."""
        return unit_of(self.first_period)


AnyRecord = TypeVar("AnyRecord", bound=Record)
AnyManifest = TypeVar("AnyManifest", bound=Manifest)
AnyPointer = TypeVar("AnyPointer", bound=Pointer)


def dump_record(record: Record) -> bytes:
    """Write a record as JSON, with the format's number and a checksum."""
    content = record.model_dump(mode="json")
    sealed = {"format_version": FORMAT_VERSION, **content, "checksum": digest(content)}
    return json.dumps(sealed, indent=1).encode()


def parse_fields(data: bytes, store_url: str, key: str) -> dict[str, Any]:
    """Check a record's checksum, and return its fields under today's names, with its `format_version`."""
    try:
        content: dict[str, Any] = json.loads(data)
        format_version = content.pop("format_version")
        if format_version > FORMAT_VERSION:
            raise StoreError(
                f"{store_url}/{key} has format {format_version}, and this release reads up to format "
                f"{FORMAT_VERSION}. A newer movielens-assets wrote it: upgrade to open it."
            )
        if content.pop("checksum") == digest(content):
            if format_version < FORMAT_VERSION:
                content = legacy.upgraded_fields(content, format_version)
            return content | {"format_version": format_version}
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise damaged(store_url, key, "is damaged")


def parse_record(data: bytes, store_url: str, key: str, kind: type[AnyRecord]) -> AnyRecord:
    """Read a record of any released format as an instance of `kind`."""
    fields = parse_fields(data, store_url, key)
    try:
        return kind.model_validate(fields)
    except ValueError:
        raise damaged(store_url, key, "is damaged") from None


def damaged(store_url: str, key: str, problem: str) -> DamagedFileError:
    """Make the error for a damaged or missing file, with the remedy that suits its place in the store."""
    folder, asset, partition, *_ = [*key.removesuffix(".json").split("/"), "", ""]
    opening = f"{store_url}/{key} {problem}."
    is_of_a_snapshot = folder in ("current", "history") and partition != "all"

    if asset == "policies":
        when = f" on the snapshot {partition}" if is_of_a_snapshot else ""
        return DamagedFileError(f"{opening} Train again{when}, with the same options, to restore it.")
    if asset == "promoted_policy":
        return DamagedFileError(f"{opening} Say which policy to serve with `movielens-assets promote NAME`.")
    if is_of_a_snapshot:
        return DamagedFileError(f"{opening} Remove it with `prune`, and make {asset} again.")
    return DamagedFileError(f"{opening} Build again to restore it.")


def damaged_build(store_url: str, key: str, period: str | None, *, is_current: bool) -> DamagedFileError:
    """Make the error for a damaged build record."""
    opening = f"{store_url}/{key} is damaged."
    if not is_current:
        return DamagedFileError(
            f"{opening} Build with the same recipe to restore it, or remove it with `prune --superseded`."
        )
    if period is None:
        return DamagedFileError(f"{opening} Build again to restore it.")
    return DamagedFileError(opening, BuildSnapshot("Restore it by building that snapshot again", period))
