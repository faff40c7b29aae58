"""Copying an export from the store to a user's folder: whole or not at all, and never over their files."""

import shutil
import uuid
from pathlib import Path

import pyarrow as pa

from movielens_assets.exports.options import ExportError
from movielens_assets.progress import report
from movielens_assets.store import Manifest, Store


def free_folder(location: str) -> Path:
    """The folder that `location` names, if an export can go there."""
    if "://" in location:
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


def copy_export(store: Store, manifest: Manifest, folder: Path) -> None:
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.unfinished")
    try:
        for done, file in enumerate(manifest.files, 1):
            data = store.read_file(file)
            path = draft / file.name.removesuffix(".zst")
            path.parent.mkdir(parents=True, exist_ok=True)
            compression = "zstd" if file.name.endswith(".zst") else None
            with pa.input_stream(data, compression=compression) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
            report("Copying the export", done, len(manifest.files))
        if folder.exists():
            shutil.copymode(folder, draft)
        draft.rename(folder)  # fails if files have appeared there meanwhile
    except OSError as error:
        raise ExportError(f"Can't write the export to {folder}: {error.strerror}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
