"""The unpartitioned assets: the recipe, and the source's three files."""

import json
from typing import Any, Literal

import dagster as dg
from pydantic import Field

from movielens_assets.common.arrays import strings, table_of
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.config.recipe import Recipe
from movielens_assets.config.settings import Settings
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import preview, table_metadata
from movielens_assets.defs.namespace import is_selected
from movielens_assets.defs.previews import first_ratings
from movielens_assets.defs.resources import RayResource, SourceResource
from movielens_assets.episodes.accepted import accept_recipe, accepted_recipe, tolerated_loss
from movielens_assets.ratings.description import describe_reading
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.sources import Source, SourceFile
from movielens_assets.store import Store, TableArtifact


class RecipeConfig(dg.Config):
    set: list[str] = Field(
        default=[], description="KEY=VALUE changes to the recipe, such as history_length=20."
    )
    base: Literal["file", "store", "defaults"] = Field(
        default="file",
        description="The recipe that `set` changes. `file` is MOVIELENS_RECIPE's, or else the store's.",
    )
    keep: bool = Field(
        default=True, description="Whether a run without episodes makes it the store's recipe."
    )


class RatingsConfig(dg.Config):
    source_shrank: bool = Field(
        default=False, description="Accept a log that has lost over 5% of its ratings."
    )


@asset("inputs", per_snapshot=False)
def recipe(context: dg.AssetExecutionContext, config: RecipeConfig, store: Store) -> Made[Recipe]:
    """Every setting that changes the episodes. Materialized without them, it becomes the store's at once."""
    try:
        stored = accepted_recipe(store)
    except DamagedFileError:
        if config.base != "defaults":
            raise
        stored = None
    file = Settings.read().recipe if config.base == "file" else None
    base = stored if stored and config.base != "defaults" and not file else Recipe.given(file, ())
    chosen = base.with_assignments(config.set)
    if config.keep and not is_selected(context, "episodes"):
        accept_recipe(store, chosen)
    changed = {"changed": change} if stored and (change := stored.changes_to(chosen)) else {}
    values = chosen.to_dict()
    table = table_of(
        key=strings(list(values)), value=strings([json.dumps(value) for value in values.values()])
    )
    return Made(chosen, changed | table_metadata(table) | {"preview": preview(table.to_pylist())})


@asset("inputs", per_snapshot=False)
def raw_users(store: Store, source: SourceResource, ray: RayResource, recipe: Recipe) -> Made[TableArtifact]:
    """The users file, validated. It has no rows if the source has no such file."""
    reading = source.reading(store, recipe, ray)
    users = reading.users
    reading.note("raw_users", users.version)
    return Made(users, table_metadata(users.table) | _origin(reading.source, reading.source.users))


@asset("inputs", per_snapshot=False)
def raw_movies(store: Store, source: SourceResource, ray: RayResource, recipe: Recipe) -> Made[TableArtifact]:
    """The movies file, validated. It has no rows if the source has no such file."""
    reading = source.reading(store, recipe, ray)
    movies = reading.movies
    reading.note("raw_movies", movies.version)
    return Made(movies, table_metadata(movies.table) | _origin(reading.source, reading.source.movies))


@asset("inputs", per_snapshot=False)
def raw_ratings(
    config: RatingsConfig, store: Store, source: SourceResource, ray: RayResource, recipe: Recipe
) -> Made[RawRatings]:
    """Every rating, validated, in sorted runs that read as buckets of whole histories, without duplicates."""
    reading = source.reading(store, recipe, ray)
    raw = reading.ratings
    loss = tolerated_loss(raw, is_meant=config.source_shrank)
    reading.claim_store()
    reading.note("raw_ratings", raw.version, loss)
    duplicates = sum(month.duplicates for month in raw.periods.values())
    first = first_ratings(raw.buckets[0].read(store))
    facts = {"duplicates_dropped": duplicates, "first_month": raw.first_period, "last_month": raw.last_period}
    facts["ratings_lost"] = loss.lost if loss else 0
    facts |= describe_reading(reading.source, raw)
    return Made(
        raw, table_metadata(first, raw.count) | _origin(reading.source, *reading.source.ratings) | facts
    )


def _origin(source: Source, *files: SourceFile | None) -> dict[str, Any]:
    return {"source": source.label, "files": dg.MetadataValue.json([file.name for file in files if file])}


ASSETS = [recipe, raw_users, raw_movies, raw_ratings]
