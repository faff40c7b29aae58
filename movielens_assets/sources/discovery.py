"""Finds the ratings, users and movies files in a folder, a zip or an S3 prefix."""

import os
import re
import stat
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import natural_order, some
from movielens_assets.sources import limits
from movielens_assets.sources.files import SourceFile, SourceFiles, archive, reading
from movielens_assets.sources.formats import foreign_format
from movielens_assets.sources.locations import what_a_source_is
from movielens_assets.sources.s3 import S3Object, list_objects

_READ = r"(\.(csv|tsv|tab|dat|txt|parquet|pq))+(\.gz)?|\.gz"
# These count as a source's files so that they are refused, and not left out unnoticed.
_UNREAD = r"(\.\w+)?\.(zip|bz2|xz|zst|7z|xlsx?|ods|jsonl?|ndjson|feather|arrow)(\.gz)?"
_ENDING = rf"({_READ}|{_UNREAD})"
_COPY = r"[\W\d_]*(copy[\W\d]*)?"
_RATINGS = re.compile(rf"rating.*{_ENDING}|u\.data{_ENDING}?|ratings?|.*\.inter(\.gz)?", re.IGNORECASE)
# Read only where no file has one of the names above.
_OTHER_LOG = re.compile(rf".*(rating|event|interaction|click).*({_READ})", re.IGNORECASE)
_TABLE = re.compile(rf".*{_ENDING}", re.IGNORECASE)
_RATINGS_FOLDER = re.compile(r"ratings?(\.csv)?|rating.*\.parquet", re.IGNORECASE)
_TABLE_FOLDER = re.compile(rf"{_RATINGS_FOLDER.pattern}|(users|movies)\.(parquet|csv)", re.IGNORECASE)
_USERS = re.compile(rf"(user|customer)s?{_COPY}{_ENDING}|u\.user{_ENDING}|.*\.user", re.IGNORECASE)
_MOVIES = re.compile(
    rf"((movie|item|product)s?|item_context){_COPY}{_ENDING}|u\.item{_ENDING}|.*\.item", re.IGNORECASE
)
# Hidden files, writers' markers, files still being written, backups and notes.
_IGNORED = re.compile(
    r"[._~].*|.*(~|\.(tmp|temp|part|partial|crdownload|bak|swp|crc|md5?|sha256|dvc))"
    r"|readme.*|licen[cs]e.*|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
_DEEPEST_PARTITION = 8

_Entry = TypeVar("_Entry")


def find_files(path: Path) -> SourceFiles:
    with reading(path):
        if not path.exists():
            raise SourceError(f"{path} doesn't exist. {what_a_source_is()}")
        if path.is_dir():
            return _find_in_folder(path)
        return _find_in_file(_disk_file(path, path.name), path)


def find_objects(url: str) -> SourceFiles:
    def source_file(found: S3Object, name: str) -> SourceFile:
        return SourceFile(name, found.size, found)

    objects, name = list_objects(url), PurePosixPath(url).name
    if not objects:
        raise SourceError(f"{url} doesn't exist. {what_a_source_is()}")
    if list(objects) == [""]:
        with reading(url):
            return _find_in_file(source_file(objects[""], name), objects[""])
    paths = ((found, _path_parts(path)) for path, found in objects.items())
    listed = [(found, parts) for found, parts in paths if parts and not any(map(_IGNORED.fullmatch, parts))]
    if _holds_parts(name) and not any(_is_ratings("/".join(parts)) for _, parts in listed):
        listed = [(found, ("ratings", *parts)) for found, parts in listed]
    return _find_in_listing(url, listed, source_file)


def _find_in_file(file: SourceFile, path: Path | S3Object) -> SourceFiles:
    if file.name.lower().endswith(".zip") or file.head().startswith(b"PK\x03\x04"):
        return _find_in_zip(file, path)
    return SourceFiles((file,))


def _holds_parts(folder: str) -> bool:
    return bool(_RATINGS_FOLDER.fullmatch(folder)) or folder.endswith(".parquet")


def _find_in_folder(path: Path) -> SourceFiles:
    files = _folder_files(path)
    if any(_is_ratings(file.name) for file in files):
        return _assign(path, files)
    if _holds_parts(path.name):
        parts = list(_files_below(path, "ratings/"))
        if parts and (found := _assign(path, parts)).ratings:
            return found
    # Unpacking a zip often leaves the files one folder down.
    inner = {
        entry.name: below
        for entry in _entries(path)
        if entry.is_dir() and os.access(entry, os.R_OK) and (below := _folder_files(Path(entry)))
    }
    return _assign_only_folder(path, {"": files} | inner, [entry.name for entry in _entries(path)])


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not _IGNORED.fullmatch(entry.name)]


