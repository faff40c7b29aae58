"""Finds the ratings, users and movies files in a folder, a zip or an S3 prefix."""

import re
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from posixpath import commonpath

from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import natural_order, some
from movielens_assets.sources import names
from movielens_assets.sources.archives import is_zip, zip_entries
from movielens_assets.sources.files import SourceFile, SourceFiles, reading
from movielens_assets.sources.folders import Entry, Folder, disk_file, disk_folder, listed_folder, tidy_path
from movielens_assets.sources.formats import refuse_foreign_format
from movielens_assets.sources.lake_formats import lake_format
from movielens_assets.sources.locations import S3, what_a_source_is
from movielens_assets.sources.log_search import FoundLog, find_log, searchable_folders
from movielens_assets.sources.partitions import Part, TableFiles, table_files
from movielens_assets.sources.s3 import S3Object, list_objects

# Unpacking a zip often leaves the files one folder down. Deeper folders on disk may hold anything.
_DEPTH_ON_DISK = 1
# A source may lie beside a huge tree of something else, and it is listed several times in each build.
_MOST_FOLDERS_SURVEYED = 1_000


def find_files(path: Path) -> SourceFiles:
    """Find the files of a source on disk: a folder, a zip or one ratings file."""
    with reading(path):
        found = _on_disk(path)
        if isinstance(found, SourceFile):
            return _find_in_file(found)
        return _find_in_tree(path, found, _DEPTH_ON_DISK)


def find_objects(url: str) -> SourceFiles:
    """Find the files of a source on S3, where a prefix is a folder and an object is a zip or a file."""
    found = _on_s3(url)
    with reading(url):
        if isinstance(found, SourceFile):
            return _find_in_file(found)
        return _find_in_tree(url, found, None)


def find_table(location: str) -> SourceFile:
    """Find a users or movies table that has a location of its own: a file, or a folder of its parts."""
    with reading(location):
        found = _on_s3(location) if location.startswith(S3) else _on_disk(Path(location))
        if isinstance(found, SourceFile):
            return found
        files = table_files(found, any_subfolder=False).where(lambda part: names.may_be_part(part.entry.name))
        table = _as_one_file(files, "")
    if table is None:
        raise SourceError(f"{location} holds no file of a table.")
    return replace(table, name=f"{found.name}/") if table.parts else table


def _on_disk(path: Path) -> SourceFile | Folder:
    if not path.exists():
        raise SourceError(f"{path} doesn't exist. {what_a_source_is()}")
    if not path.is_dir():
        return disk_file(path, path.name)
    _refuse_inside_of_lake_table(path)
    return disk_folder(path)


def _on_s3(url: str) -> SourceFile | Folder:
    name = PurePosixPath(url).name
    objects = list_objects(url)
    if not objects:
        raise SourceError(f"{url} doesn't exist. {what_a_source_is()}")
    if "" in objects:
        return _object_file(objects[""], name)
    entries = [Entry(tidy_path(path), partial(_object_file, found)) for path, found in objects.items()]
    return listed_folder(name, entries)


def _object_file(found: S3Object, name: str) -> SourceFile:
    return SourceFile(name, found.size, found)


def _find_in_file(file: SourceFile) -> SourceFiles:
    path = file.path
    if path is None or not is_zip(file):
        return SourceFiles((file,))
    entries = zip_entries(file, path)
    visible = [entry for entry in entries if not names.is_ignored(entry.name)]
    if len(visible) == 1 and "=" not in visible[0].path and not names.is_side_table(visible[0].name):
        return SourceFiles((visible[0].opener(visible[0].name),))
    return _find_in_tree(path, listed_folder(file.name.removesuffix(".zip"), entries), None)


def _refuse_inside_of_lake_table(path: Path) -> None:
    """Refuse a partition or the `data` folder of a table, since only the table's log says what is live."""
    folder = path
    while folder.name == "data" or names.KEY_VALUE_FOLDER.fullmatch(folder.name):
        folder = folder.parent
        parent = disk_folder(folder)
        if parent.is_readable and (found := lake_format(parent)):
            raise SourceError(
                f"{path} is a part of a table in the {found} format, and may hold deleted rows. "
                f"Pass {folder}."
            )


def _find_in_tree(where: object, top: Folder, depth: int | None) -> SourceFiles:
    log = find_log(where, top, depth)
    if log is None:
        raise _no_log_error(where, top)
    folders = _folders_with_side_tables(log)
    users = _find_side_table(where, folders, log, names.USERS_FILE, names.USERS_FOLDER)
    movies = _find_side_table(where, folders, log, names.MOVIES_FILE, names.MOVIES_FOLDER)
    base = min((folder.path for folder in folders), key=len)
    parts = sorted(_first_choices(log.files.parts), key=lambda part: names.reading_order(part.entry.path))
    ratings = tuple(part.open(base) for part in parts)
    if {"ratings", "ratings_small"} <= {names.stem(file.name) for file in ratings}:
        raise SourceError(
            f"{where} holds both ratings and ratings_small, which on Kaggle number their users differently. "
            "Pass one of the two files."
        )

    read = {part.entry.path for part in (*parts, *users.parts, *movies.parts)}
    unfinished = [*log.files.unfinished, *users.unfinished, *movies.unfinished]
    passed_over = [f"{path} (unfinished: it has no _SUCCESS)" for path in unfinished]
    passed_over += sorted(_other_data_files(top, read, unfinished), key=natural_order)
    return SourceFiles(
        ratings,
        _as_one_file(users, base),
        _as_one_file(movies, base),
        tuple(path.removeprefix(base) for path in passed_over),
    )


