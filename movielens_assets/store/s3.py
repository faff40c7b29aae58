"""Bytes under keys in an S3 prefix.

boto3 makes one request of each read, write and delete. pyarrow's client would read a size and then a range,
commit an interrupted write, and leave folder markers.
"""

import io
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from unittest.mock import patch

import pyarrow as pa

from movielens_assets.common.errors import StoreError

_ATTEMPTS = 8  # with back-off, about half a minute of throttling
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10
_AWS_ENDPOINT = re.compile(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com")
_clients: dict[tuple[object, ...], Any] = {}  # each Ray task brings a new copy of its store
_making_a_client = threading.Lock()


def _setting(*names: str) -> str | None:
    """Read the first of these AWS_ variables that is set. A blank one, as Compose leaves them, is unset."""
    return next(filter(None, (os.environ.get(f"AWS_{name}", "").strip() for name in names)), None)


class S3Files:
    """This class reads and writes the objects beneath one prefix.

    It takes the driver's keys along to Ray's workers.
    """

    def __init__(self, url: str) -> None:
        if "@" in url or "?" in url:
            # The address is recorded and shown in many places, so it is not repeated here either.
            raise StoreError(
                "An s3:// address takes a bucket and a prefix only. Give keys and server in "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        self.url = url.rstrip("/")
        self._bucket, _, self._prefix = f"{self.url.removeprefix('s3://')}/".partition("/")
        self._options = {
            "aws_access_key_id": _setting("ACCESS_KEY_ID"),
            "aws_secret_access_key": _setting("SECRET_ACCESS_KEY"),
            "aws_session_token": _setting("SESSION_TOKEN"),
            "region_name": _setting("REGION", "DEFAULT_REGION"),
            "endpoint_url": _setting("ENDPOINT_URL_S3", "ENDPOINT_URL"),
        }
        self._profile = (_setting("PROFILE"), _setting("CONFIG_FILE"))  # another one needs another client
        self._attempts = _setting("MAX_ATTEMPTS") or str(_ATTEMPTS)
        # Other servers than AWS often lack checksums, and every stored file has one of its own. But a bucket
        # with Object Lock refuses a write without one.
        self._checksums = {
            name: _setting(name.upper()) or "when_required"
            for name in ("request_checksum_calculation", "response_checksum_validation")
        }

    def read(self, key: str, span: range | None = None, etag: str | None = None) -> bytes | None:
        """Read all of an object, or a span of its bytes. Return None if there is no such object.

        With an `etag`, the read fails if the object has been replaced.
        """
        options = {"Range": span and f"bytes={span.start}-{span.stop - 1}", "IfMatch": etag}
        given = {name: value for name, value in options.items() if value}
        with self._client("read", key) as client:
            from botocore.exceptions import IncompleteReadError, ReadTimeoutError, ResponseStreamingError

            # botocore retries a request until its headers arrive, but not a connection that drops later.
            attempt = 1
            while True:
                try:
                    body = client.get_object(Bucket=self._bucket, Key=self._prefix + key, **given)["Body"]
                except client.exceptions.NoSuchKey:
                    return None
                try:
                    with closing(body):
                        return bytes(body.read())
                except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):
                    if attempt >= int(self._attempts):
                        raise
                time.sleep(min(_FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), _LONGEST_PAUSE_SECONDS))
                attempt += 1

    def write(self, key: str, data: bytes | pa.Buffer) -> None:
        """Write an object, which S3 shows only once it is whole."""
        with self._client("write", key) as client:
            stream = io.BytesIO(data) if isinstance(data, bytes) else pa.BufferReader(data)
            from boto3.s3.transfer import TransferConfig

            client.upload_fileobj(
                stream, self._bucket, self._prefix + key, Config=TransferConfig(use_threads=False)
            )

    def entries(self, start: str) -> dict[str, dict[str, Any]]:
        """Map the key of every object that has this start to what the server lists of it."""
        prefix = self._prefix + start
        with self._client("list", start) as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            found = [entry for page in pages for entry in page.get("Contents", ())]
        return {entry["Key"].removeprefix(self._prefix): entry for entry in found if entry["Key"][-1] != "/"}

    def sizes(self, folder: str) -> dict[str, int]:
        """Map the key of every object beneath a folder to its size."""
        return {key: entry["Size"] for key, entry in self.entries(folder and f"{folder}/").items()}

    def delete(self, key: str) -> None:
        """Delete an object if it exists."""
        with self._client("delete", key) as client:
            client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def arrow_filesystem(self) -> Any:
        """Open the same server as a pyarrow file system, which Ray Data needs."""
        # Left alone, Arrow's client queries the cloud metadata address.
        os.environ["AWS_EC2_METADATA_DISABLED"] = _setting("EC2_METADATA_DISABLED") or "true"
        from pyarrow.fs import S3FileSystem

        # boto3 also finds these in a profile, where Arrow's client doesn't look.
        with self._client("open", "") as client:
            region, endpoint = client.meta.region_name, client.meta.endpoint_url
        return S3FileSystem(
            access_key=self._options["aws_access_key_id"],
            secret_key=self._options["aws_secret_access_key"],
            session_token=self._options["aws_session_token"],
            region="us-east-1" if region == "aws-global" else region,
            # Given any endpoint, Arrow puts the bucket into the path, which AWS itself discourages.
            endpoint_override=None if _AWS_ENDPOINT.fullmatch(endpoint) else endpoint,
        )

    @contextmanager
    def _client(self, action: str, key: str) -> Iterator[Any]:
        try:
            from boto3.exceptions import Boto3Error
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError:
            raise StoreError("S3 needs boto3 on every machine.") from None
        identity = (
            os.getpid(),
            self._attempts,
            *self._options.values(),
            *self._checksums.values(),
            *self._profile,
        )
        try:
            with _making_a_client:
                if identity not in _clients:
                    _clients[identity] = self._new_client()
            yield _clients[identity]
        except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
            raise StoreError(f"Can't {action} {self.url}/{key}: {error}") from None

    def _new_client(self) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(
            retries={"mode": "standard", "total_max_attempts": int(self._attempts)}, **self._checksums
        )
        with patch.dict(os.environ):
            for name in [name for name in os.environ if name[:4] == "AWS_" and not _setting(name[4:])]:
                del os.environ[name]
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # else it asks the metadata address
            return boto3.Session().client("s3", config=config, **self._options)
