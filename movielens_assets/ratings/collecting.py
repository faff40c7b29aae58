"""Collects a log's statistics, in one pass over its sorted runs.

Users are independent of each other. So if new files only add ratings for a few users, the pass starts from
the stored statistics, and reads just those users. It subtracts what their old rows gave, and adds what all
their rows give now.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from movielens_assets.common.errors import DamagedFileError
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.common.sorting import group_starts
from movielens_assets.common.threads import TaskRunner, batched
from movielens_assets.ratings.blocks import UserRange
from movielens_assets.ratings.cleaning import CleaningRules
from movielens_assets.ratings.raw import ASSET, RawRatings, raw_version
from movielens_assets.ratings.sorted_runs import BlockSpan, locate_ranges, read_sorted_rows
from movielens_assets.ratings.statistics import LogStatistics
from movielens_assets.ratings.writing import SortedLog
from movielens_assets.store import Store

_MOST_TASKS = 256  # each task returns a row for every movie, which the driver has to merge
_FEWEST_TASKS = 16
_USUAL_RANGES_PER_TASK = 4
_JOINED_RANGES = 8  # an update reads few of a range's users, so it takes this many ranges as one
_LARGEST_UPDATED_SHARE = 1 / 3  # of the users. An update reads them twice, so for more it doesn't pay.


class LocatedRange(NamedTuple):
    """Says where the rows of a range of users lie."""

    users: UserRange
    spans: Sequence[BlockSpan]  # in the whole log
    new_spans: Sequence[BlockSpan]  # in the files that an update adds


@dataclass(frozen=True)
class StatisticsCollector:
    """Collects the statistics of a log, in tasks for threads or Ray workers.

    Attributes:
        store: The store that holds the sorted runs.
        rules: How the log's rows become steps.
        period_unit: Whether totals are by month or by day.
        known_files: In an update, how many of the first files the stored statistics cover. Otherwise 0.
    """

    store: Store
    rules: CleaningRules
    period_unit: PeriodUnit
    known_files: int = 0

    def collect(self, log: SortedLog, ranges: list[UserRange], runner: TaskRunner) -> LogStatistics:
        """Return the statistics of the whole log, by an update of the stored ones if that is quicker."""
        with suppress(DamagedFileError):
            earlier = self._version_to_update(log)
            if earlier is not None:
                known = LogStatistics.stored(earlier)
                updater = replace(self, known_files=len(earlier.manifest.pieces))
                joined = [(group[0][0], group[-1][1]) for group in batched(ranges, _JOINED_RANGES)]
                return LogStatistics.merged([known, *updater._run_tasks(log, joined, runner)])
        return LogStatistics.merged(self._run_tasks(log, ranges, runner))

    def _version_to_update(self, log: SortedLog) -> RawRatings | None:
        """Return the current raw ratings, if the log only adds files with a few users to them."""
        pointer = self.store.current(ASSET)
        if pointer is None:
            return None
        raw = RawRatings.open(self.store, ASSET, pointer.version)
        known_pieces = raw.manifest.pieces
        known_files = len(known_pieces)
        if known_pieces != log.pieces[:known_files]:
            return None
        # The version differs if other code made it, or if its files formed other tables.
        tables = self.rules.table_numbers[:known_files]
        if raw.version != raw_version(known_pieces, raw.manifest.sorted_runs, self.period_unit, tables):
            return None
        updated_users = sum(sorted_run.users for sorted_run in log.after_files(known_files))
        return raw if updated_users < _LARGEST_UPDATED_SHARE * len(raw.user_table) else None

    def _run_tasks(self, log: SortedLog, ranges: list[UserRange], runner: TaskRunner) -> list[LogStatistics]:
        new = log.after_files(self.known_files) if self.known_files else []
        spans = locate_ranges(log.to_read, ranges)
        located = list(map(LocatedRange, ranges, spans, locate_ranges(new, ranges)))
        usual_size = min(_USUAL_RANGES_PER_TASK, len(ranges) // _FEWEST_TASKS)
        batches = batched(located, max(usual_size, ceil(len(ranges) / _MOST_TASKS)))
        results = runner("Checking ratings", StatisticsCollector.collect_ranges, self, batches)
        return [result for result in results if result is not None]

    def collect_ranges(self, ranges: Sequence[LocatedRange]) -> LogStatistics | None:
        """Do one task: return what these ranges of users add to the statistics, or None for nothing."""
        parts = []
        for located in ranges:
            parts += self._changes_in(located) if self.known_files else self._all_in(located)
        return LogStatistics.merged(parts) if parts else None

    def _all_in(self, located: LocatedRange) -> list[LogStatistics]:
        has_several_files = len(self.rules.table_numbers) > 1
        rows = read_sorted_rows(self.store, located.spans, located.users, with_files=has_several_files)
        return [] if rows is None else [LogStatistics.of(rows, self.rules, self.period_unit)]

    def _changes_in(self, located: LocatedRange) -> list[LogStatistics]:
        """Return the negated old statistics of the users who are in new files, and then their new ones."""
        added = read_sorted_rows(self.store, located.new_spans, located.users)
        if added is None:
            return []
        users = added.user_id[group_starts(added.user_id)]
        rows = read_sorted_rows(self.store, located.spans, users, with_files=True)
        assert rows is not None and rows.file is not None  # they include the added rows
        now = LogStatistics.of(rows, self.rules, self.period_unit)
        old_rows = rows.take(np.flatnonzero(rows.file < self.known_files))
        if len(old_rows) == 0:
            return [now]
        return [LogStatistics.of(old_rows, self.rules, self.period_unit).negated(), now]
