"""Reads a holdout's rows: from the store if it has been saved, and otherwise by joining them."""

from collections import Counter
from collections.abc import Callable, Sequence

import pyarrow as pa

from movielens_assets.common.threads import map_in_threads
from movielens_assets.episodes.histories import Parts, StoredParts
from movielens_assets.episodes.holdout import HoldoutCounts, HoldoutManifest, HoldoutPlan, count_held_out


class HoldoutParts:
    """These parts hold just the held-out steps.

    Args:
        plan: The holdout's plan.
        join: Prepares the joins of the histories. It is called only if the store has no copy of them.

    Attributes:
        histories: Its part of the same number holds the same users' whole histories.
        stored: The holdout's manifest, once it is in the store.
    """

    histories: Parts

    def __init__(self, plan: HoldoutPlan, join: Callable[[], Parts]) -> None:
        self._plan = plan
        self._store = plan.snapshot.store
        self.stored: HoldoutManifest | None = plan.find_stored()
        if self.stored:
            self.histories = StoredParts(self._store, self.stored.history_files)
        elif plan.steps:
            self.histories = join()
        else:
            self.histories = StoredParts(self._store, [])

    def __len__(self) -> int:
        return len(self.histories)

    def read(self, number: int, columns: list[str]) -> pa.Table:
        """Read these columns of one part's held-out steps."""
        if self.stored:
            return StoredParts(self._store, self.stored.step_files).read(number, columns)
        window = self._plan.window
        return window.cut(self.histories.read(number, window.columns_for(columns))).select(columns)

    def that_may_hold(self, user_key: int) -> Sequence[int]:
        """List the numbers of the parts in which this user's episodes may be."""
        return self.histories.that_may_hold(user_key)

    def save(self) -> HoldoutManifest:
        """Store the holdout, unless it is stored already, and return its manifest.

        Parts without rows are not stored, so this may change the numbers of the others.
        """
        if self.stored is None:
            self.stored = self._plan.save(self.histories)
            self.histories = StoredParts(self._store, self.stored.history_files)
        return self.stored

    def counts(self) -> HoldoutCounts:
        """Count the episodes, users, new users, and steps whose movie the snapshot hasn't seen."""
        if self.stored and self.stored.counts:
            return self.stored.counts
        window = self._plan.window
        columns = window.columns_for(["user_id", "actions"])
        tables = map_in_threads(lambda number: self.histories.read(number, columns), range(len(self)))
        counts = (count_held_out(table, window) for table in tables if len(table))
        return HoldoutCounts(**sum(counts, Counter[str]()))
