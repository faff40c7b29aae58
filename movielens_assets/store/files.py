"""Reads and writes files by key, in a folder or an S3 prefix. A write lands whole or not at all."""

import os
import uuid
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pyarrow as pa

from movielens_assets.common.errors import StoreError
from movielens_assets.store.s3 import S3Files


def open_files(location: str | os.PathLike[str]) -> "LocalFiles | S3Files":
    """Open the files at a folder or an s3:// prefix."""
    text = os.fspath(location)
    if text.startswith("s3://"):
        return S3Files(text)
    if "://" in text:
        raise StoreError(f"A store is a folder or an s3:// prefix, not {text.partition('://')[0]}://.")
    return LocalFiles(Path(text).expanduser().resolve())


class LocalFiles:
    """This class reads and writes the files beneath one folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = str(root)

    def read(self, key: str, span: range | None = None) -> bytes | None:
        """Read all of a file, or a span of its bytes. Return None if there is no such file."""
        try:
            with (self.root / key).open("rb") as file:
                return os.pread(file.fileno(), len(span), span.start) if span else file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, data: bytes | pa.Buffer) -> None:
        """Write a file aside and rename it, so that readers see all of it or none."""
        path = self.root / key
        # The leading dot hides an unfinished file from Parquet readers that are given the folder.
        unfinished = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with unfinished.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        except OSError as error:
            raise StoreError(f"Can't write {path}: {error.strerror}.") from error
        finally:
            with suppress(OSError):
                unfinished.unlink()

    def sizes(self, folder: str) -> dict[str, int]:
        """Map the key of every file beneath a folder to its size."""
        found = {}
        for parent, _, names in os.walk(self.root / folder):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):  # a running build renamed it
                    found[path.relative_to(self.root).as_posix()] = path.stat().st_size
        return found

    def delete(self, key: str) -> None:
        """Delete a file if it exists, and any folders that this leaves empty."""
        path = self.root / key
        path.unlink(missing_ok=True)
        with suppress(OSError):  # only an empty folder goes
            for folder in PurePosixPath(key).parents[:-1]:
                (self.root / folder).rmdir()
