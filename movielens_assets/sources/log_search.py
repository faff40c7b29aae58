"""Searches a source's folders for its log: first by usual names, and then by columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import some
from movielens_assets.sources import names, probing
from movielens_assets.sources.folders import Folder
from movielens_assets.sources.lake_formats import lake_format
from movielens_assets.sources.partitions import Part, TableFiles, is_partition, table_files


@dataclass(frozen=True)
class FoundLog:
    """Says where a source's log lies.

    Attributes:
        files: Its files.
        folder: The folder in which they were found.
        parent: The folder above that, unless it is the top.
    """

    files: TableFiles
    folder: Folder
    parent: Folder | None


def find_log(where: object, top: Folder, depth: int | None) -> FoundLog | None:
    """Find the log in a tree, or return None if there is none.

    Each rule is tried on the top folder and then on each level below, before the next rule is.

    Args:
        where: What errors call the source.
        top: The source's top folder.
        depth: How many levels below it to search, or None for all.
    """
    rules: list[Callable[[Folder], TableFiles]] = [
        _usual_ratings,
        _named_like_a_log,
        partial(_in_log_folder, probing.largest_table),
        partial(_by_columns, probing.with_log_columns),
        partial(_by_columns, probing.largest_table),
    ]
    for rule in rules:
        for level in islice(_levels(top), None if depth is None else depth + 1):
            candidates = [FoundLog(rule(folder), folder, parent) for folder, parent in level]
            found = [each for each in candidates if each.files.parts]
            if len(found) > 1:
                if rule is not _usual_ratings and all(is_partition(each.folder) for each in found):
                    break  # as in 2024-03-01/events.csv, these are one log, which a later rule finds
                paths = [each.folder.path.removesuffix("/") for each in found]
                raise SourceError(f"{where} holds several sources: {some(paths)}. Pass one of these folders.")
            if found:
                return found[0]
    return None


def searchable_folders(folder: Folder) -> list[Folder]:
    """List the subfolders that may hold a user's data. A store that was built inside the source doesn't."""
    if lake_format(folder):
        return []
    return [each for each in folder.folders if each.is_readable and not _is_store(each)]


def _is_store(folder: Folder) -> bool:
    return folder.name == "movielens-store" or {"store.json", "assets"} <= folder.children.keys()


def _levels(top: Folder) -> Iterator[list[tuple[Folder, Folder | None]]]:
    """Yield the folders of each depth, with their parents. A `key=value` folder is never a source itself."""
    level: list[tuple[Folder, Folder | None]] = [(top, None)]
    while level:
        yield level
        level = [
            (subfolder, folder)
            for folder, _ in level
            for subfolder in searchable_folders(folder)
            if not names.KEY_VALUE_FOLDER.fullmatch(subfolder.name)
        ]


def _usual_ratings(folder: Folder) -> TableFiles:
    """Take the files called like MovieLens' ratings, and everything in a folder called `ratings`."""
    is_top = folder.path == ""
    if lake_format(folder):
        return table_files(folder, any_subfolder=True) if is_top else TableFiles()
    parts = [Part(entry) for entry in folder.files if names.RATINGS_FILE.fullmatch(entry.name)]
    tables = [each for each in folder.folders if names.RATINGS_FOLDER.fullmatch(each.name)]
    is_one_table = names.RATINGS_FOLDER.fullmatch(folder.name) or folder.name.endswith(".parquet")
    if is_top and is_one_table and not parts and not tables:
        tables = [folder]
    unfinished = []
    for table in tables:
        files = _without_side_tables(table_files(table, any_subfolder=True))
        parts += files.parts
        unfinished += files.unfinished
    return TableFiles(parts, unfinished)


def _named_like_a_log(folder: Folder) -> TableFiles:
    """Take the files with a word such as `events` in their names, or else the log in a folder with one."""
    parts = [Part(entry) for entry in folder.files if names.LOG_FILE.fullmatch(entry.name)]
    if parts and not lake_format(folder):
        return TableFiles(parts)
    return _in_log_folder(probing.with_log_columns, folder)


def _in_log_folder(choose: Callable[[list[Part]], list[Part]], folder: Folder) -> TableFiles:
    return _by_columns(choose, folder) if names.LOG_FOLDER.fullmatch(folder.name) else TableFiles()


def _by_columns(choose: Callable[[list[Part]], list[Part]], folder: Folder) -> TableFiles:
    """Let `choose` pick among the data files of a folder and of its partitions."""
    is_side_table = names.USERS_FOLDER.fullmatch(folder.name) or names.MOVIES_FOLDER.fullmatch(folder.name)
    if folder.path and (is_side_table or is_partition(folder)):
        return TableFiles()
    files = _without_side_tables(table_files(folder, any_subfolder=folder.name.endswith(".parquet")))
    files = files.where(lambda part: names.may_be_part(part.entry.name))
    chosen = choose(files.parts)
    if chosen and lake_format(folder):
        return files  # the table's own log vouches for every file
    return TableFiles(chosen, files.unfinished)


def _without_side_tables(files: TableFiles) -> TableFiles:
    return files.where(lambda part: not names.is_side_table(part.entry.name))
