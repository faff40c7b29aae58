"""Presents a folder on disk, a zip and an S3 prefix as the same tree, so that one search serves them all."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from movielens_assets.common.errors import SourceError
from movielens_assets.sources import names
from movielens_assets.sources.files import SourceFile, reading

# Makes the SourceFile, given its short name. It may refuse the file, so it is called only for chosen ones.
Opener = Callable[[str], SourceFile]


@dataclass(frozen=True)
class Entry:
    """Names one file in the tree, by its path from the source's top."""

    path: str
    opener: Opener

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.rpartition("/")[2]


@dataclass(frozen=True, eq=False)
class Folder:
    """Holds one folder of the tree. Its content is listed only when it is first needed.

    Attributes:
        name: Its own name.
        path: Its path from the source's top, with a final slash. That of the top is empty.
        list_children: Lists everything in it.
        is_readable: Whether we have permission to list it.
    """

    name: str
    path: str
    list_children: Callable[[], Sequence["Folder | Entry"]]
    is_readable: bool = True

    @cached_property
    def children(self) -> dict[str, "Folder | Entry"]:
        """Everything in the folder by name, including what is hidden."""
        return {child.name: child for child in sorted(self.list_children(), key=lambda child: child.name)}

    @cached_property
    def files(self) -> list[Entry]:
        """The files that aren't ignored."""
        return [child for child in self._visible() if isinstance(child, Entry)]

    @cached_property
    def folders(self) -> list["Folder"]:
        """The subfolders that aren't ignored."""
        return [child for child in self._visible() if isinstance(child, Folder)]

    def subfolder(self, name: str) -> "Folder | None":
        """Return the subfolder of this name, even if it is hidden."""
        child = self.children.get(name)
        return child if isinstance(child, Folder) else None

    def _visible(self) -> Iterator["Folder | Entry"]:
        return (child for name, child in self.children.items() if not names.is_ignored(name))


def disk_folder(location: Path, path: str = "", ancestors: frozenset[Path] = frozenset()) -> Folder:
    """Make the tree of a folder on disk. `ancestors` are the real paths of the folders above it."""

    def list_children() -> list[Folder | Entry]:
        real_path = location.resolve()
        if real_path in ancestors:  # a link leads back to a folder that is being read
            return []
        children: list[Folder | Entry] = []
        with reading(location), os.scandir(location) as entries:
            for entry in entries:
                if entry.is_dir():
                    children.append(disk_folder(Path(entry), f"{path}{entry.name}/", ancestors | {real_path}))
                else:
                    children.append(Entry(path + entry.name, partial(disk_file, entry.path)))
        return children

    return Folder(location.name, path, list_children, os.access(location, os.R_OK | os.X_OK))


def disk_file(location: str | Path, name: str) -> SourceFile:
    """Describe a file on disk. A pipe is refused, because a file is read more than once."""
    with reading(location):
        status = Path(location).stat()
    if not stat.S_ISREG(status.st_mode):
        raise SourceError(f"{location} is a pipe or a device. Save its content to a file, and pass that.")
    return SourceFile(name, status.st_size, Path(location))


def listed_folder(name: str, entries: Sequence[Entry], path: str = "") -> Folder:
    """Make a tree from a flat list of files, as a zip or S3 gives it. Their paths all start with `path`."""

    def list_children() -> list[Folder | Entry]:
        files = []
        by_subfolder: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            first, slash, _ = entry.path.removeprefix(path).partition("/")
            if slash:
                by_subfolder[first].append(entry)
            else:
                files.append(entry)
        # Some S3 clients mark a folder with an empty object of its name.
        children: list[Folder | Entry] = [file for file in files if file.name not in by_subfolder]
        children += [listed_folder(each, below, f"{path}{each}/") for each, below in by_subfolder.items()]
        return children

    return Folder(name, path, list_children)


def tidy_path(path: str) -> str:
    """Write the path of a member or an object with single forward slashes, and without a leading one."""
    parts = path.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))
