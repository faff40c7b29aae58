"""The unpartitioned assets: the recipe, and the source's three tables."""

import json
from collections.abc import Iterator
from typing import Any, Literal

import dagster as dg
from pydantic import Field

from movielens_assets.common.arrays import strings, table_of
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.config.recipe import Recipe
from movielens_assets.config.settings import Settings
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import preview, result, table_metadata
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS, Graph
from movielens_assets.defs.previews import first_ratings
from movielens_assets.defs.run_owner import is_from_condition, run_start_time
from movielens_assets.defs.upstream import DeclaredSource
from movielens_assets.episodes.publish import publish_recipe
from movielens_assets.ratings.raw_tables import RAW_ASSETS, LastReading, reading_keys, store_recipe
from movielens_assets.ratings.reading import SourceReader, claim_store
from movielens_assets.sources import Source, SourceFile
from movielens_assets.store import CODE_VERSIONS, Store

_RAW_DESCRIPTIONS = {
    "raw_users": "The users table, validated. It has no rows if the source has none.",
    "raw_movies": "The movies table, validated. It has no rows if the source has none.",
    "raw_ratings": "Every rating, validated and sorted by user and time, without duplicates.",
}


class RecipeConfig(dg.Config):
    """This run config chooses the recipe."""

    set: list[str] = Field(
        default=[], description="KEY=VALUE changes to the recipe, such as history_length=20."
    )
    base: Literal["file", "store", "defaults"] = Field(
        default="file",
        description="The recipe that `set` changes. `file` is the project's, or MOVIELENS_RECIPE's, "
        "or else the store's.",
    )
    keep: bool = Field(
        default=True,
        description="Whether a run that builds no snapshot makes this the store's recipe, if it succeeds.",
    )


class RatingsConfig(dg.Config):
    """This run config says what reading the source may accept."""

    source_shrank: bool = Field(
        default=False, description="Accept a log that has lost over 5% of its ratings."
    )


def input_assets(
    graph: Graph, declared: DeclaredSource, declared_recipe: Recipe | None
) -> list[dg.AssetsDefinition]:
    """Define `recipe`, `raw_users`, `raw_movies` and `raw_ratings`, for a project's source and recipe."""

    def source_reader(
        context: dg.AssetExecutionContext, recipe: Recipe, opened: Source | None = None
    ) -> SourceReader:
        source, ray = graph.resource(context, "source"), graph.resource(context, "ray")
        reader: SourceReader = source.reader(graph.store(context), recipe, ray, opened)
        return reader

    recipe_arguments = graph.asset("recipe", group="inputs", resources=["source", "ray"], per_snapshot=False)
    if declared_recipe:  # so that the UI and the automation see when the project changes it
        recipe_arguments["code_version"] += f"-{declared_recipe.version}"

    @dg.asset(**recipe_arguments)
    def recipe(context: dg.AssetExecutionContext, config: RecipeConfig) -> dg.MaterializeResult[Recipe]:
        """The recipe holds every setting that changes the episodes.

        It becomes the store's own recipe when the run that makes it succeeds.
        """
        with explained(context):
            store = graph.store(context)
            stored = _stored_recipe(store, config)
            chosen = _base_recipe(stored, declared_recipe, config, context.run).with_assignments(config.set)
            # With other assets in the run, the last of them records the recipe.
            if config.keep and graph.selected(context).isdisjoint([*RAW_ASSETS, *SNAPSHOT_ASSETS]):
                if stored and reading_keys(chosen) != reading_keys(stored):
                    source_reader(context, chosen).read()  # keys that can't read the source are refused
                publish_recipe(store, chosen, run_start_time(context))
        return result(chosen, _recipe_metadata(chosen, stored))

    # One step reads all three tables, so that they come from one state of the source's files.
    @dg.multi_asset(
        name=graph.op("raw_ratings"),
        outs={
            name: dg.AssetOut(
                key=graph.key(name),
                description=description,
                code_version=CODE_VERSIONS[name],
                io_manager_key=graph.resource_key("io_manager"),
                is_required=False,
            )
            for name, description in _RAW_DESCRIPTIONS.items()
        },
        ins={"recipe": dg.AssetIn(graph.key("recipe")), **declared.asset_ins()},
        internal_asset_deps={name: _parents(graph, declared, name) for name in _RAW_DESCRIPTIONS},
        group_name="inputs",
        required_resource_keys={graph.resource_key(name) for name in ("store", "source", "ray")},
        can_subset=True,
    )
    def raw_tables(
        context: dg.AssetExecutionContext, config: RatingsConfig, recipe: Recipe, **upstream: Any
    ) -> Iterator[dg.MaterializeResult[Any]]:
        """Read and validate the source's users, movies and ratings."""
        with explained(context):
            reader = source_reader(context, recipe, declared.open(upstream))
            reading = reader.read(source_shrank=config.source_shrank)
            source = reader.source
            tables = {
                "raw_users": (
                    reader.users,
                    table_metadata(reader.users.table) | _origin(source, source.users),
                ),
                "raw_movies": (
                    reader.movies,
                    table_metadata(reader.movies.table) | _origin(source, source.movies),
                ),
                "raw_ratings": (reader.ratings, _ratings_metadata(reader, reading)),
            }
        for name, (table, metadata) in tables.items():
            if graph.key(name) in context.selected_asset_keys:
                yield result(table, metadata, graph.key(name))

        # A run that goes on to build a snapshot changes the store only with its episodes.
        if graph.selected(context).isdisjoint(SNAPSHOT_ASSETS):
            with explained(context):
                claim_store(source, reader.ratings)
                if _keeps_its_recipe(context, graph):
                    publish_recipe(graph.store(context), recipe, run_start_time(context))

    return [recipe, raw_tables]


