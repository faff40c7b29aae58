"""Puts an export in a user's folder, whole or not at all, and never over their files."""

import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from movielens_assets.common.progress import report
from movielens_assets.exports.records import ExportError, ExportManifest
from movielens_assets.store import Store, StoredFile

# Smaller files, such as the notes and Minari's metadata, get edited in place, so they are always copied.
_SMALLEST_LINKED = 1 << 20
# This program waits until its parent closes the pipe or dies, and then removes a folder.
_SWEEPER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def free_folder(location: str | os.PathLike[str]) -> Path:
    """Return the folder that `location` names, and refuse it if an export can't go there."""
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
    """Make a hidden folder that a second process removes afterwards, even if this one is killed."""
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.unfinished")
    sweeper = [sys.executable, "-I", "-S", "-c", _SWEEPER, str(draft)]
    with subprocess.Popen(sweeper, stdin=subprocess.PIPE, start_new_session=True):
        try:
            draft.mkdir(parents=True)
            yield draft
        except OSError as error:
            raise ExportError(f"Can't write the export to {folder}: {error.strerror or error}.") from error


def copy_export(store: Store, manifest: ExportManifest, folder: Path) -> None:
    """Copy a stored export to a new or empty folder."""
    if store.folder:  # On S3, each file is checked as it is read.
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
    """Rename a finished draft to the folder, keeping the permissions of an empty one that was there."""
    if folder.exists():
        shutil.copymode(folder, draft)
    draft.rename(folder)  # This fails if files have appeared there meanwhile.


def _link_or_copy(source: Path, target: Path, file: StoredFile) -> None:
    """Link only the first export to the store's file, so that a change to one export can't reach another."""
    if file.size >= _SMALLEST_LINKED and source.stat().st_nlink == 1:
        with suppress(OSError):  # The target may be on another file system, or on one without links.
            target.hardlink_to(source)
    if not target.exists():
        shutil.copyfile(source, target)
