"""The JSON records of a store: manifests and pointers."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from movielens_assets.errors import DamagedFileError, StoreError
from movielens_assets.store.versions import digest

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StoredFile:
    name: str
    size: int
    checksum: str
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    """What one immutable version holds."""

    asset: str
    version: str
    files: tuple[StoredFile, ...]
    details: dict[str, Any] = field(default_factory=dict)
    # Other assets' versions that this one can't be opened without. `prune` keeps them.
    uses: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Pointer:
    """A version's publication for one partition, with the facts that don't change its content."""

    asset: str
    partition: str | None
    version: str
    details: dict[str, Any] = field(default_factory=dict)
    uses: dict[str, str] = field(default_factory=dict)
    published: str = field(default_factory=lambda: datetime.now(UTC).isoformat(), compare=False)


def dump_record(content: dict[str, Any]) -> bytes:
    record = {"format_version": FORMAT_VERSION, **content, "checksum": digest(content)}
    return json.dumps(record, indent=1).encode()


def parse_record(data: bytes, url: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(data)
        format_version = record.pop("format_version")
        if format_version > FORMAT_VERSION:
            raise StoreError(
                f"{url} has format {format_version}, and this release reads up to format {FORMAT_VERSION}. "
                "A newer movielens-assets wrote it: upgrade to open it."
            )
        if record.pop("checksum") == digest(record):
            return record
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise damaged(url, "is damaged")


def damaged(url: str, problem: str) -> DamagedFileError:
    return DamagedFileError(f"{url} {problem}. Build again to restore it.")
