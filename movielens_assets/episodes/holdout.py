"""Plans and stores a holdout: the ratings that came after a snapshot, on which policies are tested.

They are joined in the snapshot's own codes, and ratings of the same time are hidden from each other. Minimum
counts don't apply, since they would choose test ratings by what happens later.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import list_lengths, list_values
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.periods import parse_period, period_end, unit_of
from movielens_assets.common.progress import report
from movielens_assets.common.sorting import group_starts
from movielens_assets.common.threads import map_in_threads
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import FeatureTable
from movielens_assets.encoders.dated import without_undated_availability
from movielens_assets.episodes.histories import JoinedParts, Parts, store_part
from movielens_assets.episodes.join import JoinTables
from movielens_assets.episodes.log_kind import keeping_kind
from movielens_assets.episodes.records import EpisodeFile
from movielens_assets.episodes.schema import episode_schema
from movielens_assets.episodes.staleness import later_ratings
from movielens_assets.episodes.window import TimeWindow
from movielens_assets.ratings.bucket import NANO
from movielens_assets.ratings.credit import CreditRule, steps_since
from movielens_assets.ratings.raw_tables import RawTables
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Manifest, Record, TableArtifact, version_of

if TYPE_CHECKING:
    from movielens_assets.episodes.reader import EpisodeReader

ASSET = "holdout_episodes"
_STEPS_FOLDER, _HISTORIES_FOLDER = "steps", "histories"
_TRAINING_SHARE = 0.9


class HoldoutCounts(Record):
    """These are the counts of a holdout that take a pass over its rows."""

    episodes: int = 0
    users: int = 0
    new_users: int = 0  # who have no rating in the snapshot
    unseen_steps: int = 0  # whose movie has no action in the snapshot


class HoldoutManifest(Manifest):
    """A stored holdout has two files for each part: its own steps, and its users' whole histories.

    `counts` is None in a manifest that lists no histories. Such a holdout is joined again when it is read.
    """

    asset: str = ASSET
    files: tuple[EpisodeFile, ...]
    as_of: str
    until: str | None
    episodes_version: str
    counts: HoldoutCounts | None = None

    @property
    def step_files(self) -> list[EpisodeFile]:
        """List the files of the held-out steps, which have the columns of the episodes."""
        return [file for file in self.files if file.name.startswith(_STEPS_FOLDER)]

    @property
    def history_files(self) -> list[EpisodeFile]:
        """List the files of the whole histories, which lack `obs`."""
        return [file for file in self.files if file.name.startswith(_HISTORIES_FOLDER)]


@dataclass(frozen=True)
class HoldoutPlan:
    """A holdout's plan names its ratings and its version. Making one reads no rating."""

    snapshot: "EpisodeReader"
    until: str | None
    tables: RawTables

    @classmethod
    def after(cls, snapshot: "EpisodeReader", until: str | None) -> "HoldoutPlan":
        """Plan the holdout of a snapshot, up to the end of the period `until`, or of the log."""
        if until is not None and parse_period(until, unit_of(snapshot.as_of)) <= snapshot.as_of:
            raise PolicyError(f"The holdout starts after {snapshot.as_of}, so it can't end with {until}.")
        return cls(snapshot, until, later_ratings(snapshot.store, snapshot.record))

    @cached_property
    def recipe(self) -> Recipe:
        """Return the snapshot's recipe, with ratings of the same time hidden."""
        recipe = keeping_kind(self.snapshot.recipe, self.snapshot.log_kind, self.tables.ratings)
        return recipe.updated({"same_time": "hidden"})

    @cached_property
    def ratings(self) -> Snapshot:
        """Return all ratings up to the holdout's end."""
        raw = self.tables.ratings
        return Snapshot(raw, self.until or raw.last_period, self.recipe.ties == "file")

    @property
    def credit(self) -> CreditRule | None:
        """Return the rule that settles offers at the holdout's end, if feedback is credited to them."""
        return CreditRule.of(self.ratings, self.recipe)

    @property
    def window(self) -> TimeWindow:
        """Return the window that starts where the snapshot's steps end."""
        return TimeWindow(self.snapshot.end_time)

    @cached_property
    def steps(self) -> int:
        """Count the held-out steps. With credit, that takes a pass over the ratings."""
        periods = self.ratings.periods
        later = sum(totals.ratings for period, totals in periods.items() if period > self.snapshot.as_of)
        credit, start = self.credit, self.window.start
        if later == 0 or credit is None:
            return later
        return sum(self.ratings.map_buckets(lambda bucket: int(steps_since(bucket, start, credit).sum())))

    @cached_property
    def version(self) -> str:
        """Name the holdout by all that decides its content."""
        snapshot, versions = self.snapshot, self.tables.versions
        movies = self.tables.movies.table
        joined = without_undated_availability(movies)
        movies_version = versions["raw_movies"] if joined is movies else TableArtifact(joined).version
        inputs = self.ratings.version, versions["raw_users"], movies_version
        return version_of(ASSET, snapshot.version, snapshot.as_of, self.until, *inputs)

    @property
    def tables_end(self) -> int:
        """Return the first Unix second whose rows of the users and the movies the holdout doesn't see."""
        return period_end(max(self.ratings.period, self.snapshot.as_of))

    @property
    def span(self) -> str:
        """Say in words which ratings are held out."""
        start = f"after {self.snapshot.as_of}"
        return f"{start}, up to the end of {self.until}" if self.until else start

    @cached_property
    def schema(self) -> pa.Schema:
        """Return the columns. They are the snapshot's, unless later ratings have made its ids text."""
        if self.steps == 0:
            return self.snapshot.schema
        has_text_users = self.ratings.users.texts is not None
        has_text_movies = self.ratings.movies.texts is not None
        return episode_schema(
            has_text_users,
            has_text_movies,
            self.snapshot.has_propensities,
            context=self.snapshot.encoders.context_encoder.features,
            has_requests=self.ratings.has_requests,
            has_feedback=self.credit is not None,
        )

    def joined_histories(self, users: FeatureTable, movies: FeatureTable) -> JoinedParts:
        """Prepare to join the whole histories of the users who go on after the snapshot.

        A movie that the snapshot hasn't seen has action 0, and still its features if it is listed.
        """
        encoders, rated = self.snapshot.encoders, self.ratings.movies.ids
        tables = JoinTables(
            users=users,
            movies=movies,
            movie_ids=rated,
            actions=encoders.movie_encoder.encode(rated),
            context_encoder=encoders.context_encoder,
            scaler=encoders.rating_scaler,
            has_requests=self.ratings.has_requests,
            credit=self.credit,
        )
        return JoinedParts(self.ratings, tables, self.recipe, self.schema, self.window.start)

    def advice(self) -> str:
        """Say what to do about a holdout that has no steps."""
        as_of = self.snapshot.as_of
        counts = {period: totals.ratings for period, totals in self.tables.ratings.periods.items()}
        if self.credit and self.ratings.last_time >= period_end(as_of) * int(NANO):
            return f"No offer is settled {self.span}, so nothing is held out. Wait for more of the log."
        if following := [period for period in counts if period > as_of]:
            return f"No rating comes {self.span}, so nothing is held out. The next are from {following[0]}."
        if len(counts) == 1:
            only = min(counts)
            return f"All ratings are from {only}, so no snapshot splits them into earlier and later ones."
        shares = np.cumsum(list(counts.values()))[:-1] / sum(counts.values())
        best = int(np.abs(shares - _TRAINING_SHARE).argmin())
        return (
            f"No rating comes after {as_of}, so nothing is held out. Train and evaluate on an earlier "
            f"snapshot. The nearest to a 90/10 split is {list(counts)[best]} "
            f"({shares[best]:.0%} before its end)."
        )

    def find_stored(self) -> HoldoutManifest | None:
        """Return this holdout's manifest, if the store has a sound copy with its histories."""
        manifest = self.snapshot.store.find(ASSET, self.version, HoldoutManifest)
        return manifest if manifest and manifest.counts else None

    def save(self, histories: Parts) -> HoldoutManifest:
        """Write the held-out steps and their users' histories to the store, with one join of each bucket."""
        files: list[EpisodeFile] = []
        counts = Counter[str]()
        parts = map_in_threads(lambda number: self._save_part(histories, number), range(len(histories)))
        for done, (written, part_counts) in enumerate(parts, 1):
            files += written
            counts += part_counts
            report("Cutting the holdout", done, len(histories))
        manifest = HoldoutManifest(
            version=self.version,
            files=tuple(files),
            uses=self.snapshot.encoders.versions,
            as_of=self.snapshot.as_of,
            until=self.until,
            episodes_version=self.snapshot.version,
            counts=HoldoutCounts(**counts),
        )
        return self.snapshot.store.commit(manifest)

    def _save_part(self, histories: Parts, number: int) -> tuple[list[EpisodeFile], Counter[str]]:
        whole = histories.read(number, self.schema.names)
        if len(whole) == 0:
            return [], Counter()
        tables = {_STEPS_FOLDER: self.window.cut(whole), _HISTORIES_FOLDER: whole.drop_columns("obs")}
        files = []
        for folder, table in tables.items():
            # Another version of the ratings may cut other buckets, whose files must not mix with these.
            name = f"{folder}-{self.ratings.raw.version}/part-{number:05}.parquet"
            files.append(store_part(self.snapshot.store, ASSET, self.version, name, table))
        return files, count_held_out(whole, self.window)


def count_held_out(histories: pa.Table, window: TimeWindow) -> Counter[str]:
    """Count the fields of `HoldoutCounts` in one part's whole histories."""
    lengths = list_lengths(histories["timestamps"])
    is_held_out = window.contains(histories)
    episode_ends = np.cumsum(lengths)
    first_steps = (episode_ends - lengths)[group_starts(id_keys(histories["user_id"]))]
    return Counter(
        episodes=int(is_held_out[episode_ends - 1].sum()),
        users=len(first_steps),
        new_users=int(is_held_out[first_steps].sum()),
        unseen_steps=int((list_values(histories["actions"])[is_held_out] == 0).sum()),
    )
