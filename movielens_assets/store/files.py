"""Bytes under keys, in a folder or an S3 prefix. A write lands whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import pyarrow as pa

from movielens_assets.errors import StoreError


class Files(Protocol):
    url: str

    def read(self, key: str) -> bytes | pa.Buffer | None:
        """None if there is no such file."""

    def write(self, key: str, data: bytes | pa.Buffer) -> None: ...

    def sizes(self, folder: str) -> dict[str, int]:
        """Every file beneath a folder, by key."""

    def delete(self, key: str) -> None: ...


def open_files(location: str | os.PathLike[str]) -> "LocalFiles | S3Files":
    text = os.fspath(location)
    if text.startswith("s3://"):
        return S3Files(text)
    if "://" in text:
        raise StoreError(f"A store is a folder or an s3:// prefix, not {text.partition('://')[0]}://.")
    return LocalFiles(Path(text).expanduser().resolve())


class LocalFiles:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = str(root)

    def read(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, data: bytes | pa.Buffer) -> None:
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
        found = {}
        for parent, _, names in os.walk(self.root / folder):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):  # a running build renamed it
                    found[path.relative_to(self.root).as_posix()] = path.stat().st_size
        return found

    def delete(self, key: str) -> None:
        path = self.root / key
        path.unlink(missing_ok=True)
        with suppress(OSError):  # only an empty folder goes
            for folder in PurePosixPath(key).parents[:-1]:
                (self.root / folder).rmdir()


class S3Files:
    def __init__(self, url: str) -> None:
        if "@" in url or "?" in url:
            # The address is recorded and shown in many places, so it is not repeated here either.
            raise StoreError(
                "An s3:// store takes a bucket and a prefix only. Give keys and server in AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        self.url = url.rstrip("/")
        self.prefix = self.url.removeprefix("s3://")
        environment = os.environ.get
        self._options = {
            "access_key": environment("AWS_ACCESS_KEY_ID"),
            "secret_key": environment("AWS_SECRET_ACCESS_KEY"),
            "session_token": environment("AWS_SESSION_TOKEN"),
            "region": environment("AWS_REGION") or environment("AWS_DEFAULT_REGION"),
            "endpoint_override": environment("AWS_ENDPOINT_URL_S3") or environment("AWS_ENDPOINT_URL"),
        }
        self._filesystem: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_filesystem": None}

    @property
    def filesystem(self) -> Any:
        if self._filesystem is None:
            # Left alone, the AWS client queries the cloud metadata address.
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
            from pyarrow.fs import S3FileSystem

            self._filesystem = S3FileSystem(**self._options, allow_delayed_open=True)
        return self._filesystem

    def read(self, key: str) -> pa.Buffer | None:
        with self._errors("read", key):
            try:
                with self.filesystem.open_input_file(f"{self.prefix}/{key}") as file:
                    return file.read_buffer()
            except FileNotFoundError:
                return None

    def write(self, key: str, data: bytes | pa.Buffer) -> None:
        with (
            self._errors("write", key),
            self.filesystem.open_output_stream(f"{self.prefix}/{key}", compression=None) as file,
        ):
            file.write(data)

    def entries(self, folder: str) -> dict[str, Any]:
        filesystem = self.filesystem
        from pyarrow.fs import FileSelector

        with self._errors("list", folder):
            selector = FileSelector(f"{self.prefix}/{folder}", recursive=True, allow_not_found=True)
            found = filesystem.get_file_info(selector)
        return {entry.path.removeprefix(f"{self.prefix}/"): entry for entry in found if entry.is_file}

    def sizes(self, folder: str) -> dict[str, int]:
        return {key: entry.size for key, entry in self.entries(folder).items()}

    def delete(self, key: str) -> None:
        with self._errors("delete", key), suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.prefix}/{key}")

    @contextmanager
    def _errors(self, action: str, key: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            raise StoreError(f"Can't {action} {self.url}/{key}: {error}") from None
