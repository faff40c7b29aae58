"""The ratings after a snapshot, as episodes whose states carry the earlier history."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import matrix_of, spans, to_numpy
from movielens_assets.common.errors import PolicyError, StoreError
from movielens_assets.common.ids import id_column, id_keys
from movielens_assets.common.periods import parse_period, period_end, unit_of
from movielens_assets.common.progress import report
from movielens_assets.common.sorting import find_sorted
from movielens_assets.common.threads import map_in_threads
from movielens_assets.episodes.join import EpisodeBatch, JoinTables, join_bucket
from movielens_assets.episodes.parquet import parquet_file
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import EpisodeFile, EpisodeListing
from movielens_assets.episodes.schema import Episode, read_parquet
from movielens_assets.episodes.staleness import later_ratings
from movielens_assets.ratings.bucket import Coded
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Store, StoredFile, version_of
from movielens_assets.store.versions import checksum

ASSET = "holdout_episodes"
_TRAINING_SHARE = 0.9


class HoldoutFile(EpisodeFile):
    bucket: int


class HoldoutManifest(EpisodeListing):
    asset: str = ASSET
    files: tuple[HoldoutFile, ...]
    as_of: str
    until: str | None
    episodes_version: str
    new_users: int
    unseen_steps: int


class Holdout(EpisodeReader):
    """The ratings that came after a snapshot, up to the end of `until`, on which policies are tested.

    They are joined on demand, in the snapshot's own codes, with ratings of the same time hidden. Minimum
    counts don't apply, since they would choose test ratings by what happens later. It may have no steps.
    """

    is_holdout = True

    def __init__(self, snapshot: EpisodeReader, until: str | None = None) -> None:
        if until is not None and parse_period(until, unit_of(snapshot.as_of)) <= snapshot.as_of:
            raise PolicyError(f"The holdout starts after {snapshot.as_of}, so it can't end with {until}.")
        reading = later_ratings(snapshot)
        raw, users, movies = reading.ratings, reading.users, reading.movies
        super().__init__(snapshot.store, snapshot.pointer)
        del self.manifest  # the snapshot's
        self._snapshot, self.until, self.first_time = snapshot, until, period_end(snapshot.as_of)
        self.recipe = snapshot.recipe.updated({"same_time": "hidden"})
        self.encoders = snapshot.encoders
        self.listed_users, self.listed_movies = users.table, movies.table
        self._ratings = Snapshot(raw, until or raw.last_period, self.recipe.ties == "file")
        self.steps = sum(
            totals.ratings for name, totals in self._ratings.periods.items() if name > self.as_of
        )
        inputs = snapshot.version, self.as_of, until, self._ratings.version, users.version, movies.version
        self.version = version_of(ASSET, *inputs)
        self._unsaved: dict[str, bytes] = {}
        self._decoded_history: dict[int, pa.Table] = {}

    def __repr__(self) -> str:
        return f"<{self.steps:,} {'synthetic ' * self.synthetic}held-out steps {self.span}>"

    @property
    def snapshot(self) -> EpisodeReader:
        return self._snapshot

    @property
    def span(self) -> str:
        return f"after {self.as_of}" + (f", up to the end of {self.until}" if self.until else "")

    @property
    def advice(self) -> str:
        """What to do about a holdout that has no steps."""
        totals = {name: month.ratings for name, month in self._ratings.raw.periods.items()}
        if following := [name for name in totals if name > self.as_of]:
            return f"No rating comes {self.span}, so nothing is held out. The next are from {following[0]}."
        if len(totals) == 1:
            return (
                f"All ratings are from {min(totals)}, so no snapshot splits them into earlier and later ones."
            )
        shares = np.cumsum(list(totals.values()))[:-1] / sum(totals.values())
        best = int(np.abs(shares - _TRAINING_SHARE).argmin())
        split = list(totals)[best]
        return (
            f"No rating comes after {self.as_of}, so nothing is held out. The nearest to a 90/10 split is "
            f"{split} ({shares[best]:.0%} before its end): use --as-of {split} with build, train "
            "and evaluate."
        )

    @property
    def schema(self) -> pa.Schema:
        return super().schema if self.steps else self.snapshot.schema

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        if self.steps:
            return super().tables(columns)
        return iter([self.schema.empty_table().select(columns or self.schema.names)])

    # The whole histories of its users, which states are cut from

    def history_tables(self) -> Iterator[pa.Table]:
        return (table for table in map_in_threads(self._history, self._buckets) if table is not None)

    def read_history(self, file: StoredFile) -> pa.Table:
        (own,) = (listed for listed in self.manifest.files if listed.checksum == file.checksum)
        return self._history(own.bucket)

    def whole_episode(self, episode: Episode) -> pa.Table:
        """With its steps in the snapshot. The last file stays decoded, for a loop over the episodes."""
        for file in self.manifest.files:
            if id_keys(file.first_user) <= id_keys(episode.user_id) <= id_keys(file.last_user):
                if file.bucket not in self._decoded_history:
                    self._decoded_history = {file.bucket: self.read_history(file)}
                table = self._decoded_history[file.bucket]
                if len(rows := np.flatnonzero(to_numpy(table["episode_id"]) == episode.episode_id)):
                    return table.slice(rows[0], 1)
        raise StoreError(f"Episode {episode.episode_id} has no step {self.span}.")

    @property
    def _buckets(self) -> range:
        return range(len(self._ratings.buckets) if self.steps else 0)

    def _history(self, number: int) -> pa.Table | None:
        batch = self._joined(number)
        return batch and read_parquet(parquet_file(batch), stored_obs=False)

    def _joined(self, number: int) -> EpisodeBatch | None:
        bucket = self._ratings.read(self._ratings.buckets[number])
        goes_on = bucket.timestamps[bucket.starts + bucket.lengths - 1] >= self.first_time
        if not goes_on.any():
            return None
        return join_bucket(bucket.where(bucket.per_rating(goes_on)), self._tables, self.recipe)

    @cached_property
    def _tables(self) -> JoinTables:
        """A movie that the snapshot hasn't seen has action 0, and still its genres."""
        users = self.encoders.user_encoder.transform(self.listed_users)
        movies, ids = self.encoders.movie_encoder.transform(self.listed_movies), self._ratings.movies.ids
        rows, is_known = find_sorted(id_keys(movies["movie_id"]), ids)
        return JoinTables(
            user_ids=id_keys(users["user_id"]),
            user_codes=matrix_of(users, 1, np.int32),
            movie_ids=ids,
            actions=to_numpy(movies["action"])[rows] * is_known,
            genres=matrix_of(movies, 3, np.uint8)[rows] * is_known[:, None],
            scaler=self.encoders.rating_scaler,
        )

    # Its own steps, as files like the episodes'. They stay in memory until their paths are needed.

    @cached_property
    def manifest(self) -> HoldoutManifest:  # type: ignore[override]
        stored = self.store.find(ASSET, self.version, HoldoutManifest)
        # Its files go by the numbers of buckets, which another reading of the same ratings may cut otherwise.
        if stored and all(file.name.startswith(self._ratings.raw.version) for file in stored.files):
            return stored
        files, totals = [], Counter[str]()
        for done, part in enumerate(map_in_threads(self._part, self._buckets), 1):
            if part:
                files.append(part[0])
                totals += part[1]
            report("Cutting the holdout", done, len(self._buckets))
        return HoldoutManifest(
            version=self.version,
            files=tuple(files),
            uses=self.encoders.versions,
            observation_names=self.observation_names,
            allows_repeats=self.allows_repeats,
            has_propensities=self.has_propensities,
            as_of=self.as_of,
            until=self.until,
            episodes_version=self.snapshot.version,
            episodes=totals["episodes"],
            steps=totals["steps"],
            users=totals["users"],
            new_users=totals["new_users"],
            unseen_steps=totals["unseen_steps"],
        )

    def _part(self, number: int) -> tuple[HoldoutFile, Counter[str]] | None:
        if (whole := self._joined(number)) is None:
            return None
        batch = _from_time(whole, self.first_time)
        data, name = parquet_file(batch), f"{self._ratings.raw.version}/part-{number:05}.parquet"
        self._unsaved[name] = data
        users, firsts = np.unique(whole.user_id, return_index=True)
        first_steps = (np.cumsum(whole.lengths) - whole.lengths)[firsts]
        counts = Counter(
            episodes=len(batch.lengths),
            steps=len(batch.timestamps),
            users=len(users),
            new_users=int((whole.timestamps[first_steps] >= self.first_time).sum()),
            unseen_steps=int(batch.actions.counts()[batch.actions.values == 0].sum()),
        )
        first, last = id_column(users[[0, -1]], batch.user_texts).to_pylist()
        span = {"first_user": first, "last_user": last, "bucket": number}
        return HoldoutFile(key=name, size=len(data), checksum=checksum(data), **span), counts

    def read_bytes(self, file: StoredFile) -> bytes | pa.Buffer:
        return self._unsaved.get(file.key) or self.store.read_file(file)

    @property
    def files(self) -> list[str]:
        self.save(self.store, ASSET)
        return super().files

    @property
    def folder(self) -> str:
        return super().folder if self.steps else self.store.version_url(ASSET, self.version)

    def save(self, store: Store, asset: str) -> None:
        manifest = self.manifest
        if self._unsaved or not manifest.files:
            stored = (
                store.put_file(asset, self.version, file.key, self.read_bytes(file))
                for file in manifest.files
            )
            files = tuple(
                old.model_copy(update=vars(new)) for old, new in zip(manifest.files, stored, strict=True)
            )
            self.manifest, self._unsaved = store.commit(manifest.model_copy(update={"files": files})), {}


def _from_time(batch: EpisodeBatch, first_time: int) -> EpisodeBatch:
    """The ends of the episodes, from their first step at or after this time."""
    ends, is_later = np.cumsum(batch.lengths), batch.timestamps >= first_time
    lengths = np.add.reduceat(is_later, ends - batch.lengths, dtype=np.int64)
    kept = np.flatnonzero(lengths)
    states = spans((ends - lengths)[kept] + kept, lengths[kept] + 1)

    def cut(name: str) -> Any:
        column = getattr(batch, name)
        rows = (
            states if name == "obs" else is_later if pa.types.is_list(batch.schema.field(name).type) else kept
        )
        return column.take(rows) if isinstance(column, Coded) else column[rows]

    return replace(batch, lengths=lengths[kept], **{name: cut(name) for name in batch.schema.names})
