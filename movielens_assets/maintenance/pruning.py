"""Puts together what `prune`, or a scheduled run's tidying, removes from a store."""

from dataclasses import dataclass

import numpy as np

from movielens_assets.common.errors import StoreError
from movielens_assets.common.periods import parse_period
from movielens_assets.episodes.beginnings import COUNTS_ASSET
from movielens_assets.episodes.records import ASSET as EPISODES
from movielens_assets.maintenance import policies
from movielens_assets.maintenance.compaction import Compactor
from movielens_assets.maintenance.stored_rows import raw_ratings_of_snapshots
from movielens_assets.policies.options import name_and_protocol
from movielens_assets.store import BuildLog, Store
from movielens_assets.store.garbage import Removal, plan_removals, remove

# Only builds read these assets' old versions, so a scheduled run removes the unused ones without being asked.
_BUILD_INPUTS = frozenset(
    {"rating_runs", "raw_ratings", "raw_users", "raw_movies", "encoded_users", COUNTS_ASSET}
)


@dataclass(frozen=True)
class Retention:
    """Says which versions, snapshots and policies to remove. The policy that is being served always stays.

    With the defaults, pruning removes only what interrupted runs left, and files that a later snapshot holds.

    Attributes:
        keep_versions: How many of each snapshot's latest versions to keep. None keeps all.
        before: The snapshots before this period go, with what was derived from them.
        policy: The policies of this name go.
        keep_policies: All but this many of the latest policies go.
    """

    keep_versions: int | None = None
    before: str | None = None
    policy: str | None = None
    keep_policies: int | None = None

    @property
    def loses_anything(self) -> bool:
        """Tell whether this removes anything that can be opened today."""
        return self != Retention()


def first_kept_period(store: Store, count: int) -> str | None:
    """Return the first of the last `count` periods, counting back from the newest snapshot."""
    periods = BuildLog(store).periods
    return str(np.datetime64(periods[-1]) - (count - 1)) if periods else None


class Pruner:
    """A pruner plans removals, and carries out those that were agreed to. It needs the exclusive lease.

    Args:
        store: The store.
        retention: Which versions, snapshots and policies to remove.
        scheduled: Whether this is a scheduled run's tidying, which leaves alone what people have made.
    """

    def __init__(self, store: Store, retention: Retention, *, scheduled: bool = False) -> None:
        self._store = store
        self._retention = retention
        self._scheduled = scheduled
        self._compactor = Compactor(store, scheduled=scheduled)
        if retention.before:
            parse_period(retention.before, store.info().period_unit)
            if retention.before > max(BuildLog(store).periods, default=retention.before):
                raise StoreError(
                    f"Every snapshot is before {retention.before}. To remove them all, delete the store."
                )
        if retention.policy:
            policies.require_removable(store, retention.policy)

    def plan(self) -> list[Removal]:
        """List what would be removed, in order."""
        files = self._unused_files()
        prefix = f"assets/{EPISODES}/"
        manifests = [key for each in files for key in each.keys if key.endswith("/manifest.json")]
        leaving = frozenset(key.split("/")[2] for key in manifests if key.startswith(prefix))
        return [*self._policies(), *files, *self._compactor.plan(leaving)]

    def carry_out(self, agreed: list[Removal] | None = None) -> list[Removal]:
        """Plan again, carry out the removals that are in `agreed`, and return what was removed.

        Without `agreed`, all are carried out. Versions that are unused afterwards are removed too, if the
        retention removes any versions, snapshots or policies.
        """
        removals = [removal for removal in self.plan() if agreed is None or removal in agreed]
        if self._retention.before:
            policies.store_training_records(self._store)
        remove(self._store, removals)
        policies.repoint_policies(self._store)
        # Some versions were needed only by a policy that has now gone, or a window that has moved.
        freed = self._unused_files() if self._retention.loses_anything and removals else []
        remove(self._store, freed)
        return removals + freed

    def _unused_files(self) -> list[Removal]:
        retention = self._retention
        removes_unused = retention.keep_versions is not None or retention.before is not None
        return plan_removals(
            self._store,
            superseded=removes_unused or self._scheduled,
            keep_versions=retention.keep_versions,
            before=retention.before,
            only_assets=None if removes_unused or not self._scheduled else _BUILD_INPUTS,
            kept=[("raw_ratings", each) for each in raw_ratings_of_snapshots(self._store, retention.before)],
        )

    def _policies(self) -> list[Removal]:
        retention = self._retention
        if not (retention.before or retention.policy or retention.keep_policies):
            return []
        stored = [
            (each.manifest.as_of, name_and_protocol(group)[0])
            for each, group in policies.stored_policies(self._store)
        ]
        latest = stored[-retention.keep_policies :] if retention.keep_policies else stored

        def goes(period: str, name: str) -> bool:
            is_too_old = period < (retention.before or "")
            is_one_too_many = retention.keep_policies is not None and (period, name) not in latest
            return is_too_old or is_one_too_many or name == retention.policy

        return policies.plan_policy_removals(self._store, goes)
