"""Lists the members of a zip, and refuses one that can't be read safely in place."""

import zipfile
from functools import partial
from pathlib import Path

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits, names
from movielens_assets.sources.files import SourceFile, open_zip
from movielens_assets.sources.folders import Entry, tidy_path
from movielens_assets.sources.formats import foreign_format
from movielens_assets.sources.s3 import S3Object

_ENCRYPTED_FLAG = 1


def is_zip(file: SourceFile) -> bool:
    """Say whether a file is a zip, or claims to be one."""
    return file.name.lower().endswith(".zip") or file.head().startswith(b"PK\x03\x04")


def zip_entries(file: SourceFile, path: Path | S3Object) -> list[Entry]:
    """List the files in the zip that lies at `path`."""
    head = file.head()
    if not head:
        raise SourceError(f"{path}: expected a zip archive, but found an empty file.")
    if not head.startswith(b"PK"):
        found = foreign_format(head) or "something else"
        raise SourceError(f"{path}: expected a zip archive, but found {found}.")
    try:
        members = open_zip(path).infolist()
    except zipfile.BadZipFile as error:
        raise SourceError(f"{path} is a broken zip archive, perhaps cut short: {error}") from error
    if len(members) > limits.ZIP_MEMBERS:
        raise SourceError(f"{path} has more than the limit of {limits.ZIP_MEMBERS:,} members.")
    if limits.is_bomb(sum(member.file_size for member in members), file.size):
        raise limits.bomb_error(path)
    if any(member.filename in ("xl/workbook.xml", "content.xml") for member in members):
        raise SourceError(f"{path} is a spreadsheet workbook; save it as CSV.")

    files = [member for member in members if not member.filename.endswith(("/", "\\"))]
    entries = [Entry(tidy_path(member.filename), partial(_member_file, path, member)) for member in files]
    data_paths = [entry.path for entry in entries if names.may_be_part(entry.name)]
    if len(set(data_paths)) < len(data_paths):
        raise SourceError(f"{path} has two members of one name. Unpack it, and pass the folder.")
    return entries


def _member_file(path: Path | S3Object, member: zipfile.ZipInfo, name: str) -> SourceFile:
    file = SourceFile(name, member.file_size, path, member.filename, member.compress_size)
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise SourceError(f"{file} is encrypted. Unpack the zip, and pass the folder.")
    # zipfile unpacks the other methods with no bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise SourceError(f"{file} isn't packed with Deflate. Unpack the zip, and pass the folder.")
    return file
