"""From a PATH (a file, a folder or a glob) to a group's name, folder and files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from movielens_assets.common.text import natural_order
from movielens_assets.signals.model import SignalsError
from movielens_assets.signals.privacy import public_name
from movielens_assets.signals.readers import is_log

PathLike = str | os.PathLike[str]


def _logs_under(folder: Path) -> Iterator[Path]:
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        # Hidden folders hold copies, such as .ipynb_checkpoints. Links go last, so a run keeps its own name.
        shown = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        if "meta.yaml" in names and "metrics" in shown:  # the rest of an MLflow run is artifacts and tags
            shown = ["metrics"]
        folders[:] = sorted(shown, key=lambda name: (Path(parent, name).is_symlink(), name))
        yield from filter(is_log, (Path(parent, name) for name in names if not name.startswith(".")))


@dataclass(frozen=True)
class LogLocation:
    """Where one group's files are. `pattern` is empty for a folder."""

    folder: Path
    pattern: str
    is_glob: bool

    @classmethod
    def at(cls, given: PathLike, may_be_empty: bool = False) -> "LogLocation":
        path = Path(os.path.normpath(Path(os.path.expanduser(given)).absolute()))  # noqa: PTH111 (keeps ~typo)
        if path.is_dir():
            return cls(path, "", False)
        if path.exists():
            return cls(path.parent, path.name, False)
        folder = list(takewhile(Path.is_dir, reversed(path.parents)))[-1]
        source = cls(folder, str(path.relative_to(folder)), True)
        if not re.search(r"[*?[]", source.pattern) or not (may_be_empty or source._matches()):
            raise SignalsError(f"No file or folder matches {public_name(os.fspath(given))}.")
        return source

    def _matches(self) -> list[Path]:
        if not self.is_glob:
            return [self.folder / self.pattern]
        names = glob.glob(self.pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207 (skips hidden)
        return [self.folder / name for name in names]

    def files(self) -> list[Path]:
        """The logs that are there now. A file of any name counts if it is all that was asked for."""
        matches = self._matches()
        logs = [path for path in matches if is_log(path)]
        logs += [path for match in matches if match.is_dir() for path in _logs_under(match)]
        files = [path for path in logs or matches if path.is_file()]
        # A link such as `latest` must not make one run count twice.
        files.sort(key=lambda path: (path.resolve() != path, natural_order(path)), reverse=True)
        return sorted({path.resolve(): path for path in files}.values(), key=natural_order)


def group_names(sources: Sequence[LogLocation]) -> list[str]:
    """Each group's folder name, with as much more of its path as tells it from the others."""

    def choices(source: LogLocation) -> list[str]:
        parts = source.folder.parts[1:] or ("logs",)
        folders = ["/".join(parts[-depth:]) for depth in range(1, len(parts) + 1)]
        shares_folder = sum(other.folder == source.folder for other in sources) > 1
        return [
            public_name(f"{name}/{source.pattern}" if shares_folder else name).rstrip("/") for name in folders
        ]

    options = [choices(source) for source in sources]
    names = [
        next((name for name in own if sum(name in other for other in options) == 1), own[0])
        for own in options
    ]
    return numbered(names)


def numbered(names: Sequence[str]) -> list[str]:
    """The names, with a number after each repeat."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result
