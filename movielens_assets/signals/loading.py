"""This module reads the groups' files in parallel, and reads a file again only if it has changed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath

from movielens_assets.common.progress import report
from movielens_assets.signals.discovery import LogLocation, PathLike, absolute_path, group_names
from movielens_assets.signals.model import Group, Log, SignalsError, UnreadableLogError
from movielens_assets.signals.privacy import public_name
from movielens_assets.signals.readers import read_log
from movielens_assets.signals.runs import assemble_runs, pooled_experiments
from movielens_assets.signals.settings import Settings, find_settings, group_by_settings, read_settings
from movielens_assets.signals.warnings import first_few

Paths = PathLike | Iterable[PathLike] | Mapping[str, PathLike]
# Each thread may hold a whole file in memory.
THREADS = min(os.cpu_count() or 1, 8)


def _fingerprint(path: Path) -> tuple[int, ...]:
    """Return numbers that change whenever the file does."""
    try:
        status = path.stat()
    except OSError:  # The file has gone since it was listed. Reading it will say so.
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _log_or_reason(path: Path) -> Log | str:
    """Read a log, or return the reason why it can't be read."""
    try:
        return read_log(path)
    except UnreadableLogError as error:
        return str(error)


class Loader:
    """A loader follows the logs under some paths.

    Args:
        paths: The groups' files, folders or globs, as for `load_groups`.
        group_by: The settings by which to group the runs.
        wait: Whether to accept that there is nothing to read yet, even if a path doesn't exist.

    Attributes:
        groups: The groups as of the last call of `refresh`.
    """

    def __init__(self, paths: Paths, group_by: Sequence[str] = (), wait: bool = False) -> None:
        self._given_names: list[str] = []
        if isinstance(paths, Mapping):
            self._given_names = list(paths)
            given = list(paths.values())
        elif isinstance(paths, str | os.PathLike):
            given = [paths]
        else:
            given = list(paths)
        self._paths = [absolute_path(path) for path in given]
        for as_given, path in zip(given, self._paths, strict=True):
            if not wait and not LogLocation.from_path(path).matches():
                raise SignalsError(f"No file or folder matches {public_name(os.fspath(as_given))}.")

        self._group_by = group_by
        self._fingerprints: dict[Path, tuple[int, ...]] = {}
        self._logs: dict[Path, Log | str] = {}
        self._settings: dict[Path, Settings | None] = {}
        self.groups: list[Group] = []
        self.refresh()
        if not wait and not any(group.runs for group in self.groups):
            reasons = [warning for group in self.groups for warning in group.warnings]
            raise SignalsError("\n  ".join(["No log is readable.", *reasons]))

    def is_input(self, path: Path) -> bool:
        """Tell whether a file is one of the logs, readable or not."""
        if not path.exists():
            return False
        inputs = [file for file, log in self._logs.items() if isinstance(log, str) or log.kind != "output"]
        return any(path.samefile(file) for file in inputs)

    def refresh(self) -> list[Path]:
        """Read the new and changed files, forget the removed ones, and return the paths of all of them."""
        locations = self._locations()
        log_files = {name: location.files() for name, location in locations.items()}
        settings_files = {name: find_settings(log_files[name], locations[name].folder) for name in locations}
        all_logs = [path for paths in log_files.values() for path in paths]
        all_settings = [path for paths in settings_files.values() for path in paths]

        fingerprints = {path: _fingerprint(path) for path in [*all_logs, *all_settings]}
        changed = [path for path in fingerprints if self._fingerprints.get(path) != fingerprints[path]]
        removed = [path for path in self._fingerprints if path not in fingerprints]
        for path in removed:
            self._logs.pop(path, None)
        self._read(changed, set(all_logs))
        self._fingerprints = fingerprints

        if changed or removed or not self.groups:
            groups = [
                self._build_group(name, location, log_files[name], settings_files[name])
                for name, location in locations.items()
            ]
            self.groups = self._apply_group_by(groups)
        return changed + removed

    def _locations(self) -> dict[str, LogLocation]:
        """Return each group's location. A path that was missing may have become a file or a folder."""
        locations = [LogLocation.from_path(path) for path in self._paths]
        if self._given_names:
            return dict(zip(self._given_names, locations, strict=True))
        distinct = list(dict.fromkeys(locations))
        return dict(zip(group_names(distinct), distinct, strict=True))

    def _read(self, paths: list[Path], log_paths: set[Path]) -> None:
        """Read files into the caches. Those that aren't in `log_paths` hold settings."""
        logs = []
        for path in paths:
            if path in log_paths:
                logs.append(path)
            elif self._group_by:
                self._settings[path] = read_settings(path)
        with ThreadPoolExecutor(THREADS) as pool:
            for index, log in enumerate(pool.map(_log_or_reason, logs)):
                self._logs[logs[index]] = log
                report("Reading logs", index + 1, len(logs))

    def _apply_group_by(self, groups: list[Group]) -> list[Group]:
        """Group the runs by their settings, if that was asked for."""
        if not self._group_by:
            return groups
        try:
            return group_by_settings(groups, self._group_by)
        except SignalsError as error:
            if not self.groups:
                raise
            # A page is being served. It shows the reason, and the next change may mend it.
            return [Group(groups[0].name, [], [str(error)])]

    def _build_group(
        self, name: str, location: LogLocation, log_files: list[Path], settings_files: list[Path]
    ) -> Group:
        """Arrange the files of one PATH, which have been read, as a group."""
        warnings = []

        def warn(path: Path, text: str) -> None:
            warnings.append(f"{name}: {public_name(path.relative_to(location.folder).as_posix())}: {text}.")

        logs: dict[PurePath, Log] = {}
        for path in log_files:
            log = self._logs[path]
            if isinstance(log, str):
                warn(path, f"skipped, because {log}")
                continue
            logs[path.relative_to(location.folder)] = log
            for warning in log.warnings:
                warn(path, warning)

        settings_in: dict[PurePath, Settings] = defaultdict(dict)
        for path in settings_files:
            settings = self._settings.get(path, {})
            if settings is None:
                warn(path, "its settings can't be read")
            settings_in[path.parent.relative_to(location.folder)].update(settings or {})

        runs = assemble_runs(logs, location.folder.name, set(settings_in))
        for place, run in runs.items():
            for folder in [*reversed(place.parents), place]:  # The nearest settings come last, and win.
                run.settings.update(settings_in.get(folder, {}))

        if not location.folder.exists():
            warnings.append(f"{name}: this folder doesn't exist yet.")
        elif not runs and not warnings:
            warnings.append(f"{name}: found no CSV, JSON, TensorBoard or MLflow log with numbers to plot.")
        experiments = pooled_experiments(runs)
        if experiments and not location.pattern and not self._group_by:
            warnings.append(
                f"{name}: {first_few(experiments)} are pooled as one group. "
                f"To compare them, pass {public_name(location.folder.name)}/* instead."
            )
        return Group(name, list(runs.values()), warnings)


def load_groups(paths: Paths, group_by: str | Sequence[str] = ()) -> list[Group]:
    """Read training logs as groups of runs.

    Args:
        paths: A file, a folder or a glob, or several of them. Each is one group, named after its folder.
            To choose the names, pass a mapping from names to paths.
        group_by: The name of a setting, or several. The runs of all the paths are then pooled, and there is
            one group for each value of those settings.

    Returns:
        The groups. Unreadable files are left out, and named in `Group.warnings`.

    Raises:
        SignalsError: A path matches nothing, no file is readable, or no run has a setting of `group_by`.

    Example:
        >>> groups = load_groups({"slow": "runs/lr-0.005", "fast": "runs/lr-0.02"})
        >>> [group.name for group in load_groups("runs", group_by="lr")]
        ['lr=0.005', 'lr=0.02']
    """
    keys = [group_by] if isinstance(group_by, str) else group_by
    return Loader(paths, keys).groups
