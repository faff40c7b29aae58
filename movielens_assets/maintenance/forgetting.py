"""Erases users from a store.

First every snapshot is built again from the stored rows, without those users. Then everything that names
them or holds their rows is removed. Each step leaves a sound store, and the raw tables go last, so an
interrupted erasure finds the users again and goes on.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from movielens_assets.common.arrays import Array, to_arrow
from movielens_assets.common.errors import DamagedFileError, SourceError, StoreError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.periods import period_at
from movielens_assets.common.threads import in_threads
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.backfill import Outcome, build_each
from movielens_assets.episodes.beginnings import COUNTS_ASSET
from movielens_assets.episodes.log_kind import keeping_kind
from movielens_assets.episodes.publish import RunFacts
from movielens_assets.episodes.records import ASSET as EPISODES
from movielens_assets.episodes.records import EpisodesManifest
from movielens_assets.episodes.snapshot_parts import SnapshotParts
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.maintenance.policies import store_training_records, stored_policies
from movielens_assets.maintenance.stored_rows import (
    RawRatingsFinder,
    raw_ratings_of_snapshots,
    stored_versions,
)
from movielens_assets.ratings.bucket import NANO
from movielens_assets.ratings.erasing import holds_users, without_users
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.raw_tables import LAST_READING_KEY, RawTables, built_tables, store_recipe
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.ratings.writing import SortedRunsManifest
from movielens_assets.store import CODE_VERSIONS, BuildLog, BuildRecord, Pointer, Store, TableArtifact
from movielens_assets.store.builds import StoreState
from movielens_assets.store.garbage import plan_removals, remove

_RAW_FOLDERS = ("assets/raw_", "assets/rating_runs/")
_ASSETS_THAT_STAY = ("policies", "promoted_policy", "training_report")  # they name no user
_ASSETS_OF_A_BUILD = (
    *("recipe", "raw_users", "raw_movies", "rating_runs", "raw_ratings", "ratings_as_of", "scaled_ratings"),
    *("user_encoder", "movie_encoder", "context_encoder", "rating_scaler", "encoded_users", "encoded_movies"),
    *(EPISODES, COUNTS_ASSET),
)
# Any other asset may name users or hold their rows, and can be made again on request. So an erasure removes
# every version of it, without looking inside.
DERIVED_ASSETS = [asset for asset in CODE_VERSIONS if asset not in (*_ASSETS_OF_A_BUILD, *_ASSETS_THAT_STAY)]


@dataclass(frozen=True)
class Erasure:
    """An erasure removes some users from one store. Hold the exclusive lease while it works.

    Attributes:
        user_ids: The users, as the log names them.
    """

    store: Store
    user_ids: Sequence[str]

    @property
    def keys(self) -> Array:
        """Return the users' sorted keys."""
        return np.unique(id_keys(list(self.user_ids)))

    # Before anything changes

    def check_source(self) -> bool:
        """Raise an error if the source still has any of the users. Return whether it could be read."""
        recipe = store_recipe(self.store) or Recipe()
        if not recipe.log_schema().has_users:
            raise StoreError(f"The log of {self.store.url} has no user column, so it names nobody.")
        location = self.store.info().source
        try:
            reader = SourceReader(self.store, location, recipe)
            known = np.concatenate([reader.ratings.users.ids, id_keys(reader.users.table.column(0))])
        except (SourceError, OSError):
            return False
        if still_there := [user for user in self.user_ids if np.isin(id_keys(user), known)]:
            raise StoreError(
                f"{location} still has the user(s) {', '.join(still_there)}, so the next build would bring "
                "them back. Remove them from its ratings and from its users table first."
            )
        return True

    def found_users(self) -> list[str]:
        """List those of the users who appear in any stored raw table, sorted run or version of episodes."""
        keys, found = self.keys, [np.zeros(0, np.int64)]
        for version in stored_versions(self.store, "raw_users"):
            with suppress(DamagedFileError):
                found.append(id_keys(TableArtifact.open(self.store, "raw_users", version).table.column(0)))
        for ratings in self._stored_ratings():
            found.append(ratings.users.ids)
        missing = keys[~np.isin(keys, np.concatenate(found))]
        for key in missing.reshape(-1, 1):
            if self._in_sorted_runs(key) or self._episodes_that_hold(key):
                found.append(key)
        known = np.concatenate(found)
        return [user for user in self.user_ids if np.isin(id_keys(user), known)]

    def trained_policies(self) -> list[str]:
        """Name the policies whose snapshots had ratings of these users."""
        unit, times = self.store.info().period_unit, []
        for ratings in self._stored_ratings():
            times += ratings.users.times[np.isin(ratings.users.ids, self.keys)].tolist()
        first = period_at(int(min(times) // NANO), unit) if times else None
        holders = self._episodes_that_hold(self.keys, whole_files=False)
        return [
            f"{group} of {policies.manifest.as_of}"
            for policies, group in stored_policies(self.store)
            if policies.trained_on in holders or (first is not None and policies.manifest.as_of >= first)
        ]

    def _stored_ratings(self) -> list[RawRatings]:
        opened = []
        for version in stored_versions(self.store, "raw_ratings"):
            if self.store.has("raw_ratings", version):
                opened.append(RawRatings.open(self.store, "raw_ratings", version))
        return opened

    def _in_sorted_runs(self, keys: Array) -> bool:
        for version in stored_versions(self.store, "rating_runs"):
            with suppress(DamagedFileError):
                files = self.store.manifest("rating_runs", version, SortedRunsManifest).files
                if any(holds_users(self.store, each, keys) for each in files):
                    return True
        return False

    def _episodes_that_hold(self, keys: Array, *, whole_files: bool = True) -> set[str]:
        """Find the versions of episodes whose files hold any of these users, or can't be read to tell.

        Without `whole_files`, a version that shares a later one's files counts only by its own steps.
        """
        holds: dict[str, bool] = {}

        def has_them(version: str) -> bool:
            if version not in holds:
                parts = SnapshotParts.open(self.store, version)
                if whole_files and parts.holder.version != version:
                    return has_them(parts.holder.version)
                numbers = {number for key in keys.tolist() for number in parts.that_may_hold(key)}
                users = (id_keys(parts.read(number, ["user_id"])["user_id"]) for number in numbers)
                holds[version] = any(np.isin(each, keys).any() for each in users)
            return holds[version]

        found = set()
        for version in stored_versions(self.store, EPISODES):
            try:
                if has_them(version):
                    found.add(version)
            except DamagedFileError:
                found.add(version)
            except StoreError:  # an earlier erasure has emptied it
                continue
        return found

    # The erasure

    def rebuild(self) -> list[Outcome]:
        """Build every snapshot again without the users, each with its own recipe, and return the outcomes."""
        store, log = self.store, BuildLog(self.store)
        log.upgrade()
        built = built_tables(store)
        if built is None:  # the source may still have been read
            self._remove_pointers()
            return []
        groups = self._snapshots_by_inputs(built)
        store_training_records(store)
        state = StoreState(
            recipe=(store_recipe(store) or Recipe()).to_dict(), raw=self._without(built).versions
        )
        run = RunFacts(store_state=state, unusable=frozenset(self._episodes_that_hold(self.keys)))

        # A pointer would keep an old version, with the users in it, from being removed. Building again writes
        # new pointers for the assets upstream of the episodes.
        self._remove_pointers()
        outcomes: list[Outcome] = []
        for tables, recipe, periods in groups:
            outcomes += build_each(self._without(tables), periods, recipe, run, in_threads)
        for outcome in outcomes:
            if outcome.record is None:
                BuildLog(store).withdraw(outcome.period)
        BuildLog(store).append(BuildRecord(recipe=state.recipe, raw=state.raw))
        for asset, version in state.raw.items():
            store.publish(Pointer(asset=asset, version=version))
        return sorted(outcomes, key=lambda outcome: outcome.period)

    def _snapshots_by_inputs(self, built: RawTables) -> list[tuple[RawTables, Recipe, list[str]]]:
        """Group the snapshots by their tables and their recipe, so that each group is joined once."""
        log, finder, outdated = BuildLog(self.store), RawRatingsFinder(self.store), outdated_snapshots(built)
        groups: dict[tuple[tuple[tuple[str, str], ...], str], list[str]] = defaultdict(list)
        for period, entry in log.current.items():
            record, versions = log.read(entry), built.versions
            if period in outdated:
                ratings = finder.ratings_of(record)
                if ratings is None:
                    raise StoreError(
                        f"The snapshot {period} is outdated, and the store no longer has the ratings that it "
                        "was built from. Build it again, or remove it with `prune --before`, and try again."
                    )
                versions = record.raw | {"raw_ratings": ratings.version}
            recipe = Recipe(**record.recipe)
            with suppress(DamagedFileError):
                kind = self.store.manifest(EPISODES, str(record.episodes), EpisodesManifest).log_kind
                remaining = without_users(RawTables(self.store, versions).ratings, self.keys)
                recipe = keeping_kind(recipe, kind, remaining)
            groups[tuple(sorted(versions.items())), recipe.to_json()].append(period)
        return [
            (RawTables(self.store, dict(versions)), Recipe.from_json(recipe), periods)
            for (versions, recipe), periods in groups.items()
        ]

    def _without(self, tables: RawTables) -> RawTables:
        """Store copies of these raw tables that lack the users, and return them."""
        users = self._users_without(tables.versions["raw_users"])
        ratings = without_users(tables.ratings, self.keys).version
        return RawTables(self.store, tables.versions | {"raw_users": users, "raw_ratings": ratings})

    def _users_without(self, version: str) -> str:
        """Store a copy of a users table that lacks the users, and return its version."""
        table = TableArtifact.open(self.store, "raw_users", version).table
        users = TableArtifact(table.filter(to_arrow(~np.isin(id_keys(table.column(0)), self.keys))))
        users.save(self.store, "raw_users")
        return users.version

    def _remove_pointers(self) -> None:
        self.store.files.delete(LAST_READING_KEY)
        for key in self.store.files.sizes("current"):
            if key.split("/")[1] not in _ASSETS_THAT_STAY:
                self.store.files.delete(key)

    def remove_files(self) -> int:
        """Remove everything that names the users or holds their rows, and return how many bytes that was."""
        store, log = self.store, BuildLog(self.store)
        doomed = self._episodes_that_hold(self.keys)
        doomed -= {str(entry.episodes) for entry in log.current.values()}
        listing_tables = [each for each in stored_versions(store, "raw_users") if self._is_listed_in(each)]
        self._replace_users_tables(log, listing_tables, doomed)

        # A recipe's `extend_encoders` needs only the codes of the version that it names.
        recipes = [log.read(entry).recipe for entry in (*log.current.values(), *log.entries[-1:])]
        for version in doomed & {recipe.get("extend_encoders") for recipe in recipes}:
            store.commit(store.manifest(EPISODES, version, EpisodesManifest).erased())
            doomed.remove(version)

        dropped = {(EPISODES, version) for version in doomed}
        dropped |= {(asset, version) for asset in DERIVED_ASSETS for version in stored_versions(store, asset)}
        dropped |= {("raw_users", version) for version in listing_tables}
        kept = [("raw_ratings", version) for version in raw_ratings_of_snapshots(store)]
        removals = plan_removals(store, superseded=True, keep_versions=None, kept=kept, dropped=dropped)
        # The raw tables go last, so that an interrupted erasure still finds the users when it is run again.
        removals.sort(key=lambda removal: any(key.startswith(_RAW_FOLDERS) for key in removal.keys))
        remove(store, removals)
        return sum(removal.size for removal in removals)

    def _replace_users_tables(self, log: BuildLog, tables: list[str], doomed: set[str]) -> None:
        """Give the records of old versions that stay a copy of their users table, if it is one of these."""
        copy_of = cache(self._users_without)
        for entry in log.versions():
            with suppress(DamagedFileError):  # such a version can't be opened as it is
                record = log.read(entry)
                if entry.episodes not in doomed and record.raw["raw_users"] in tables:
                    raw = record.raw | {"raw_users": copy_of(record.raw["raw_users"])}
                    self.store.put(entry.key, record.model_copy(update={"raw": raw}))

    def _is_listed_in(self, users_version: str) -> bool:
        """Tell whether a version of the users table has any of the users, or can't be read to tell."""
        try:
            users = TableArtifact.open(self.store, "raw_users", users_version)
        except DamagedFileError:
            return True
        return bool(np.isin(id_keys(users.table.column(0)), self.keys).any())
