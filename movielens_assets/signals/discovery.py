"""This module finds a group's name, folder and files from a PATH, which is a file, a folder or a glob."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from movielens_assets.common.text import natural_order
from movielens_assets.signals.privacy import public_name
from movielens_assets.signals.readers import is_log
from movielens_assets.signals.readers.mlflow import is_model_folder

PathLike = str | os.PathLike[str]

_WILDCARD = re.compile(r"[*?[]")


def _subfolders_to_search(parent: Path, folders: list[str], files: list[str]) -> list[str]:
    """Choose the subfolders that may hold logs, in the order in which to search them."""
    if "meta.yaml" in files and "metrics" in folders:  # The rest of an MLflow run is artifacts and tags.
        return ["metrics"]
    # Hidden folders hold copies, as .ipynb_checkpoints does.
    visible = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
    # Links come last, so that a run is found under its own name first.
    return sorted(visible, key=lambda name: ((parent / name).is_symlink(), name))


def _logs_under(folder: Path) -> Iterator[Path]:
    """Yield the logs at any depth in a folder. Links are followed, but no folder is visited twice."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited or is_model_folder(Path(parent)):
            folders.clear()
            continue
        visited.add(real_path)
        folders[:] = _subfolders_to_search(Path(parent), folders, files)
        for name in files:
            path = Path(parent, name)
            if not name.startswith(".") and is_log(path):
                yield path


def absolute_path(given: PathLike) -> Path:
    """Make a path absolute, without resolving its links."""
    expanded = os.path.expanduser(given)  # noqa: PTH111 (pathlib raises an error for an unknown user)
    return Path(os.path.normpath(Path(expanded).absolute()))


@dataclass(frozen=True)
class LogLocation:
    """A location says where one group's files are.

    Attributes:
        folder: The group's folder. It need not exist.
        pattern: A file's name or a glob within the folder, or "" for the whole folder.
        is_glob: Whether `pattern` is a glob.
    """

    folder: Path
    pattern: str = ""
    is_glob: bool = False

    @classmethod
    def from_path(cls, path: Path) -> "LogLocation":
        """Interpret an absolute path. One that doesn't exist and has no wildcard is taken for a folder."""
        if path.is_dir():
            return cls(path)
        if path.exists():
            return cls(path.parent, path.name)
        existing = next(parent for parent in path.parents if parent.is_dir())
        pattern = str(path.relative_to(existing))
        if _WILDCARD.search(pattern):
            return cls(existing, pattern, is_glob=True)
        return cls(path)

    def matches(self) -> list[Path]:
        """List the existing files and folders that the location names."""
        if self.is_glob:
            # Unlike `Path.glob`, this passes over hidden files.
            names = glob.glob(self.pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207
            return [self.folder / name for name in names]
        path = self.folder / self.pattern
        return [path] if path.exists() else []

    def files(self) -> list[Path]:
        """List the logs that are there now. If no match has a log's name, the matching files are the logs."""
        matches = self.matches()
        logs = [path for path in matches if is_log(path)]
        for match in matches:
            if match.is_dir():
                logs.extend(_logs_under(match))
        files = [path for path in logs or matches if path.is_file()]

        # A link such as `latest` must not make a run count twice. The path without a link is preferred.
        by_real_path: dict[Path, Path] = {}
        for path in sorted(files, key=lambda path: (path.resolve() != path, natural_order(path))):
            by_real_path.setdefault(path.resolve(), path)
        return sorted(by_real_path.values(), key=natural_order)


def _possible_names(location: LogLocation, locations: Sequence[LogLocation]) -> list[str]:
    """List the names that a group could have, from its folder's name to its whole path."""
    parts = location.folder.parts[1:] or ("logs",)
    names = ["/".join(parts[-depth:]) for depth in range(1, len(parts) + 1)]
    shares_folder = sum(other.folder == location.folder for other in locations) > 1
    if shares_folder and location.pattern:
        names = [f"{name}/{location.pattern}" for name in names]
    return [public_name(name) for name in names]


def group_names(locations: Sequence[LogLocation]) -> list[str]:
    """Name each group after its folder, with as much more of its path as tells it from the others."""
    candidates = [_possible_names(location, locations) for location in locations]
    uses = Counter(name for names in candidates for name in set(names))
    chosen = []
    for names in candidates:
        unique = [name for name in names if uses[name] == 1]
        chosen.append(unique[0] if unique else names[0])
    return number_repeats(chosen)


def number_repeats(names: Sequence[str]) -> list[str]:
    """Make names unique by putting a number after each repeat, as in "ppo" and "ppo (2)"."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result
