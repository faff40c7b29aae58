"""Putting an export in a user's folder: whole or not at all, and never over their files."""

import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from movielens_assets.common.progress import report
from movielens_assets.exports.options import ExportError, ExportManifest
from movielens_assets.store import Store, StoredFile

_SMALLEST_LINKED = 1 << 20  # the notes and Minari's metadata, which get edited in place, are copies
_SWEEPER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def free_folder(location: str | os.PathLike[str]) -> Path:
    """The folder that `location` names, if an export can go there."""
    if "://" in os.fspath(location):
        raise ExportError("An export goes to a local folder. Copy it to object storage from there.")
    folder = Path(location).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ExportError(f"{folder} exists, and an export never replaces files. Give a new or empty folder.")
    # The rename would leave the user's shell in a deleted folder, and can't replace a mount point.
    if folder == Path.cwd() or folder.is_mount():
        raise ExportError(
            "An export takes the place of its folder, so give a subfolder of the current folder or mount."
        )
    return folder


@contextmanager
def draft_beside(folder: Path) -> Iterator[Path]:
    """A hidden folder that a second process removes afterwards, even if this one is killed."""
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.unfinished")
    sweeper = [sys.executable, "-I", "-S", "-c", _SWEEPER, str(draft)]
    with subprocess.Popen(sweeper, stdin=subprocess.PIPE, start_new_session=True):
        try:
            draft.mkdir(parents=True)
            yield draft
        except OSError as error:
            raise ExportError(f"Can't write the export to {folder}: {error.strerror or error}.") from error


def copy_export(store: Store, manifest: ExportManifest, folder: Path) -> None:
    if store.folder:  # on S3, each file is checked as it is read
        store.verify(manifest)
    with draft_beside(folder) as draft:
        for done, file in enumerate(manifest.files, 1):
            path = draft / manifest.place_of(file)
            path.parent.mkdir(parents=True, exist_ok=True)
            if store.folder:
                _link_or_copy(store.folder / file.key, path, file)
            else:
                path.write_bytes(store.read_file(file))
            report("Copying the export", done, len(manifest.files))
        put_in_place(draft, folder)


def put_in_place(draft: Path, folder: Path) -> None:
    if folder.exists():
        shutil.copymode(folder, draft)
    draft.rename(folder)  # fails if files have appeared there meanwhile


def _link_or_copy(source: Path, target: Path, file: StoredFile) -> None:
    """Only the first folder shares the store's file, so that a change to one export can't reach another."""
    if file.size >= _SMALLEST_LINKED and source.stat().st_nlink == 1:
        with suppress(OSError):  # another file system, or one without links
            target.hardlink_to(source)
    if not target.exists():
        shutil.copyfile(source, target)