def _folder_files(folder: Path) -> list[SourceFile]:
    files: list[SourceFile] = []
    for entry in _entries(folder):
        if entry.is_dir():
            if _TABLE_FOLDER.fullmatch(entry.name):
                files += _files_below(Path(entry), f"{entry.name}/")
        elif _has_role(entry.name) or (_TABLE.fullmatch(entry.name) and entry.is_file()):
            files.append(_disk_file(Path(entry), entry.name))
    return files


def _files_below(folder: Path, prefix: str) -> Iterator[SourceFile]:
    if prefix.count("/") > _DEEPEST_PARTITION:
        raise SourceError(f"{folder} is more than {_DEEPEST_PARTITION} folders deep. Is it a link in a loop?")
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _files_below(Path(entry), f"{prefix}{entry.name}/")
        else:
            yield _disk_file(Path(entry), prefix + entry.name)


def _disk_file(path: Path, name: str) -> SourceFile:
    with reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise SourceError(f"{path} is a pipe or a device. Save its content to a file, and pass that.")
    return SourceFile(name, status.st_size, path)


def _find_in_zip(file: SourceFile, path: Path | S3Object) -> SourceFiles:
    head = file.head()
    if not head.startswith(b"PK"):
        found = foreign_format(head) or ("something else" if head else "an empty file")
        raise SourceError(f"{path}: expected a zip archive, but found {found}.")
    try:
        members = archive(path).infolist()
    except zipfile.BadZipFile as error:
        raise SourceError(f"{path} is a broken zip archive, perhaps cut short: {error}") from error
    if len(members) > limits.ZIP_MEMBERS:
        raise SourceError(f"{path} has more than the limit of {limits.ZIP_MEMBERS:,} members.")
    if limits.is_bomb(sum(member.file_size for member in members), file.size):
        raise SourceError(f"{path} {limits.BOMB}")
    if any(member.filename in ("xl/workbook.xml", "content.xml") for member in members):
        raise SourceError(f"{path} is a spreadsheet workbook; save it as CSV.")

    listed = [(member, parts) for member in members if (parts := _path_parts(member.filename))]
    if len(listed) == 1 and not _has_role(listed[0][1][-1]):
        return SourceFiles((_zip_file(path, listed[0][0], listed[0][1][-1]),))
    return _find_in_listing(path, listed, partial(_zip_file, path))


def _find_in_listing(
    where: object,
    listed: list[tuple[_Entry, tuple[str, ...]]],
    source_file: Callable[[_Entry, str], SourceFile],
) -> SourceFiles:
    folders: dict[str, list[SourceFile]] = defaultdict(list)
    for entry, parts in listed:
        # An entry's name starts at the folder that holds its table's parts, if there is one.
        depth = next((i for i, part in enumerate(parts[:-1]) if _TABLE_FOLDER.fullmatch(part)), -1)
        if depth >= 0 or _has_role(parts[-1]) or _TABLE.fullmatch(parts[-1]):
            folders["/".join(parts[:depth])].append(source_file(entry, "/".join(parts[depth:])))
    return _assign_only_folder(where, folders, ["/".join(parts) for _, parts in listed])


def _path_parts(path: str) -> tuple[str, ...]:
    """Of a member or an object. Nothing if it is a folder or is ignored."""
    name = path.replace("\\", "/")
    parts = PurePosixPath(name).parts
    is_ignored = any(map(_IGNORED.fullmatch, parts[-1:])) or {"__MACOSX", "_temporary"} & set(parts)
    is_hidden = any(part.startswith(".") for part in parts)
    return () if name.endswith("/") or is_ignored or is_hidden else parts


