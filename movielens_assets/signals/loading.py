"""Reads groups' files in parallel, and again only when they change."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath

from movielens_assets.common.progress import report
from movielens_assets.signals.discovery import LogLocation, PathLike, group_names
from movielens_assets.signals.model import Group, Log, SignalsError, UnreadableLogError
from movielens_assets.signals.privacy import public_name
from movielens_assets.signals.readers import read_log
from movielens_assets.signals.runs import assemble_runs, pooled_folders
from movielens_assets.signals.settings import Settings, read_settings, regrouped, settings_near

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
    """Follows the logs under some paths. `groups` is as of the last `refresh()`.

    With `wait`, it is no error that there is nothing to read yet.
    """

    def __init__(self, paths: Paths, group_by: Sequence[str] = (), wait: bool = False) -> None:
        if isinstance(paths, Mapping):
            self._sources = {name: LogLocation.at(path, wait) for name, path in paths.items()}
        else:
            given = [paths] if isinstance(paths, str | os.PathLike) else paths
            sources = list(dict.fromkeys(LogLocation.at(path, wait) for path in given))
            self._sources = dict(zip(group_names(sources), sources, strict=True))
        self._group_by = group_by
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._logs: dict[Path, Log | str] = {}
        self._settings: dict[Path, Settings | None] = {}
        self.groups: list[Group] = []
        self.refresh()
        if not wait and not any(group.runs for group in self.groups):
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
        settings = {name: settings_near(files[name], source.folder) for name, source in self._sources.items()}
        is_settings = {path for paths in settings.values() for path in paths}.difference(*files.values())
        stamps = {path: _stamp(path) for paths in [*files.values(), *settings.values()] for path in paths}
        changed = [path for path, stamp in stamps.items() if self._stamps.get(path) != stamp]
        removed = [path for path in self._stamps if path not in stamps]
        for path in removed:
            self._logs.pop(path, None)
        if self._group_by:
            self._settings |= {path: read_settings(path) for path in changed if path in is_settings}
        logs = [path for path in changed if path not in is_settings]
        with ThreadPoolExecutor(THREADS) as pool:
            for done, (path, log) in enumerate(zip(logs, pool.map(_log_or_reason, logs), strict=True), 1):
                self._logs[path] = log
                report("Reading logs", done, len(logs))
        self._stamps = stamps
        if changed or removed or not self.groups:
            self.groups = self._regrouped([self._group(name, files[name], settings[name]) for name in files])
        return changed + removed

    def _regrouped(self, groups: list[Group]) -> list[Group]:
        try:
            return regrouped(groups, self._group_by) if self._group_by else groups
        except SignalsError as error:
            if not self.groups:
                raise
            return [Group(group.name, [], [str(error)]) for group in groups[:1]]  # a live page says why

    def _group(self, name: str, files: list[Path], settings: list[Path]) -> Group:
        source = self._sources[name]
        logs: dict[PurePath, Log] = {}
        warnings = []
        for path in files:
            log, inner = self._logs[path], path.relative_to(source.folder)
            label = f"{name}: {public_name(inner.as_posix())}"
            if isinstance(log, str):
                warnings.append(f"{label}: skipped, because {log}.")
            else:
                warnings += [f"{label}: {warning}." for warning in log.warnings]
                logs[inner] = log
        configured: dict[PurePath, Settings] = defaultdict(dict)
        for path in settings:
            inner, found = path.relative_to(source.folder), self._settings.get(path, {})
            configured[inner.parent] |= found or {}
            if found is None:
                warnings.append(f"{name}: {public_name(inner.as_posix())}: its settings can't be read.")
        runs = assemble_runs(logs, source.folder.name, set(configured))
        for place, run in runs.items():
            for folder in [*reversed(place.parents), place]:  # the nearest settings win
                run.settings.update(configured.get(folder, {}))
        if not runs and not warnings:
            warnings.append(f"{name}: found no CSV, JSON, TensorBoard or MLflow log with numbers to plot.")
        if not source.pattern and not self._group_by and (folders := pooled_folders(runs)):
            warnings.append(
                f"{name}: {', '.join(folders[:3])}{', ...' * (len(folders) > 3)} are pooled as one group. "
                f"To compare them, pass {public_name(source.folder.name)}/* instead."
            )
        return Group(name, list(runs.values()), warnings)


def load_groups(paths: Paths, group_by: str | Sequence[str] = ()) -> list[Group]:
    """One group for each file, folder or glob, named after its folder or by its key in a mapping.

    With `group_by`, one group for each value of those settings, over the runs of all the paths.
    Unreadable files are left out and named in `Group.warnings`. If none is readable, this raises.
    """
    return Loader(paths, [group_by] if isinstance(group_by, str) else group_by).groups
