"""Reads published episodes, without Dagster or Ray."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, to_arrow
from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.ids import Id, id_keys
from movielens_assets.common.periods import period_end
from movielens_assets.common.threads import map_in_threads
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import Encoders, Feature, FeatureTable
from movielens_assets.encoders.dated import latest_rows, rows_before
from movielens_assets.episodes import holdout
from movielens_assets.episodes.frames import catalogue_frame, step_table
from movielens_assets.episodes.histories import Parts
from movielens_assets.episodes.holdout import HoldoutCounts, HoldoutManifest, HoldoutPlan
from movielens_assets.episodes.holdout_parts import HoldoutParts
from movielens_assets.episodes.own_files import own_files
from movielens_assets.episodes.random_access import RandomAccess
from movielens_assets.episodes.ray_data import read_with_ray
from movielens_assets.episodes.records import ASSET, EpisodesManifest, find_episodes
from movielens_assets.episodes.schema import Episode, episode_row, episode_schema, split_episodes
from movielens_assets.episodes.snapshot_parts import SnapshotParts
from movielens_assets.episodes.window import TimeWindow
from movielens_assets.ratings.bucket import NANO
from movielens_assets.ratings.raw_tables import RawTables
from movielens_assets.store import BuildRecord, Store

if TYPE_CHECKING:
    import pandas as pd
    import ray.data


class EpisodeReader:
    """A reader shows a time window over its users' histories, as episodes in order of user and then time.

    A snapshot's reader shows its histories whole. A holdout's reader shows only the steps after the snapshot,
    and the earlier steps still shape its states. Rows are read a part at a time, so memory stays small.

    Attributes:
        store: The store that holds the episodes.
        record: The build record of the snapshot.
        manifest: The manifest of the snapshot's episodes.
        as_of: The snapshot's period, such as "2000-12".
        version: The name of these episodes' content.
        steps: How many steps the window holds.
        recipe: The recipe that the episodes were built with.
        observation_names: The name of each value in a row of `obs`.
        log_kind: "choices" if a step is what the user chose, or "offers" if it is what the system offered.
        allows_repeats: Whether a movie that a user has seen may be recommended again.
        has_propensities: Whether the log says with what probability each movie was offered.
        window: The span of the histories that is shown. For a snapshot it is unbounded, because
            `SnapshotParts` has already cut any shared files at the snapshot's end.
        until: A holdout's last period, if it was given one.
    """

    def __init__(self, store: Store, record: BuildRecord, holdout_plan: HoldoutPlan | None = None) -> None:
        self.store = store
        self.record = record
        self.manifest = store.manifest(ASSET, str(record.episodes), EpisodesManifest)
        self.as_of = str(record.period)
        self.observation_names = self.manifest.observation_names
        self.log_kind = self.manifest.log_kind
        self.allows_repeats = self.manifest.allows_repeats
        self.has_propensities = self.manifest.has_propensities
        self._holdout_plan = holdout_plan

        # `_parts` hold just the steps to show. For a holdout, `_holdout_parts` is the same object.
        self._parts: Parts
        self._holdout_parts: HoldoutParts | None = None
        if holdout_plan is None:
            self.version = self.manifest.version
            self.steps = self.manifest.steps
            self.recipe = Recipe(**record.recipe)
            self.until = None
            self.window = TimeWindow()
            self._raw = RawTables(store, record.raw)
            self._parts = SnapshotParts.of(store, self.manifest)
        else:
            self.version = holdout_plan.version
            self.steps = holdout_plan.steps
            self.recipe = holdout_plan.recipe
            self.until = holdout_plan.until
            self.window = holdout_plan.window
            self._raw = holdout_plan.tables
            self._parts = self._holdout_parts = HoldoutParts(
                holdout_plan, lambda: holdout_plan.joined_histories(self.user_features, self.movie_features)
            )

    def __repr__(self) -> str:
        kind = "synthetic " if self.synthetic else ""
        if self.is_holdout:
            return f"<{self.steps:,} {kind}held-out steps {self.span}>"
        return f"<{len(self):,} {kind}episodes, {self.steps:,} steps, {self.span}, version {self.version}>"

    # What these episodes are

    @property
    def synthetic(self) -> bool:
        """Tell whether the log is the demo or a simulated one."""
        return self.store.info().synthetic

    @property
    def span(self) -> str:
        """Say in words which ratings these are, such as "as of 2000-12"."""
        return self._holdout_plan.span if self._holdout_plan else f"as of {self.as_of}"

    @property
    def end_time(self) -> int:
        """Return the nanosecond before which the snapshot's steps lie, and at which its holdout starts."""
        return self.manifest.end_time or period_end(self.as_of) * int(NANO)

    @cached_property
    def schema(self) -> pa.Schema:
        """Return the columns of the Parquet files and of `tables`."""
        if self._holdout_plan:
            return self._holdout_plan.schema
        has_text_users = isinstance(self._holder_manifest.files[0].first_user, str)
        return episode_schema(
            has_text_users,
            self.encoders.movie_encoder.has_text_ids,
            self.has_propensities,
            context=self.encoders.context_encoder.features,
            has_requests=self.manifest.has_requests,
            has_feedback=self.manifest.credit is not None,
        )

    @cached_property
    def encoders(self) -> Encoders:
        """Open the snapshot's `user_encoder`, `movie_encoder`, `context_encoder` and `rating_scaler`."""
        if self._holdout_plan:
            return self.snapshot.encoders
        return Encoders.open(self.store, self.manifest.uses)

    @cached_property
    def first_user(self) -> Id:
        """Return the id of the snapshot's first user, as an example for messages."""
        if self.manifest.files:
            return self.manifest.files[0].first_user
        first: Id = next(self.snapshot.tables(["user_id"]))["user_id"][0].as_py()
        return first

    @property
    def movie_count(self) -> int:
        """Count the movies that the snapshot's steps name."""
        return self.manifest.movies

    @property
    def features(self) -> list[Feature]:
        """List the features of the users, the movies and the events, in the order of a row of `obs`."""
        return self.encoders.features

    @cached_property
    def user_features(self) -> FeatureTable:
        """Encode the users, to look up as of any time. No row is dated after these episodes' last period."""
        return FeatureTable.of(
            self.encoders.user_encoder.transform(self._up_to_the_end(self._raw.users.table))
        )

    @cached_property
    def movie_features(self) -> FeatureTable:
        """Encode the movies, with their availability, as `user_features` does the users."""
        return FeatureTable.of(
            self.encoders.movie_encoder.transform(self._up_to_the_end(self._raw.movies.table))
        )

    @cached_property
    def listed_users(self) -> pa.Table:
        """Open the source's users table, which may have no rows. A dated one gives each user's last row."""
        return latest_rows(self._up_to_the_end(self._raw.users.table))

    @cached_property
    def listed_movies(self) -> pa.Table:
        """Open the source's movies table, which may have no rows. A dated one gives each movie's last row."""
        return latest_rows(self._up_to_the_end(self._raw.movies.table))

    def _up_to_the_end(self, table: pa.Table) -> pa.Table:
        """Drop the rows of a dated table that are dated after these episodes' last period."""
        return rows_before(
            table, self._holdout_plan.tables_end if self._holdout_plan else period_end(self.as_of)
        )

    @cached_property
    def movies(self) -> "pd.DataFrame":
        """Return the whole catalogue: `movie_id`, `title`, `genres`, and `action`, which is 0 if unrated."""
        return catalogue_frame(self.encoders.movie_encoder, self.listed_movies)

    # Episodes

    def __len__(self) -> int:
        return self.holdout_counts.episodes if self.is_holdout else self.manifest.episodes

    def __iter__(self) -> Iterator[Episode]:
        for table in self.tables():
            yield from split_episodes(table)

    def __getitem__(self, index: int) -> Episode:
        """Return the episode at this place in the order of iteration. The last few parts stay decoded."""
        position = range(len(self))[index]
        return next(split_episodes(self._single_episodes.at(position)))

    @cached_property
    def _single_episodes(self) -> RandomAccess:
        # It gets a copy, whose parts keep their numbers if the holdout is saved later.
        return RandomAccess(copy(self._parts), self.schema.names)

    def of_user(self, user_id: Id) -> list[Episode]:
        """Return one user's episodes, oldest first. A user who has none is an error."""
        key = int(id_keys(str(user_id)))
        for number in self._histories.that_may_hold(key):
            table = self.read_part(number)
            is_user = id_keys(table["user_id"]) == key
            if is_user.any():
                return list(split_episodes(table.filter(to_arrow(is_user))))

        message = f"User {user_id} has no episode {self.span}."
        if self.is_holdout:
            raise StoreError(message)
        if isinstance(self.first_user, str) or not self.manifest.files:
            raise StoreError(f"{message} One that has is {self.first_user}.")
        last_user = self.manifest.files[-1].last_user
        raise StoreError(f"{message} Its user ids lie between {self.first_user} and {last_user}.")

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each step, with its episode, `t`, its own columns and the state before it."""
        movies = self.movie_features if self.encoders.movie_encoder.numbers else None
        steps = [step_table(table, self.observation_names, movies) for table in self.tables()]
        frame: pd.DataFrame = pa.concat_tables(steps).to_pandas()
        return frame

    # Arrow tables

    @property
    def part_count(self) -> int:
        """Count the parts that the rows come in."""
        return len(self._parts)

    def read_part(
        self, number: int, columns: list[str] | None = None, *, stored_obs: bool = True
    ) -> pa.Table:
        """Read the window's episodes in one part, which may have none.

        Args:
            number: Which part, counted from 0.
            columns: The columns to read. By default all are read.
            stored_obs: Whether to read `obs`, which is most of the data.
        """
        names = [name for name in columns or self.schema.names if stored_obs or name != "obs"]
        return self._parts.read(number, names)

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield the episodes as Arrow tables. The next are decoded while the caller works on this one."""
        if self.steps == 0:
            return iter([self.schema.empty_table().select(columns or self.schema.names)])
        return filter(len, map_in_threads(lambda part: self.read_part(part, columns), range(self.part_count)))

    def read_histories(self, number: int) -> pa.Table:
        """Read the whole histories of one part's users, without `obs`. States are made from these."""
        return self._histories.read(number, self._history_columns)

    def history_tables(self) -> Iterator[pa.Table]:
        """Yield `read_histories` of each part that has any rows."""
        return filter(len, map_in_threads(self.read_histories, range(self.part_count)))

    def histories_of(self, user_keys: Array) -> Iterator[pa.Table]:
        """Yield the rows of `read_histories` that these users have, reading only the parts that hold them."""
        if len(user_keys) < self.part_count:
            numbers = sorted(
                {part for key in user_keys.tolist() for part in self._histories.that_may_hold(key)}
            )
        else:
            numbers = list(range(self.part_count))

        def read(number: int) -> pa.Table:
            table = self.read_histories(number)
            return table.take(to_arrow(np.flatnonzero(np.isin(id_keys(table["user_id"]), user_keys))))

        return filter(len, map_in_threads(read, numbers) if len(numbers) > 1 else map(read, numbers))

    def whole_episode(self, episode: Episode) -> pa.Table:
        """Return an episode as a row of `read_histories`, with any steps from before the window."""
        if not self.is_holdout:
            return episode_row(episode)
        row = self._single_histories.find(int(id_keys(episode.user_id)), episode.episode_id)
        if row is None:
            raise StoreError(f"Episode {episode.episode_id} has no step {self.span}.")
        return row

    @property
    def _histories(self) -> Parts:
        """Return the parts of whole histories, which also have the steps from before the window."""
        return self._parts if self._holdout_parts is None else self._holdout_parts.histories

    @property
    def _history_columns(self) -> list[str]:
        return [name for name in self.schema.names if name != "obs"]

    @cached_property
    def _single_histories(self) -> RandomAccess:
        # A loop over the episodes asks for one part many times, and then for the next.
        return RandomAccess(self._histories, self._history_columns, most_bytes=0)

    # Files

    @property
    def files(self) -> list[str]:
        """List Parquet files that hold just these episodes, after writing them if they don't exist yet.

        They stay until `prune`, even if the snapshot could share a later one's files.
        """
        return self.file_urls(pin=True)

    @property
    def folder(self) -> str:
        """Return the folder that holds `files` and nothing else."""
        files = self.files
        return files[0].rpartition("/")[0] if files else self.store.version_url(holdout.ASSET, self.version)

    @property
    def existing_folder(self) -> str | None:
        """Return the folder of a snapshot's own files, or None if it only shares a later snapshot's."""
        files = self.manifest.files
        return self.store.file_url(files[0]).rpartition("/")[0] if files else None

    def file_urls(self, *, pin: bool) -> list[str]:
        """List Parquet files that hold just these episodes, after writing them if they don't exist yet.

        Without `pin`, a scheduled run may remove a snapshot's files once no run has the store open.
        """
        if self._holdout_parts is not None:
            files = self._holdout_parts.save().step_files
        else:
            self.manifest = own_files(self.store, self.version, self.schema.names, pin=pin)
            files = list(self.manifest.files)
        return [self.store.file_url(file) for file in files]

    def verify(self) -> None:
        """Check a stored holdout's files, or otherwise the snapshot's, against their checksums."""
        stored_holdout = None if self._holdout_parts is None else self._holdout_parts.stored
        self.store.verify(stored_holdout or self._holder_manifest)

    @property
    def _holder_manifest(self) -> EpisodesManifest:
        """Return the manifest of the files that hold the snapshot: its own, or those that it shares."""
        return SnapshotParts.of(self.store, self.manifest).holder

    def to_ray(self, *, pin: bool = True, **read_options: Any) -> "ray.data.Dataset":
        """Return a lazy Ray Dataset with a row for each episode.

        If no Ray is running, this starts a quiet embedded one for the rest of the program.

        Args:
            pin: Whether the files that it reads stay until `prune`, as `files` do.
            **read_options: Further arguments of `ray.data.read_parquet`.
        """
        urls = self.file_urls(pin=pin)
        self.verify()  # Ray's reader knows nothing of the checksums
        return read_with_ray(self.store, urls, **read_options)

    # The holdout

    def holdout(self, until: str | None = None) -> Self:
        """Return the ratings that came after the snapshot, with the same readers and exports.

        An episode that began in the snapshot has only its later steps, and their states know the earlier
        ones. The holdout may have no steps.

        Args:
            until: The holdout's last period. By default it runs to the end of the log.
        """
        return type(self)(self.store, self.record, HoldoutPlan.after(self.snapshot, until))

    @property
    def is_holdout(self) -> bool:
        """Tell whether these are the steps after a snapshot, and not the snapshot's own."""
        return self._holdout_plan is not None

    @property
    def snapshot(self) -> "EpisodeReader":
        """Return the episodes that the encoders were fitted on: these, unless they are a holdout."""
        return self._holdout_plan.snapshot if self._holdout_plan else self

    @property
    def advice(self) -> str:
        """Say what to do if nothing is held out after the snapshot."""
        return (self._holdout_plan or HoldoutPlan.after(self, None)).advice()

    @cached_property
    def holdout_counts(self) -> HoldoutCounts:
        """Count a holdout's episodes, users, new users, and steps whose movie the snapshot hasn't seen."""
        return HoldoutCounts() if self._holdout_parts is None else self._holdout_parts.counts()

    def save(self, store: Store, asset: str) -> None:
        """Store a holdout, unless it is stored already. From then on it is read, and no longer joined.

        With `open`, this makes a holdout an `Artifact`. It always goes to its own store and asset.
        """
        if self._holdout_parts is not None:
            self._holdout_parts.save()

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Open a stored holdout. One that the store's ratings would no longer give is refused."""
        try:
            stored = store.manifest(asset, version, HoldoutManifest)
            opened = cls(store, find_episodes(store, stored.as_of, stored.episodes_version)).holdout(
                stored.until
            )
        except DamagedFileError:
            opened = None
        if opened is None or opened.version != version:
            raise StoreError(f"{asset} is older than the ratings. Materialize it again.")
        return opened
