"""Gives the bytes of a source's files, on disk, on S3, in a zip or in memory. Nothing is ever extracted."""

import bz2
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
from typing import IO, cast

import pyarrow as pa
import xxhash

from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import Hint
from movielens_assets.sources import limits
from movielens_assets.sources.s3 import S3Object

# zipfile reports damage in all of these ways.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, ValueError, OverflowError)
_HEAD_BYTES = 512


class CellError(SourceError):
    """A line or row of a file can't be read. `column` is the role whose value is at fault, if one is."""

    def __init__(self, problem: str, *hints: Hint, column: str | None = None) -> None:
        super().__init__(problem, *hints)
        self.column = column


class UnsplittableError(SourceError):
    """A piece of a file can't be understood without the rest, so the file must be read whole."""


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Turn a failure to read or unpack `what` into a SourceError."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise SourceError(f"{what} is damaged or cut short, or has another encoding: {error}") from error
    except _DAMAGE as error:
        raise SourceError(f"{what} is damaged or cut short: {str(error) or 'it ends too early'}") from error
    except OSError as error:
        if error.errno is None:  # it comes from a decompressor, and not from the operating system
            raise SourceError(f"{what} is damaged or cut short: {error}") from error
        raise SourceError(f"{what} can't be read: {error.strerror}") from error


def open_zip(path: Path | S3Object) -> zipfile.ZipFile:
    """Open a zip, or reuse the one that is open. Reading its directory for each member would be quadratic."""
    return _cached_zip(path, _change_marker(path), os.getpid())


@lru_cache(maxsize=1)
def _cached_zip(path: Path | S3Object, *_cache_key: object) -> zipfile.ZipFile:
    return zipfile.ZipFile(path if isinstance(path, Path) else path.open("rb"))


def _change_marker(path: Path | S3Object) -> tuple[object, ...]:
    """Return values that change whenever the file does."""
    if isinstance(path, S3Object):
        return path.size, path.etag
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@dataclass(frozen=True)
class SourceFile:
    """Says where one file of a source lies. It is small enough to send to a Ray task.

    Attributes:
        name: The short name for people, which is its path within the source.
        size: Its length in bytes. That of a zip's member is counted after inflating.
        path: The file itself, or the zip that holds it. None if it is only `content` or `parts`.
        member: Its path in that zip.
        packed_size: Its length in that zip.
        content: The bytes of a file that exists only in memory.
        encoding: The encoding of text without a byte-order mark, if the recipe gives one.
        span: The only bytes to read, of plain text that is read in pieces.
        folder_values: The key and value of each `key=value` folder that it lies in.
        table: The folder of the partitioned table that it is a part of, if it is one.
        parts: The files of a users or movies table that is a folder.
    """

    name: str
    size: int
    path: Path | S3Object | None = None
    member: str | None = None
    packed_size: int | None = None
    content: bytes = field(default=b"", repr=False)
    encoding: str | None = None
    span: range | None = None
    folder_values: tuple[tuple[str, str | None], ...] = ()
    table: str | None = None
    parts: tuple["SourceFile", ...] = ()

    def __str__(self) -> str:
        if self.member:
            return f"{self.member} in {self.path}"
        return str(self.path or self.name)

    def digest(self) -> str:
        """Hash the stored bytes. On S3 the server's own hash stands for them, which saves a download."""
        if isinstance(self.path, S3Object):
            identity = [_change_marker(self.path), self.member, self.span]
            return xxhash.xxh3_128_hexdigest(ascii(identity).encode())
        digest = xxhash.xxh3_128()
        packed = self._as_packed()
        with reading(self), packed._open() as stream:
            for data in packed._reads(stream, limits.MIB):
                digest.update(data)
        return digest.hexdigest()

    def state(self) -> object:
        """Return a value that changes whenever the file does, or None once it is gone."""
        if self.parts:
            return tuple((part.name, part.state()) for part in self.parts)
        try:
            return _change_marker(self.path) if self.path else self.digest()
        except OSError:
            return None

    def stored_bytes(self, start: int, count: int) -> bytes:
        """Read some bytes as they are stored, without decompressing them."""
        with reading(self), self._open() as stream:
            stream.seek(start)
            return stream.read(count)

    def head(self) -> bytes:
        """Read the first bytes of the whole file, decompressed."""
        with reading(self), self._open() as stored:
            return _decompressed(stored).read(_HEAD_BYTES)

    def stream(self, size: int, limit: int) -> Iterator[tuple[bytes, float]]:
        """Yield the decompressed bytes, `size` at a time, and refuse more than `limit` of them.

        Each read comes with the share of the file that has been read, which is 1 only at the end.
        """
        total = 0
        with reading(self), self._open() as stored:
            for data in self._reads(_decompressed(stored), size):
                total += len(data)
                share = min(1.0, stored.tell() / max(1, self.size))
                if limits.is_bomb(total, share * (self.packed_size or self.size)):
                    raise limits.bomb_error(self)
                if max(total, self.size) > limit:
                    raise SourceError(f"{self} holds more than the limit of {limit // limits.MIB:,} MiB.")
                if len(data) < size:
                    yield data, 1.0
                    return
                yield data, min(share, 0.999)

    def _as_packed(self) -> "SourceFile":
        """Return a member as its span of the zip, which is many times quicker to hash than to inflate."""
        if self.member is None or self.path is None:
            return self
        whole_zip = replace(self, member=None)
        with reading(self), self._open():
            info = open_zip(self.path).getinfo(self.member)
            # A local header has 30 bytes, and ends with the lengths of the two fields that follow it.
            lengths = struct.unpack("<HH", whole_zip.stored_bytes(info.header_offset + 26, 4))
        start = info.header_offset + 30 + sum(lengths)
        return replace(whole_zip, span=range(start, start + info.compress_size))

    def _reads(self, stream: IO[bytes], size: int) -> Iterator[bytes]:
        span = self.span
        if span is None:
            return iter(partial(stream.read, size), b"")
        stream.seek(span.start)
        return (stream.read(min(size, span.stop - position)) for position in span[::size])

    def _open(self) -> IO[bytes]:
        if self.path is None:
            return io.BytesIO(self.content)
        if self.member is None:
            return self.path.open("rb")
        try:
            return open_zip(self.path).open(self.member)
        except KeyError:
            raise SourceError(f"{self} is gone: the zip changed while it was read.") from None


def _decompressed(stored: IO[bytes]) -> IO[bytes]:
    """Wrap a stream in the decompressor that its first bytes call for, if any."""
    start = stored.read(10)
    stored.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=stored, mode="rb"))
    if re.match(rb"BZh\d(1AY&SY|\x17rE8P\x90)", start):  # a first block, or the end of an empty stream
        return cast(IO[bytes], bz2.BZ2File(stored))
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return cast(IO[bytes], pa.CompressedInputStream(stored, "zstd"))
    return stored


@dataclass(frozen=True)
class SourceFiles:
    """Holds the files that were found in a source.

    Attributes:
        ratings: The files of the log, in natural order of name.
        users: The users table, if there is one.
        movies: The movies table, if there is one.
        passed_over: The names of the other data files that lie with them.
    """

    ratings: tuple[SourceFile, ...]
    users: SourceFile | None = None
    movies: SourceFile | None = None
    passed_over: tuple[str, ...] = ()

    @property
    def table_numbers(self) -> tuple[int, ...]:
        """A number for each ratings file. Only the parts of one partitioned folder or table share theirs."""
        numbers: dict[str, int] = {}
        tables = (file.name if file.table is None else file.table for file in self.ratings)
        return tuple(numbers.setdefault(table, len(numbers)) for table in tables)
