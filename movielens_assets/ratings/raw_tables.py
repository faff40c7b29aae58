"""Tells which stored versions of a source's ratings, users and movies are the ones to use.

A source is read before it is built, and the build may still be refused. So a store knows two sets of raw
tables. The *built* tables are those of its latest build record, and all that readers see follows from them.
The *last read* tables may be newer, and tell which snapshots a change of the source has outdated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.config.log_schema import READING_KEYS
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.loss import Loss
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.store import BuildLog, Record, Store, TableArtifact

RAW_ASSETS = ("raw_users", "raw_movies", "raw_ratings")
LAST_READING_KEY = "last_reading.json"


@dataclass(frozen=True)
class RawTables:
    """This is one version each of a source's ratings, users and movies. Each is opened when first used."""

    store: Store
    versions: dict[str, str]

    @cached_property
    def ratings(self) -> RawRatings:
        """Open the ratings."""
        return RawRatings.open(self.store, "raw_ratings", self.versions["raw_ratings"])

    @cached_property
    def users(self) -> TableArtifact:
        """Open the users, which have no rows if the source has no such table."""
        return TableArtifact.open(self.store, "raw_users", self.versions["raw_users"])

    @cached_property
    def movies(self) -> TableArtifact:
        """Open the movies, which have no rows if the source has no such table."""
        return TableArtifact.open(self.store, "raw_movies", self.versions["raw_movies"])


class LastReading(Record):
    """This record describes the last time that the whole source was read without an error.

    Attributes:
        signature: The state of the source's files, which changes when one of them does.
        reading_keys: The recipe keys that the files were read with.
        versions: The raw assets' versions that they gave.
        loss: The ratings that the source has lost since the last build, if they were few or accepted.
        description: What reading found, by topic, for the build's summary.
    """

    signature: str
    reading_keys: dict[str, Any]
    versions: dict[str, str]
    loss: Loss | None = None
    description: dict[str, str]


def reading_keys(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe's keys that decide how the source is read."""
    schema = recipe.log_schema()
    return {key: getattr(schema, key) for key in READING_KEYS}


def last_reading(store: Store) -> LastReading | None:
    """Return the record of the last reading. A damaged one counts as none, since reading again mends it."""
    try:
        return store.get(LAST_READING_KEY, LastReading)
    except DamagedFileError:
        return None


def store_recipe(store: Store) -> Recipe | None:
    """Return the recipe that builds use unless they are given another, if the store has one."""
    latest = BuildLog(store).latest()
    return Recipe(**latest.store_recipe) if latest else None


def built_tables(store: Store) -> RawTables | None:
    """Return the tables of the latest build that succeeded, or None if there was none."""
    latest = BuildLog(store).latest()
    return RawTables(store, latest.store_raw) if latest and latest.store_raw else None


def last_read_tables(store: Store) -> RawTables:
    """Return the newest tables that the store's own recipe has read.

    A run that read the source with other keys and then failed has left tables that don't count.
    """
    reading = last_reading(store)
    built = built_tables(store)
    if reading and (built is None or reading.reading_keys == reading_keys(store_recipe(store) or Recipe())):
        return RawTables(store, reading.versions)
    if built is None:
        raise StoreError(f"{store.url} has no raw_ratings. Materialize it first.")
    return built