def _zip_file(path: Path | S3Object, member: zipfile.ZipInfo, name: str) -> SourceFile:
    file = SourceFile(name, member.file_size, path, member.filename, member.compress_size)
    if member.flag_bits & 1:
        raise SourceError(f"{file} is encrypted. Unpack the zip, and pass the folder.")
    # zipfile unpacks the other methods with no bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise SourceError(f"{file} isn't packed with Deflate. Unpack the zip, and pass the folder.")
    return file


def _has_role(name: str) -> bool:
    return any(role.fullmatch(name) for role in (_RATINGS, _USERS, _MOVIES))


def _is_ratings(name: str) -> bool:
    first, slash, _ = name.partition("/")
    return bool((_RATINGS_FOLDER if slash else _RATINGS).fullmatch(first))


def _ratings_among(files: list[SourceFile]) -> list[SourceFile]:
    usual = [file for file in files if _is_ratings(file.name)]
    return usual or [file for file in files if _OTHER_LOG.fullmatch(file.name)]


def _assign_only_folder(path: object, folders: dict[str, list[SourceFile]], names: list[str]) -> SourceFiles:
    rated = [name for name, files in folders.items() if any(_is_ratings(file.name) for file in files)]
    rated = rated or [name for name, files in folders.items() if _ratings_among(files)]
    least = min((len(PurePosixPath(name).parts) for name in rated), default=0)
    outermost = [name for name in rated if len(PurePosixPath(name).parts) == least]
    if len(outermost) > 1:
        raise SourceError(
            f"{path} holds several sources: {some(sorted(outermost))}. Pass one of these folders."
        )
    if not outermost:
        raise SourceError(
            f"{path} holds no ratings file. Expected ratings.csv, ratings.dat, u.data, another ratings* file "
            f"or a ratings/ folder, but found {some(sorted(names)) or 'nothing'}. "
            "To read a zip or a file of another name, pass its own path."
        )
    return _assign(path, folders[outermost[0]])


def _assign(path: object, files: list[SourceFile]) -> SourceFiles:
    if len({file.name for file in files}) < len(files):
        raise SourceError(f"{path} has two members of one name. Unpack it, and pass the folder.")
    # A workbook or an archive beside the file that was saved or unpacked from it is no further input.
    readable = {_stem(file) for file in files if not _is_unread(file)}
    names = sorted((file.name for file in files), key=natural_order)
    files = [file for file in files if not (_is_unread(file) and _stem(file) in readable)]
    users, movies = (_only(path, files, role) for role in (_USERS, _MOVIES))
    ratings = _in_order([file for file in _ratings_among(files) if file not in (users, movies)])
    if {"ratings", "ratings_small"} <= set(map(_stem, ratings)):
        raise SourceError(
            f"{path} holds both ratings and ratings_small, which on Kaggle number their users differently. "
            "Pass one of the two files."
        )
    read = {file.name for file in (*ratings, users, movies) if file}
    return SourceFiles(ratings, users, movies, tuple(name for name in names if name not in read))


def _only(path: object, files: list[SourceFile], role: re.Pattern[str]) -> SourceFile | None:
    # The file may be the one part of a Parquet folder, or lie with the ratings in a folder called ratings.
    matches = [file for file in files if any(map(role.fullmatch, file.name.split("/")[:2]))]
    if len(matches) > 1:
        names = some(sorted(file.name for file in matches))
        raise SourceError(f"{path} holds several files for one table: {names}. Keep one of them.")
    return matches[0] if matches else None


def _stem(file: SourceFile) -> str:
    return re.sub(rf"{_ENDING}$", "", file.name.lower())


def _is_unread(file: SourceFile) -> bool:
    return bool(re.search(rf"{_UNREAD}$", file.name.lower()))


def _in_order(files: list[SourceFile]) -> tuple[SourceFile, ...]:
    """Natural order: ratings.csv, ratings-2.csv, ratings-10.csv."""
    return tuple(sorted(files, key=lambda file: (natural_order(_stem(file)), file.name)))
