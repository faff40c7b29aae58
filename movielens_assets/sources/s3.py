"""Presents a source's objects on S3 as files that can be read from any position."""

import io
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any

from movielens_assets.common.errors import SourceError, StoreError

if TYPE_CHECKING:
    from movielens_assets.store.s3 import S3Files

_LEAST_REQUEST_BYTES = 1 << 20


@dataclass(frozen=True)
class S3Object:
    """Names one state of an object. Reading fails once the object is replaced."""

    bucket: "S3Files" = field(compare=False, repr=False)
    url: str
    size: int
    etag: str

    def __str__(self) -> str:
        return self.url

    def open(self, mode: str) -> IO[bytes]:
        """Open the object for reading bytes, as `Path.open` would."""
        return io.BufferedReader(_RangeReader(self), _LEAST_REQUEST_BYTES)


def list_objects(url: str) -> dict[str, S3Object]:
    """List the objects in the folder that a URL names, by their paths from there.

    If there are none, but the URL names an object, that is returned under the empty path.
    """
    from movielens_assets.store.s3 import S3Files  # the store is slow to import

    bucket_name, _, key = url.removeprefix("s3://").partition("/")
    # A policy that is scoped to a folder allows listing `ratings/`, and denies `ratings`.
    folder = f"{key}/" if key else ""
    try:
        bucket = S3Files(f"s3://{bucket_name}")
        by_path = {each.removeprefix(folder): entry for each, entry in bucket.entries(folder).items()}
    except StoreError as error:
        raise SourceError(error.problem, *error.hints) from None
    if not by_path and key:
        try:
            entry = bucket.entries(key).get(key)
        except StoreError as error:
            raise SourceError(f"{url}/ holds nothing. {error.problem}", *error.hints) from None
        if entry is not None:
            by_path = {"": entry}
    return {
        path: S3Object(bucket, f"{bucket.url}/{entry['Key']}", entry["Size"], entry["ETag"])
        for path, entry in by_path.items()
    }


class _RangeReader(io.RawIOBase):
    """Makes one request for each read."""

    def __init__(self, target: S3Object) -> None:
        self._target = target
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._target.size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        span = range(self._position, min(self._position + len(buffer), self._target.size))
        if not span:
            return 0
        fetch = _fetch_top if span.stop <= _LEAST_REQUEST_BYTES else _fetch
        data = fetch(self._target, span)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _fetch(target: S3Object, span: range) -> bytes:
    key = target.url.split("/", 3)[3]
    try:
        data = target.bucket.read(key, span, target.etag)
    except StoreError as error:
        raise SourceError(error.problem, *error.hints) from None
    if not data:
        raise SourceError(f"{target} is gone.")
    return data


# A file's top is looked at many times, to tell its format and layout.
_fetch_top = lru_cache(maxsize=16)(_fetch)
