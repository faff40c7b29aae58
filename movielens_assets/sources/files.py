"""One file of a source, on disk, on S3, in a zip or in memory. Nothing is ever extracted."""

import gzip
import io
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import xxhash

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits
from movielens_assets.sources.s3 import S3Object

# zipfile reports damage in all of these ways.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, ValueError, OverflowError)
# How Spark, Dask, Arrow, DuckDB and Hive name the parts of a table.
_PART_NAME = re.compile(r"(part|data)[-_.]\d.*|\d{6}_\d+(\..*)?", re.IGNORECASE)


class CellError(SourceError):
    """A place in a file can't be read. `column` is the role whose value is at fault, if one is."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


class UnsplittableError(SourceError):
    """A piece of a file can't be understood without the rest."""


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Turn a failure to read or unpack `what` into a SourceError."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise SourceError(f"{what} is damaged or cut short, or has another encoding: {error}") from error
    except (gzip.BadGzipFile, *_DAMAGE) as error:
        raise SourceError(f"{what} is damaged or cut short: {error or 'it ends too early'}") from error
    except OSError as error:
        raise SourceError(f"{what} can't be read: {error.strerror or error}") from error


def stamp(path: Path | S3Object) -> tuple[object, ...]:
    """What changes whenever the file does."""
    if isinstance(path, S3Object):
        return path.size, path.etag
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def archive(path: Path | S3Object) -> zipfile.ZipFile:
    return _archive(path, stamp(path), os.getpid())


@lru_cache(maxsize=1)
def _archive(path: Path | S3Object, *_identity: object) -> zipfile.ZipFile:
    # Kept open, because reading the directory again for each of many members would be quadratic.
    return zipfile.ZipFile(path if isinstance(path, Path) else path.open("rb"))


@dataclass(frozen=True)
class SourceFile:
    name: str
    size: int
    # The file itself, or the zip that holds it as `member`. None for a file that is only `content`.
    path: Path | S3Object | None = None
    member: str | None = None
    packed_size: int | None = None
    content: bytes = field(default=b"", repr=False)
    encoding: str | None = None  # of text without a byte-order mark, where the recipe gives it
    span: range | None = None  # the only bytes that are read, of plain text that is read in pieces

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path or self.name)

    def digest(self) -> str:
        """A hash of the stored bytes. On S3 the server's own stands for them, which saves a download."""
        if isinstance(self.path, S3Object):
            return xxhash.xxh3_128_hexdigest(ascii([stamp(self.path), self.member, self.span]).encode())
        digest, packed = xxhash.xxh3_128(), self._as_packed()
        with reading(self), packed._open() as stream:
            for data in packed._reads(stream, limits.MIB):
                digest.update(data)
        return digest.hexdigest()

    def state(self) -> object:
        """What changes whenever the file does. None if it is gone."""
        try:
            return stamp(self.path) if self.path else self.digest()
        except OSError:
            return None

    def stored_bytes(self, start: int, count: int) -> bytes:
        with reading(self), self._open() as stream:
            stream.seek(start)
            return stream.read(count)

    def head(self) -> bytes:
        """The first bytes, unpacked."""
        with self._unpacked() as (_, stream):
            return stream.read(512)

    def stream(self, size: int, limit: int) -> Iterator[tuple[bytes, float]]:
        """Up to `limit` unpacked bytes, `size` at a time, with the share read so far: 1 only at the end."""
        unpacked = 0
        with self._unpacked() as (stored, stream):
            for data in self._reads(stream, size):
                unpacked += len(data)
                share = min(1.0, stored.tell() / max(1, self.size))
                if limits.is_bomb(unpacked, share * (self.packed_size or self.size)):
                    raise SourceError(f"{self} {limits.BOMB}")
                if max(unpacked, self.size) > limit:
                    raise SourceError(f"{self} holds more than the limit of {limit // limits.MIB:,} MiB.")
                if len(data) < size:
                    yield data, 1.0
                    return
                yield data, min(share, 0.999)

    def _as_packed(self) -> "SourceFile":
        """A member as the span of its zip, which is many times quicker to hash than to unpack."""
        if self.member is None or self.path is None:
            return self
        whole = replace(self, member=None)
        with reading(self), self._open():
            info = archive(self.path).getinfo(self.member)
            # A local header has 30 bytes, and ends with the lengths of the two fields that follow it.
            lengths = struct.unpack("<HH", whole.stored_bytes(info.header_offset + 26, 4))
        start = info.header_offset + 30 + sum(lengths)
        return replace(whole, span=range(start, start + info.compress_size))

    def _reads(self, stream: IO[bytes] | gzip.GzipFile, size: int) -> Iterator[bytes]:
        if (span := self.span) is None:
            return iter(partial(stream.read, size), b"")
        stream.seek(span.start)
        return (stream.read(min(size, span.stop - position)) for position in span[::size])

    def _open(self) -> IO[bytes]:
        if self.path is None:
            return io.BytesIO(self.content)
        if self.member is None:
            return self.path.open("rb")
        try:
            return archive(self.path).open(self.member)
        except KeyError:
            raise SourceError(f"{self} is gone: the zip changed while it was read.") from None

    @contextmanager
    def _unpacked(self) -> Iterator[tuple[IO[bytes], IO[bytes] | gzip.GzipFile]]:
        with reading(self), self._open() as stored:
            is_gzip = stored.read(2) == b"\x1f\x8b"
            stored.seek(0)
            yield stored, gzip.GzipFile(fileobj=stored, mode="rb") if is_gzip else stored


@dataclass(frozen=True)
class SourceFiles:
    ratings: tuple[SourceFile, ...]
    users: SourceFile | None = None
    movies: SourceFile | None = None
    passed_over: tuple[str, ...] = ()  # the names of other tables that lie with them

    @property
    def table_numbers(self) -> tuple[int, ...]:
        """A number for each ratings file. Only the parts of one partitioned folder or table share theirs."""
        numbers: dict[str, int] = {}
        return tuple(numbers.setdefault(_table_of(file.name), len(numbers)) for file in self.ratings)


def _table_of(name: str) -> str:
    """Give the folder of the partitioned table that a file is a part of, or else the file's own name."""
    *folders, file_name = name.split("/")
    for depth, folder in enumerate(folders):
        if "=" in folder:
            return "/".join([*folders[:depth], ""])
    return "/".join([*folders, ""]) if _PART_NAME.fullmatch(file_name) else name
