"""Collects the files of a table that is a folder, with the columns that `key=value` folders give them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

import pyarrow as pa

from movielens_assets.common.text import natural_order
from movielens_assets.sources import names
from movielens_assets.sources.files import SourceFile, reading
from movielens_assets.sources.folders import Entry, Folder
from movielens_assets.sources.lake_formats import PartitionValues, lake_format, live_files

_SUCCESS = "_SUCCESS"


@dataclass(frozen=True)
class Part:
    """Holds one file of a table, before it is opened.

    Attributes:
        entry: The file.
        table: The path of the partitioned folder that it belongs to, if it belongs to one.
        values: Its partition's values, if the table's own log gives them. Otherwise its path does.
    """

    entry: Entry
    table: str | None = None
    values: PartitionValues | None = None

    def open(self, base: str = "") -> SourceFile:
        """Make the source file, named by its path from the folder `base`."""
        file = self.entry.opener(self.entry.path.removeprefix(base))
        values = _values_in_path(self.entry.path) if self.values is None else self.values
        return replace(file, folder_values=values, table=self.table)


@dataclass(frozen=True)
class TableFiles:
    """Holds the files of one table.

    Attributes:
        parts: The files to read.
        unfinished: The paths of the partitions that are left out, because they are still being written.
    """

    parts: list[Part] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)

    def where(self, is_kept: Callable[[Part], object]) -> "TableFiles":
        """Keep only some of the parts."""
        return replace(self, parts=list(filter(is_kept, self.parts)))


def is_partition(folder: Folder) -> bool:
    """Say whether a folder is named like a partition: `day=2024-03-01`, or just a date or a part of one."""
    return bool(names.KEY_VALUE_FOLDER.fullmatch(folder.name) or names.DATE_FOLDER.fullmatch(folder.name))


def table_files(folder: Folder, *, any_subfolder: bool) -> TableFiles:
    """Collect the files of a table that is a folder.

    Args:
        folder: The table.
        any_subfolder: Whether all subfolders belong to it. Otherwise only those named like partitions do.
    """
    if lake_format(folder):
        return TableFiles(_own_parts(folder))
    parts = _own_parts(folder)
    unfinished = []
    # The job that writes these partitions marks each one once it is whole. Older ones may predate that.
    has_seen_marker = False
    partitions = sorted(_partitions(folder, any_subfolder), key=lambda each: natural_order(each[0].path))
    for partition, is_marked in partitions:
        if has_seen_marker and not is_marked and is_partition(partition) and partition.files:
            unfinished.append(partition.path)
        else:
            parts += _own_parts(partition)
        has_seen_marker = has_seen_marker or is_marked
    if folder.name.lower().endswith(".parquet"):
        parts = [replace(part, table=folder.path) for part in parts]
    return TableFiles(parts, unfinished)


def _partitions(
    folder: Folder, any_subfolder: bool, is_marked: bool = False
) -> Iterator[tuple[Folder, bool]]:
    """Yield the folders below, each with whether it or a partition above it has a `_SUCCESS` file."""
    for subfolder in folder.folders:
        if any_subfolder or is_partition(subfolder):
            has_marker = is_marked or _SUCCESS in subfolder.children
            yield subfolder, has_marker
            if not lake_format(subfolder):
                yield from _partitions(subfolder, any_subfolder, has_marker)


def _own_parts(folder: Folder) -> list[Part]:
    if lake_format(folder):
        return [Part(entry, folder.path, values) for entry, values in live_files(folder)]
    return [Part(entry, _table_of(entry.path)) for entry in folder.files]


def _table_of(path: str) -> str | None:
    """Find the folder of the partitioned table that a file is a part of, going by its path."""
    *folders, name = path.split("/")
    for depth, folder in enumerate(folders):
        if names.KEY_VALUE_FOLDER.fullmatch(folder):
            return "".join(f"{each}/" for each in folders[:depth])
    return path.removesuffix(name) if names.PART_FILE.fullmatch(name) else None


def _values_in_path(path: str) -> PartitionValues:
    """Read the `key=value` folders of a path. Arrow knows how writers escape them and spell null."""
    matches = map(names.KEY_VALUE_FOLDER.fullmatch, path.split("/")[:-1])
    keys = list(dict.fromkeys(unquote(match["key"]) for match in matches if match))
    if not keys:
        return ()
    import pyarrow.dataset as ds  # this imports pandas, which other sources needn't wait for

    # Each value is read as text, and then validated like a cell of a CSV file.
    partitioning = ds.HivePartitioning(pa.schema([(key, pa.string()) for key in keys]))
    with reading(path):
        values = ds.get_partition_keys(partitioning.parse(path))
    return tuple((key, values.get(key)) for key in keys)
