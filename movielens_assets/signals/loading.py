"""Reads groups' files in parallel, and again only when they change."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath

from movielens_assets.progress import report
from movielens_assets.signals.discovery import LogLocation, PathLike, group_names
from movielens_assets.signals.model import Group, Log, SignalsError, UnreadableLogError
from movielens_assets.signals.privacy import public_name
from movielens_assets.signals.readers import read_log
from movielens_assets.signals.runs import assemble_runs

Paths = PathLike | Iterable[PathLike] | Mapping[str, PathLike]
THREADS = min(os.cpu_count() or 1, 8)  # each may hold a whole file in memory


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:  # gone since it was listed; reading it says so
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _log_or_reason(path: Path) -> Log | str:
    try:
        return read_log(path)
    except UnreadableLogError as error:
        return str(error)


class Loader:
    """Follows the logs under some paths. `groups` is as of the last `refresh()`."""

    def __init__(self, paths: Paths) -> None:
        if isinstance(paths, Mapping):
            self._sources = {name: LogLocation.at(path) for name, path in paths.items()}
        else:
            given = [paths] if isinstance(paths, str | os.PathLike) else paths
            sources = list(dict.fromkeys(map(LogLocation.at, given)))
            self._sources = dict(zip(group_names(sources), sources, strict=True))
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._logs: dict[Path, Log | str] = {}
        self.groups: list[Group] = []
        self.refresh()
        if not any(group.runs for group in self.groups):
            reasons = [warning for group in self.groups for warning in group.warnings]
            raise SignalsError("\n  ".join(["No log is readable.", *reasons]))

    def holds(self, path: Path) -> bool:
        """Whether `path` is one of the logs, readable or not."""
        return path.exists() and any(
            path.samefile(file)
            for file, log in self._logs.items()
            if isinstance(log, str) or log.kind != "output"
        )

    def refresh(self) -> list[Path]:
        """Read new and changed files and forget removed ones. Returns all of those."""
        files = {name: source.files() for name, source in self._sources.items()}
        stamps = {path: _stamp(path) for paths in files.values() for path in paths}
        changed = [path for path, stamp in stamps.items() if self._stamps.get(path) != stamp]
        removed = [path for path in self._stamps if path not in stamps]
        for path in removed:
            self._logs.pop(path, None)
        with ThreadPoolExecutor(THREADS) as pool:
            for done, (path, log) in enumerate(
                zip(changed, pool.map(_log_or_reason, changed), strict=True), 1
            ):
                self._logs[path] = log
                report("Reading logs", done, len(changed))
        self._stamps = stamps
        if changed or removed or not self.groups:
            self.groups = [self._group(name, self._sources[name].folder, files[name]) for name in files]
        return changed + removed

    def _group(self, name: str, folder: Path, files: list[Path]) -> Group:
        logs: dict[PurePath, Log] = {}
        warnings = []
        for path in files:
            log, inner = self._logs[path], path.relative_to(folder)
            label = f"{name}: {public_name(inner.as_posix())}"
            if isinstance(log, str):
                warnings.append(f"{label}: skipped, because {log}.")
            else:
                warnings += [f"{label}: {warning}." for warning in log.warnings]
                logs[inner] = log
        runs = assemble_runs(logs, folder.name)
        if not runs and not warnings:
            warnings.append(f"{name}: found no CSV, result.json or TensorBoard file with numbers to plot.")
        return Group(name, runs, warnings)


def load_groups(paths: Paths) -> list[Group]:
    """One group for each file, folder or glob, named after its folder or by its key in a mapping.

    Unreadable files are left out and named in `Group.warnings`. If none is readable, this raises.
    """
    return Loader(paths).groups
