"""Reads one version of a snapshot's episodes, from its own files or from those that it shares."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.ids import id_keys
from movielens_assets.episodes.histories import StoredParts
from movielens_assets.episodes.records import ASSET, EpisodesManifest
from movielens_assets.episodes.window import FinalState, TimeWindow
from movielens_assets.ratings.blocks import UserRange
from movielens_assets.store import Store


@dataclass(frozen=True)
class SnapshotParts:
    """Reads exactly one version's episodes, a part at a time.

    A version either has files of its own, or shares those of a later version. A shared part is cut at the
    window's end as it is read, so no caller ever sees a later step.

    Attributes:
        version: The version that the parts hold.
        holder: The manifest of the version whose files are read.
        window: What this version shows of those files.
    """

    store: Store
    version: str
    holder: EpisodesManifest
    window: TimeWindow

    @classmethod
    def of(cls, store: Store, manifest: EpisodesManifest) -> Self:
        """Find the files that hold a version. The version that it shares may in turn share another's."""
        if manifest.is_erased:
            raise StoreError(f"`forget` has erased the episodes of version {manifest.version}.")
        if manifest.shared is None:
            return cls(store, manifest.version, manifest, TimeWindow())
        holder = manifest
        while holder.shared:
            holder = store.manifest(ASSET, holder.shared.version, EpisodesManifest)
        return cls(store, manifest.version, holder, window_up_to(manifest.shared.end, manifest))

    @classmethod
    def open(cls, store: Store, version: str) -> Self:
        """Find the files that hold a version, as the store has them now."""
        return cls.of(store, store.manifest(ASSET, version, EpisodesManifest))

    def __len__(self) -> int:
        return len(self.holder.files)

    def that_may_hold(self, user_key: int) -> Sequence[int]:
        """List the part whose range of users holds this key, if there is one."""
        return StoredParts(self.store, self.holder.files).that_may_hold(user_key)

    def read(self, number: int, columns: list[str]) -> pa.Table:
        """Read these columns of one part, which may have no rows."""
        try:
            stored = StoredParts(self.store, self.holder.files).read(number, self.window.columns_for(columns))
        except DamagedFileError:
            # `prune` may have replaced these files with a window since the parts were opened.
            moved = self.open(self.store, self.version)
            if moved.holder.files == self.holder.files:
                raise
            return moved.read_users(*self.user_range(number), columns)
        return self.window.cut(stored).select(columns)

    def user_range(self, number: int) -> UserRange:
        """Return the keys of the first and the last user that a part can hold."""
        file = self.holder.files[number]
        return int(id_keys(file.first_user)), int(id_keys(file.last_user))

    def read_users(self, first: int, last: int, columns: list[str]) -> pa.Table:
        """Read these columns of the users whose keys lie from `first` to `last`."""
        return next(self.read_ranges([(first, last)], columns)).combine_chunks()

    def read_ranges(self, wanted: Iterable[UserRange], columns: list[str]) -> Iterator[pa.Table]:
        """Yield these columns for each of some ascending ranges of users. No part is decoded twice."""
        held = list(map(self.user_range, range(len(self))))
        with_users = list(dict.fromkeys([*columns, "user_id"]))
        read_part = lru_cache(maxsize=1)(partial(self.read, columns=with_users))
        for first, last in wanted:
            numbers = [number for number, (low, high) in enumerate(held) if low <= last and high >= first]
            # Where no part matches, any part gives an empty slice with the right columns.
            table = pa.concat_tables(map(read_part, numbers or [0]))
            keys = id_keys(table["user_id"])
            yield table[np.searchsorted(keys, first) : np.searchsorted(keys, last, "right")].select(columns)


def window_up_to(end: int, manifest: EpisodesManifest) -> TimeWindow:
    """Make the window that ends at this time, for episodes with this manifest's observations."""
    user_columns = sum(feature.table == "users" for feature in manifest.features)
    unknown_context = tuple(feature.unknown for feature in manifest.features if feature.table == "events")
    return TimeWindow(end=end, final_state=FinalState(user_columns, unknown_context))