def _folders_with_side_tables(log: FoundLog) -> list[Folder]:
    """List the folders in which the users and the movies may lie, the likeliest first."""
    folders = [log.folder]
    folders += [each for each in log.folder.folders if names.RATINGS_FOLDER.fullmatch(each.name)]
    # A folder such as `events` or `orders` is the log itself. One such as `shop`, whose log is called
    # ratings.csv or events.csv, is a whole source.
    has_named_log = len(folders) > 1 or any(names.is_log(entry.name) for entry in log.folder.files)
    if log.parent and (names.LOG_FOLDER.fullmatch(log.folder.name) or not has_named_log):
        folders.append(log.parent)
    return folders


def _find_side_table(
    where: object,
    folders: list[Folder],
    log: FoundLog,
    file_name: re.Pattern[str],
    folder_name: re.Pattern[str],
) -> TableFiles:
    """Find the users or the movies, as one file or else as a folder of parts."""
    for folder in folders:
        if lake_format(folder):
            continue
        files = _first_choices([Part(entry) for entry in folder.files if file_name.fullmatch(entry.name)])
        tables = {part.entry.name: TableFiles([part]) for part in files}
        if not tables:
            subfolders = [each for each in searchable_folders(folder) if folder_name.fullmatch(each.name)]
            tables = {
                each.name: _side_table_in(each, file_name) for each in subfolders if each is not log.folder
            }
            tables = {name: table for name, table in tables.items() if table.parts}
        if len(tables) > 1:
            raise SourceError(
                f"{where} holds several files for one table: {some(list(tables))}. Keep one of them."
            )
        if tables:
            return next(iter(tables.values()))
    return TableFiles()


def _side_table_in(folder: Folder, file_name: re.Pattern[str]) -> TableFiles:
    """Collect the parts of a folder such as `products`. A file of the table's own name outranks the rest."""
    files = table_files(folder, any_subfolder=False).where(lambda part: names.may_be_part(part.entry.name))
    named = files.where(lambda part: file_name.fullmatch(part.entry.name))
    return named if named.parts else files


def _as_one_file(table: TableFiles, base: str) -> SourceFile | None:
    files = tuple(part.open(base) for part in table.parts)
    if not files:
        return None
    if len(files) == 1:
        return files[0]
    folder = commonpath([file.name for file in files])
    return SourceFile(f"{folder}/", sum(file.size for file in files), parts=files)


def _first_choices(parts: Sequence[Part]) -> list[Part]:
    """Leave out a workbook or an archive that lies beside the file that was saved or unpacked from it."""
    preferred = {names.stem(part.entry.path) for part in parts if not names.is_second_choice(part.entry.name)}
    return [
        part
        for part in parts
        if not (names.is_second_choice(part.entry.name) and names.stem(part.entry.path) in preferred)
    ]


def _other_data_files(top: Folder, read: Collection[str], unfinished: Collection[str]) -> list[str]:
    """List the paths of the data files that aren't read. A folder stands for what wasn't looked at."""
    in_use = {""}
    for path in read:
        in_use.update(path[: slash.end()] for slash in re.finditer("/", path))
    paths = []
    surveyed = 0
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        if folder.path in unfinished:
            continue
        if folder.path not in in_use:
            surveyed += 1
            if surveyed > _MOST_FOLDERS_SURVEYED or lake_format(folder):
                paths.append(folder.path)
                continue
        if not lake_format(folder):  # the files that a table has replaced are no data
            unread = (entry for entry in folder.files if entry.path not in read)
            paths += [entry.path for entry in unread if names.DATA_FILE.fullmatch(entry.name)]
            waiting.extend(searchable_folders(folder))
    return paths


def _no_log_error(where: object, top: Folder) -> SourceError:
    """Make the error for a source without a log. A database or a workbook in it gets its own advice."""
    for entry in top.files:
        if names.DATA_FILE.fullmatch(entry.name) and not names.is_side_table(entry.name):
            refuse_foreign_format(entry.opener(entry.name))
    found = [entry.name for entry in top.files] + [folder.path for folder in top.folders]
    return SourceError(
        f"{where} holds no ratings file. Expected ratings.csv, events.csv, a folder of such a name, or files "
        f"with a user, an item and a time, but found {some(found) or 'nothing'}. "
        "To read a zip, pass its own path."
    )
