"""Keeps the log of builds, which says which episodes and which recipe are a store's current ones.

A build that succeeds writes one record, as its last act. A run that fails or is stopped writes none, so
whatever it stored on the way changes nothing that is read. A snapshot's current episodes are those of its
latest record, and the store's recipe and raw versions are those of the latest record of all.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Self

from pydantic import Field

from movielens_assets.common.errors import DamagedFileError
from movielens_assets.store import legacy
from movielens_assets.store.records import (
    FORMAT_VERSION,
    Record,
    damaged_build,
    dump_record,
    now,
    parse_record,
)
from movielens_assets.store.store import INFO_KEY, Store

FOLDER = "builds"
_NONE = "none"


class SourceCounts(Record):
    """These are counts of a snapshot's source rows, which can change without changing its episodes."""

    ratings_read: int = 0
    duplicates: int = 0
    ratings_lost: int = 0  # since the build before
    unknown_users: int = 0
    unknown_movies: int = 0
    ratings_per_period: dict[str, int] = Field(default_factory=dict)


class StoreState(Record):
    """Holds the recipe and the raw versions that a store's next build starts from."""

    recipe: dict[str, Any]
    raw: dict[str, str]


class BuildRecord(Record):
    """A build record names everything that one successful build made and used.

    Attributes:
        period: The snapshot. It is None if the run only changed the store's recipe.
        episodes: The version of its episodes. It is None if a backfill left the snapshot empty.
        recipe: The recipe's keys.
        raw: The versions of `raw_users`, `raw_movies` and `raw_ratings`.
        ratings_as_of: The version of that asset, which tells whether other ratings would outdate this.
        reused: Whether the episodes were stored already.
        recipe_changes: How the recipe differs from the store's earlier one, in words.
        reading: What reading the source found, by topic.
        run_id: The Dagster run.
        scheduled: Whether a schedule or a sensor asked for the run.
        store_state: The store's recipe and raw versions after this build, if they are not the build's own. A
            concurrent run may have changed the recipe, and `forget` builds snapshots from older rows.
    """

    period: str | None = None
    episodes: str | None = None
    recipe: dict[str, Any]
    raw: dict[str, str]
    ratings_as_of: str | None = None
    counts: SourceCounts = Field(default_factory=SourceCounts)
    reused: bool = False
    recipe_changes: str = ""
    reading: dict[str, str] = Field(default_factory=dict)
    run_id: str | None = None
    scheduled: bool = False
    store_state: StoreState | None = None
    published: str = Field(default_factory=now)

    @property
    def store_recipe(self) -> dict[str, Any]:
        """Return the store's recipe after this build."""
        return self.store_state.recipe if self.store_state else self.recipe

    @property
    def store_raw(self) -> dict[str, str]:
        """Return the versions of the store's raw tables after this build."""
        return self.store_state.raw if self.store_state else self.raw


@dataclass(frozen=True)
class BuildEntry:
    """An entry is what a record's file name tells, so that most questions need no record to be read."""

    number: int
    period: str | None
    episodes: str | None

    @property
    def key(self) -> str:
        """Return the record's place in the store."""
        return f"{FOLDER}/{self.number:08}_{self.period or _NONE}_{self.episodes or _NONE}.json"

    @classmethod
    def from_key(cls, key: str) -> Self | None:
        """Read a file's name. Return None for a file that is no record, such as an unfinished one."""
        path = PurePosixPath(key)
        parts = path.stem.split("_")
        if path.suffix != ".json" or len(parts) != 3 or not parts[0].isdecimal():
            return None
        period, episodes = (None if part == _NONE else part for part in parts[1:])
        return cls(int(parts[0]), period, episodes)


class BuildLog:
    """A build log lists a store's records as they stood when it was opened.

    Records are ordered by a number and not by a clock, because the machines that share a store may disagree
    about the time. Builds that finish together may take the same number, and then their names decide.

    Attributes:
        entries: Every record, oldest first.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        listed = (BuildEntry.from_key(key) for key in sorted(store.files.sizes(FOLDER)))
        self.entries = [entry for entry in listed if entry]
        self._converted: dict[BuildEntry, bytes] = {}

        info: dict[str, Any] = {}
        with suppress(DamagedFileError):
            info = store.fields(INFO_KEY) or {}
        self._is_old_format = bool(info) and info["format_version"] < FORMAT_VERSION
        if self._is_old_format or not self.entries:
            self._convert_old_pointers(info)

    def _convert_old_pointers(self, info: dict[str, Any]) -> None:
        """Turn an older format's pointers into build records, in memory. `upgrade` writes them."""
        builds = legacy.old_builds(self.store.fields, self.store.files.sizes, info)
        for number, (period, episodes, fields) in enumerate(builds, 1):
            data = b"damaged" if fields is None else dump_record(BuildRecord.model_validate(fields))
            self._converted[BuildEntry(number, period, episodes)] = data
        self.entries = list(self._converted)

    @property
    def is_upgraded(self) -> bool:
        """Tell whether the store is in today's format, so that older pointers no longer count."""
        return not (self._is_old_format or self._converted)

    def upgrade(self) -> None:
        """Bring a store of an earlier format up to date, before anything in it changes.

        The old pointers stay in force until `store.json` is written, so an interruption does no harm.
        """
        for entry, data in self._converted.items():
            self.store.files.write(entry.key, data)
        if self._is_old_format:
            self.store.put(INFO_KEY, self.store.info())

    # Reading

    def read(self, entry: BuildEntry) -> BuildRecord:
        """Read one record."""
        data = self._converted.get(entry) or self.store.files.read(entry.key) or b""
        try:
            return parse_record(data, self.store.url, entry.key, BuildRecord)
        except DamagedFileError:
            is_current = entry == self.entries[-1] or entry in self.current.values()
            raise damaged_build(self.store.url, entry.key, entry.period, is_current=is_current) from None

    def latest(self) -> BuildRecord | None:
        """Read the record that holds the store's recipe and raw versions, if there is any."""
        return self.read(self.entries[-1]) if self.entries else None

    def newest_first(self) -> Iterator[BuildRecord]:
        """Read the sound records, from the latest backwards."""
        for entry in reversed(self.entries):
            with suppress(DamagedFileError):
                yield self.read(entry)

    @cached_property
    def current(self) -> dict[str, BuildEntry]:
        """Map each snapshot that has episodes to its latest record, in order of time."""
        latest = {entry.period: entry for entry in self.entries if entry.period}
        return {period: latest[period] for period in sorted(latest) if latest[period].episodes}

    @property
    def periods(self) -> list[str]:
        """List the snapshots that have episodes, oldest first."""
        return list(self.current)

    def versions(self, period: str | None = None) -> list[BuildEntry]:
        """List the latest record of each version of each snapshot, or of one, by snapshot and then by age."""
        latest = {(entry.period, entry.episodes): entry for entry in self.entries if entry.episodes}
        chosen = [entry for entry in latest.values() if period in (None, entry.period)]
        return sorted(chosen, key=lambda entry: (entry.period, entry.key))

    # Writing

    def append(self, record: BuildRecord) -> None:
        """Write a record after all that this log lists. Open the log again to see it."""
        number = self.entries[-1].number + 1 if self.entries else 1
        self.upgrade()
        self.store.put(BuildEntry(number, record.period, record.episodes).key, record)

    def withdraw(self, period: str) -> bool:
        """Leave a snapshot without episodes, and tell whether it had any. Its versions stay listed."""
        latest = self.latest()
        if latest is None or period not in self.current:
            return False
        self.append(BuildRecord(period=period, recipe=latest.store_recipe, raw=latest.store_raw))
        return True
