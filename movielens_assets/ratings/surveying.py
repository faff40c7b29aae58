"""The pass over a version's runs that finds duplicates and sums up the ratings, or extends an earlier sum."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from movielens_assets.common.errors import DamagedFileError
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.common.sorting import group_starts
from movielens_assets.common.threads import TaskRunner
from movielens_assets.ratings.parsing import Runs
from movielens_assets.ratings.raw import ASSET, RawRatings, raw_version
from movielens_assets.ratings.runs import Slice, UserRange, read_slices, slices_of
from movielens_assets.ratings.survey import Survey
from movielens_assets.store import Store

_MOST_TASKS = 256  # since each returns a row for every movie
_JOINED_RANGES = 8

# A range of users, its slices of all runs, and its slices of the new files' runs.
_Stretch = tuple[UserRange, Sequence[Slice], Sequence[Slice]]


@dataclass(frozen=True)
class Surveyor:
    """What the tasks share."""

    store: Store
    has_users: bool
    period: PeriodUnit
    files: int
    known_files: int = 0  # a task gives only what the files after these add

    def survey(self, runs: Runs, ranges: list[UserRange], spread: TaskRunner) -> Survey:
        if not (earlier := self._earlier(runs)):
            return Survey.merged(self._parts(runs, ranges, spread))
        known_files, known = earlier
        # Few of a range's users are looked at, so several ranges are taken as one.
        groups = (ranges[start : start + _JOINED_RANGES] for start in range(0, len(ranges), _JOINED_RANGES))
        joined = [(group[0][0], group[-1][1]) for group in groups]
        return Survey.merged([known, *replace(self, known_files=known_files)._parts(runs, joined, spread)])

    def _earlier(self, runs: Runs) -> tuple[int, Survey] | None:
        """How many files the current version has, and its survey, if these runs only add a little to them."""
        with suppress(DamagedFileError):
            if pointer := self.store.current(ASSET):
                raw = RawRatings.open(self.store, ASSET, pointer.version)
                known = raw.manifest.pieces
                is_alike = raw.version == raw_version(
                    known, raw.manifest.runs, self.period
                )  # by today's code
                # These users are surveyed twice, so for many of them it is quicker to start again.
                added = sum(run.users for run in runs.after(len(known)))
                if is_alike and known == runs.pieces[: len(known)] and 3 * added < len(raw.user_table):
                    return len(known), Survey.stored(raw)
        return None

    def _parts(self, runs: Runs, ranges: list[UserRange], spread: TaskRunner) -> list[Survey]:
        new = runs.after(self.known_files) if self.known_files else []
        stretches = list(zip(ranges, slices_of(runs.to_read, ranges), slices_of(new, ranges), strict=True))
        size = max(min(4, len(ranges) // 16), -(-len(ranges) // _MOST_TASKS))
        items = [stretches[start : start + size] for start in range(0, len(ranges), size)]
        return list(filter(None, spread("Checking ratings", Surveyor.check, self, items)))

    def check(self, stretches: Sequence[_Stretch]) -> Survey | None:
        """One task."""
        parts = [part for stretch in stretches for part in self._of_stretch(*stretch)]
        return Survey.merged(parts) if parts else None

    def _of_stretch(self, users: UserRange, slices: Sequence[Slice], new: Sequence[Slice]) -> list[Survey]:
        """Users are independent, so only those of the new files are looked at: without them, and with."""
        if not self.known_files:
            rows = read_slices(self.store, slices, users, with_files=self.files > 1)
        elif added := read_slices(self.store, new, users):
            rows = read_slices(
                self.store, slices, added.user_id[group_starts(added.user_id)], with_files=True
            )
        else:
            rows = None
        if rows is None:
            return []
        parts = [Survey.of(rows, self.has_users, self.period)]
        if rows.file is not None and (known := rows.take(np.flatnonzero(rows.file < self.known_files))):
            parts.insert(0, Survey.of(known, self.has_users, self.period).negated())
        return parts