def _parents(graph: Graph, declared: DeclaredSource, asset: str) -> set[dg.AssetKey]:
    """Return what a raw asset is made from: the recipe, and its table's upstream asset if it has one."""
    upstream = declared.assets.get(asset.removeprefix("raw_"))
    return {graph.key("recipe"), upstream} if upstream else {graph.key("recipe")}


def _stored_recipe(store: Store, config: RecipeConfig) -> Recipe | None:
    try:
        return store_recipe(store)
    except DamagedFileError as error:
        if config.base == "defaults":  # this run doesn't need it, and will write a sound record
            return None
        raise DamagedFileError(
            f"{error.problem} It held the store's recipe, so give that again, or start from the defaults: "
            "with --recipe defaults in the command, or with the base `defaults` in the recipe's run config."
        ) from None


def _base_recipe(
    stored: Recipe | None, declared: Recipe | None, config: RecipeConfig, run: dg.DagsterRun
) -> Recipe:
    if config.base == "defaults":
        return Recipe()
    if config.base == "store":
        return stored or declared or Recipe()
    if declared:
        return declared
    file = Settings.read().recipe
    # An automated run keeps the store's recipe, as the schedule's runs do by their config.
    if file and not (stored and is_from_condition(run)):
        return Recipe.from_file(file)
    return stored or Recipe()


def _keeps_its_recipe(context: dg.AssetExecutionContext, graph: Graph) -> bool:
    """Tell whether the run made a recipe, and left its `keep` on."""
    ops: Any = context.run.run_config.get("ops", {})
    given = ops.get(graph.op("recipe"), {})
    return "recipe" in graph.selected(context) and RecipeConfig(**given.get("config", {})).keep


def _recipe_metadata(recipe: Recipe, stored: Recipe | None) -> dict[str, Any]:
    values = recipe.to_dict()
    table = table_of(key=strings(list(values)), value=strings([json.dumps(each) for each in values.values()]))
    metadata = table_metadata(table) | {"preview": preview(table.to_pylist())}
    if stored and (changes := stored.changes_to(recipe)):
        return {"changed": changes} | metadata
    return metadata


def _ratings_metadata(reader: SourceReader, reading: LastReading) -> dict[str, Any]:
    raw = reader.ratings
    return {
        **table_metadata(first_ratings(raw.buckets[0].read(raw.store)), raw.count),
        **_origin(reader.source, *reader.source.ratings),
        "duplicates_dropped": sum(totals.duplicates for totals in raw.periods.values()),
        "first_period": raw.first_period,
        "last_period": raw.last_period,
        "ratings_lost": reading.loss.lost if reading.loss else 0,
        **reading.description,
    }


def _origin(source: Source, *files: SourceFile | None) -> dict[str, Any]:
    return {"source": source.label, "files": dg.MetadataValue.json([file.name for file in files if file])}
