"""The reading of the source and the recipe that a store stands by.

Steps publish their versions one by one, and a later step may refuse them. So readers go by these two
records, which a build writes, each whole, only together with its episodes.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from movielens_assets.common.errors import DamagedFileError
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.loss import Loss, loss_between
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.reading import last_read
from movielens_assets.store import Pointer, Record, Store, TableArtifact, digest
from movielens_assets.store.records import damaged
from movielens_assets.store.store import INFO_KEY, current_key

RAW_ASSETS = ("raw_users", "raw_movies", "raw_ratings")
_READING, _RECIPE = "accepted_reading", "accepted_recipe"


@dataclass(frozen=True)
class Reading:
    """One version of each of the source's three tables, opened when first used."""

    store: Store
    versions: dict[str, str]

    @classmethod
    def latest(cls, store: Store) -> Self:
        """As last read, whether or not a build has accepted it."""
        return cls(store, {asset: store.current_version(asset) for asset in RAW_ASSETS})

    @cached_property
    def ratings(self) -> RawRatings:
        return RawRatings.open(self.store, "raw_ratings", self.versions["raw_ratings"])

    @cached_property
    def users(self) -> TableArtifact:
        return TableArtifact.open(self.store, "raw_users", self.versions["raw_users"])

    @cached_property
    def movies(self) -> TableArtifact:
        return TableArtifact.open(self.store, "raw_movies", self.versions["raw_movies"])

    def pointer(self) -> Pointer:
        return Pointer(asset=_READING, version=digest(self.versions), uses=self.versions)


class RecipePointer(Pointer):
    asset: str = _RECIPE
    recipe: dict[str, Any]
    replaced: str | None = None  # the version of the recipe before it

    @classmethod
    def of(cls, recipe: Recipe, replaced: str | None = None) -> Self:
        uses = {"episodes": recipe.extend_encoders} if recipe.extend_encoders else {}
        return cls(version=recipe.version, recipe=recipe.to_dict(), uses=uses, replaced=replaced)


class _FormatOneInfo(Record):
    recipe: dict[str, Any] | None = None


def accepted_reading(store: Store) -> Reading | None:
    """None until the store has episodes."""
    if pointer := store.current(_READING):
        return Reading(store, pointer.uses)
    return Reading.latest(store) if _format_1_recipe(store, _READING) else None


def tolerated_loss(raw: RawRatings, *, is_meant: bool) -> Loss | None:
    """What a new reading lacks of the accepted one. Refuses a large loss, unless it is or was accepted."""
    try:
        if (accepted := accepted_reading(raw.store)) is None:
            return None
        known = last_read(raw.store, "raw_ratings")
        if (
            known
            and known.loss
            and (known.version, known.loss.since) == (raw.version, accepted.ratings.version)
        ):
            return known.loss
        loss = loss_between(accepted.ratings, raw)
    except DamagedFileError:  # this build is how the damage is mended
        return None
    if not is_meant:
        loss.refuse_if_large()
    return loss


def accepted_recipe(store: Store) -> Recipe | None:
    pointer = store.get(current_key(_RECIPE, None), RecipePointer)
    return Recipe(**pointer.recipe) if pointer else _format_1_recipe(store, _RECIPE)


def accept_recipe(store: Store, recipe: Recipe, run_started: str | None = None) -> None:
    """A run that went on with the store's recipe must not undo one that was accepted since it started."""
    held = None
    with suppress(DamagedFileError):
        held = store.get(current_key(_RECIPE, None), RecipePointer)
    if held and run_started and held.replaced == recipe.version and held.published > run_started:
        return
    if held is None or held.version != recipe.version:
        store.publish(RecipePointer.of(recipe, held.version if held else None))


def accepted_records(store: Store) -> list[Pointer]:
    """Both records as they stand, or would once a store of format 1 is upgraded."""
    with suppress(DamagedFileError):
        if (reading := accepted_reading(store)) and (recipe := accepted_recipe(store)):
            return [reading.pointer(), RecipePointer.of(recipe)]
    return []


def upgrade(store: Store) -> None:
    """Before a run changes the records of format 1 that these two take the place of."""
    with suppress(DamagedFileError):
        if store.current(_READING) is None:
            for pointer in accepted_records(store):
                store.publish(pointer)


def _format_1_recipe(store: Store, absent: str) -> Recipe | None:
    """Only a store of format 1, or one without episodes, lacks a record and is sound."""
    info = store.get(INFO_KEY, _FormatOneInfo)
    if info and info.recipe:
        return Recipe(**info.recipe)
    if store.partitions("episodes") and store.current(absent) is None:  # a rival may have just written both
        raise damaged(store.url, current_key(absent, None), "is missing")
    return None
