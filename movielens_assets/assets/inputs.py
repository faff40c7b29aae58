"""The unpartitioned assets: the recipe, and the source's three files."""

import json
from typing import Any

import dagster as dg
from pydantic import Field

from movielens_assets.arrays import strings, table_of
from movielens_assets.assets.declare import RunScope, asset
from movielens_assets.assets.previews import first_ratings
from movielens_assets.ratings.raw import RawRatings, read_bucket
from movielens_assets.recipe import Recipe
from movielens_assets.resources.metadata import preview, table_metadata, versioned
from movielens_assets.sources import Source, SourceFile
from movielens_assets.store import TableArtifact


class RecipeConfig(dg.Config):
    set: list[str] = Field(
        default=[], description="KEY=VALUE changes to the recipe, such as history_length=20."
    )
    prefer_recorded: bool = Field(
        default=False, description="Keep the store's recipe despite MOVIELENS_RECIPE."
    )


@asset("inputs", per_snapshot=False)
def recipe(config: RecipeConfig, scope: RunScope) -> dg.Output[Recipe]:
    """Every setting that changes the episodes."""
    chosen = scope.recipe(prefer_recorded=config.prefer_recorded).with_assignments(config.set)
    values = chosen.to_dict()
    table = table_of(
        key=strings(list(values)), value=strings([json.dumps(value) for value in values.values()])
    )
    return versioned(chosen, table_metadata(table) | {"preview": preview(table.to_pylist())})


@asset("inputs", per_snapshot=False)
def raw_users(scope: RunScope) -> dg.Output[TableArtifact]:
    """The users file, validated. It has no rows if the source has no such file."""
    users, source = scope.reading.users, scope.reading.source
    return versioned(users, table_metadata(users.table) | _origin(source, source.users))


@asset("inputs", per_snapshot=False)
def raw_movies(scope: RunScope) -> dg.Output[TableArtifact]:
    """The movies file, validated. It has no rows if the source has no such file."""
    movies, source = scope.reading.movies, scope.reading.source
    return versioned(movies, table_metadata(movies.table) | _origin(source, source.movies))


@asset("inputs", per_snapshot=False)
def raw_ratings(scope: RunScope) -> dg.Output[RawRatings]:
    """Every rating, validated, without exact duplicates, in buckets of whole user histories."""
    raw, source = scope.reading.ratings, scope.reading.source
    rows, duplicates = (
        sum(getattr(month, name) for month in raw.months.values()) for name in ("ratings", "duplicates")
    )
    first = first_ratings(read_bucket(raw.store, raw.buckets[0]))
    facts = {"duplicates_dropped": duplicates, "first_month": raw.first_month, "last_month": raw.last_month}
    return versioned(raw, table_metadata(first, rows) | _origin(source, *source.ratings) | facts)


def _origin(source: Source, *files: SourceFile | None) -> dict[str, Any]:
    return {"source": source.label, "files": dg.MetadataValue.json([file.name for file in files if file])}


ASSETS = [recipe, raw_users, raw_movies, raw_ratings]
