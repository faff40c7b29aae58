"""Replaces an earlier version's own files with a window on a later version's.

A version's files are given up only after every value in them has been compared with what the window shows.
The version whose files a window reads is its *holder*.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from movielens_assets.common import progress
from movielens_assets.common.arrays import list_lengths, list_values
from movielens_assets.common.errors import StoreError
from movielens_assets.common.threads import batched, map_in_threads
from movielens_assets.episodes.beginnings import SMALLEST_SHARE
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import ASSET, EpisodesManifest, SharedFiles, pin_key
from movielens_assets.episodes.snapshot_parts import SnapshotParts, window_up_to
from movielens_assets.episodes.times import step_times
from movielens_assets.store import BuildLog, Store, digest
from movielens_assets.store.garbage import Removal
from movielens_assets.store.store import version_key

# A scheduled run leaves this many of the newest versions alone, since trainers may have just been given them.
_NEWEST_KEPT = 2
# A window on a window costs a read of each manifest on the way, so long chains are shortened.
_LONGEST_CHAIN = 8
# The parts of two versions seldom end at the same users, so a part at the edge of a task is decoded twice.
_PARTS_PER_TASK = 10
_LABEL = "Comparing snapshots"


class Compactor:
    """A compactor plans which versions can share files. It remembers its comparisons for the next plan.

    Args:
        store: The store.
        scheduled: Whether this is a scheduled run's tidying. That touches only versions that scheduled runs
            built, and leaves the newest two, and any whose files someone has asked for.
    """

    def __init__(self, store: Store, *, scheduled: bool = False) -> None:
        self._store = store
        self._scheduled = scheduled
        self._shared_ends: dict[tuple[str, str], int | None] = {}

    def plan(self, leaving: frozenset[str] = frozenset()) -> list[Removal]:
        """List the versions that can give up their files. Those that are `leaving` the store are ignored."""
        log = BuildLog(self._store)
        spared = self._spared(log)
        current = {entry.episodes for entry in log.current.values()}
        removals: list[Removal] = []
        for versions in _by_recipe(log, current, leaving):
            removals += self._plan_group(versions, spared, current)
        return removals

    def _spared(self, log: BuildLog) -> set[str]:
        """Return the versions that keep their own files. Only a scheduled run spares any."""
        if not self._scheduled:
            return set()
        records = [record for record in log.newest_first() if record.episodes]
        newest = list(dict.fromkeys(str(record.episodes) for record in records))[:_NEWEST_KEPT]
        by_hand = {str(record.episodes) for record in records if not record.scheduled}
        pinned = {key.rpartition("/")[2] for key in self._store.files.sizes(pin_key("").rstrip("/"))}
        return {*newest, *by_hand, *pinned}

    def _plan_group(
        self, versions: list[EpisodeReader], spared: set[str], current: set[str | None]
    ) -> Iterator[Removal]:
        """Plan for the versions of one recipe, which come latest first.

        Each is compared with the latest, and then with the last one that had to keep its files. That one
        takes over where, say, a new genre has made all later observations wider.
        """
        holders: list[EpisodeReader] = []
        # Once a window has moved to other files, every earlier window on the same files can follow it.
        moved_to: dict[str, SharedFiles] = {}
        for done, episodes in enumerate(versions):
            progress.report(_LABEL, done, len(versions))
            manifest, parts = episodes.manifest, SnapshotParts.of(self._store, episodes.manifest)
            if manifest.files:
                shared = None if episodes.version in spared else self._find_shared(episodes, holders)
                if shared:
                    yield self._sharing(episodes, shared)
                    continue
                if self._scheduled and holders and episodes.version not in spared:
                    # What differs from today's episodes will differ from tomorrow's. So this removal deletes
                    # nothing, and only pins the version, which stops scheduled runs from comparing it again.
                    yield Removal(
                        f"pin of episodes {episodes.version}", (), writes={pin_key(episodes.version): b""}
                    )
                holders = [*holders[:1], episodes]
            elif manifest.shared and (
                shared := self._better_holder(episodes, parts, holders, moved_to, current)
            ):
                yield self._sharing(episodes, shared)
        progress.report(_LABEL, len(versions), len(versions))

    def _better_holder(
        self,
        episodes: EpisodeReader,
        parts: SnapshotParts,
        holders: list[EpisodeReader],
        moved_to: dict[str, SharedFiles],
        current: set[str | None],
    ) -> SharedFiles | None:
        """Choose a new holder for a version that shares files already, or return None to leave it as it is.

        It moves if its holder is superseded, or is reached through a long chain of other versions.
        """
        end = int(parts.window.end or 0)
        holder = parts.holder.version
        if holder in moved_to and end <= moved_to[holder].end:
            return SharedFiles(version=moved_to[holder].version, end=end)
        # Correcting recent rows supersedes a holder. Earlier snapshots may still match the version that
        # replaced it, and moving them there lets the old holder be pruned.
        if not self._scheduled and holder not in current:
            shared = self._find_shared(episodes, [each for each in holders if each.version != holder], end)
            if shared:
                moved_to[holder] = shared
                return shared
        if _chain_length(self._store, episodes.manifest) > _LONGEST_CHAIN:
            return SharedFiles(version=holder, end=end)
        return None

    def _find_shared(
        self, episodes: EpisodeReader, holders: list[EpisodeReader], end: int | None = None
    ) -> SharedFiles | None:
        """Return a window on the first holder that gives exactly these episodes, or None if none does."""
        for holder in holders:
            pair = episodes.version, holder.version
            if pair not in self._shared_ends:
                self._shared_ends[pair] = None
                with suppress(StoreError):  # a damaged version is neither shared nor given up
                    self._shared_ends[pair] = _end_if_beginning(episodes, holder, end)
            if (found := self._shared_ends[pair]) is not None:
                return SharedFiles(version=holder.version, end=found)
        return None

    def _sharing(self, episodes: EpisodeReader, shared: SharedFiles) -> Removal:
        """Make the removal that turns a version into this window, and deletes its own files and its pin."""
        files = episodes.manifest.files
        return Removal(
            f"own files of episodes {episodes.version} of {episodes.as_of}, which {shared.version} holds too",
            (*(file.key for file in files), pin_key(episodes.version)),
            sum(file.size for file in files),
            writes={version_key(ASSET, episodes.version): episodes.manifest.sharing(shared)},
        )


def _by_recipe(
    log: BuildLog, current: set[str | None], leaving: frozenset[str]
) -> Iterator[list[EpisodeReader]]:
    """Group the sound versions by recipe.

    Within a group the latest snapshot comes first. Within a snapshot the current version comes first, and
    then those with the most steps.
    """
    groups: dict[str, list[EpisodeReader]] = defaultdict(list)
    for version, entry in {entry.episodes: entry for entry in log.versions()}.items():
        if version not in leaving:
            with suppress(StoreError):
                episodes = EpisodeReader(log.store, log.read(entry))
                groups[digest(episodes.record.recipe)].append(episodes)
    for group in groups.values():
        yield sorted(group, key=lambda each: (each.as_of, each.version in current, each.steps), reverse=True)


def _chain_length(store: Store, manifest: EpisodesManifest) -> int:
    length = 0
    while manifest.shared and length <= _LONGEST_CHAIN:
        manifest = store.manifest(ASSET, manifest.shared.version, EpisodesManifest)
        length += 1
    return length


def _end_if_beginning(earlier: EpisodeReader, later: EpisodeReader, end: int | None) -> int | None:
    """Return a time at which cutting `later` gives exactly `earlier`, or None if there is none.

    The time is `end` if that is given, and otherwise the moment after the last step of `earlier`.
    """
    if not SMALLEST_SHARE * later.steps <= earlier.steps <= later.steps:
        return None
    if (earlier.schema, earlier.observation_names) != (later.schema, later.observation_names):
        return None
    if end is None:
        end = 1 + max(int(step_times(table).max()) for table in earlier.tables(["timestamps", "nanoseconds"]))

    own = SnapshotParts.of(earlier.store, earlier.manifest)
    window = replace(
        SnapshotParts.of(later.store, later.manifest), window=window_up_to(end, earlier.manifest)
    )
    columns = earlier.schema.names

    def matching_steps(numbers: Sequence[int]) -> int | None:
        """Count the steps in these parts of the window, or return None if `earlier` has others."""
        count = 0
        expected = own.read_ranges(map(window.user_range, numbers), columns)
        for number, own_rows in zip(numbers, expected, strict=True):
            shown = window.read(number, columns)
            if len(shown) and not _are_equal(shown, own_rows):
                return None
            count += int(list_lengths(shown["actions"]).sum())
        return count

    steps = 0
    for count in map_in_threads(matching_steps, batched(range(len(window)), _PARTS_PER_TASK)):
        if count is None:
            return None
        steps += count
    # Equal counts show that `earlier` has no user that lies between the window's parts.
    return end if steps == earlier.steps else None


def _are_equal(one: pa.Table, other: pa.Table) -> bool:
    """Compare two tables of episodes. Unknown numbers are NaN, which Arrow takes to differ from itself."""
    if len(one) != len(other):
        return False
    for name in one.column_names:
        if one[name].equals(other[name]):
            continue
        if not pa.types.is_list(one[name].type) or "float" not in str(one[name].type):
            return False
        if not np.array_equal(list_lengths(one[name]), list_lengths(other[name])):
            return False
        if not np.array_equal(list_values(one[name]), list_values(other[name]), equal_nan=True):
            return False
    return True
