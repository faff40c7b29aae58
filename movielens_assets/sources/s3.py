"""A source's objects on S3, as files that can be read from any position."""

import io
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any

from movielens_assets.common.errors import SourceError, StoreError

if TYPE_CHECKING:
    from movielens_assets.store.s3 import S3Files

_LEAST_REQUEST = 1 << 20


@dataclass(frozen=True)
class S3Object:
    """One state of an object. Reading fails once it is replaced."""

    bucket: "S3Files" = field(compare=False, repr=False)
    url: str
    size: int
    etag: str

    def __str__(self) -> str:
        return self.url

    def open(self, mode: str) -> IO[bytes]:
        return io.BufferedReader(_Requests(self), _LEAST_REQUEST)


def list_objects(url: str) -> dict[str, S3Object]:
    """Those beneath a prefix, by their paths from there. The object that `url` names has the empty path."""
    from movielens_assets.store.s3 import S3Files  # the store is slow to import

    name, _, prefix = url.removeprefix("s3://").partition("/")
    try:
        bucket = S3Files(f"s3://{name}")
        entries = bucket.entries(prefix)
    except StoreError as error:
        raise SourceError(str(error)) from None
    urls = {f"{bucket.url}/{key}": entry for key, entry in entries.items()}
    return {
        each[len(url) + 1 :]: S3Object(bucket, each, entry["Size"], entry["ETag"])
        for each, entry in urls.items()
        if f"{each}/".startswith(f"{url}/")
    }


class _Requests(io.RawIOBase):
    """A request for each read."""

    def __init__(self, target: S3Object) -> None:
        self._target, self._position = target, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._target.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not (span := range(self._position, min(self._position + len(buffer), self._target.size))):
            return 0
        data = (_top if span.stop <= _LEAST_REQUEST else _fetched)(self._target, span)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _fetched(target: S3Object, span: range) -> bytes:
    try:
        data = target.bucket.read(target.url.split("/", 3)[3], span, target.etag)
    except StoreError as error:
        raise SourceError(str(error)) from None
    if not data:
        raise SourceError(f"{target} is gone.")
    return data


_top = lru_cache(maxsize=16)(_fetched)  # a file's top is looked at many times, to tell its format and layout
