"""Writes a user's file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from movielens_assets.common.errors import MovieLensError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a hidden draft that takes the place of `path` once it is complete.

    If writing fails or is interrupted, an earlier file at `path` stays as it was. Otherwise the new file
    keeps the earlier one's permissions, and a symbolic link to it stays a link.
    """
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():
            # A device or a pipe, such as /dev/stdout, has no content to protect and must not be replaced.
            with target.open("wb") as stream:
                yield stream
        else:
            with _draft_of(target.resolve()) as stream:
                yield stream
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` has, which is no failure to report.
    except OSError as error:
        raise MovieLensError(f"Can't write {path}: {error.strerror or error}.") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            # Some file systems report a full disk only when the data is flushed to it.
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()
