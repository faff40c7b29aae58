"""The one set of definitions, which the UI, the command, `build` and a user's project all run."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import dagster as dg

from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.config.recipe import Recipe
from movielens_assets.config.settings import Settings
from movielens_assets.defs.assets.checks import episode_checks, store_checks
from movielens_assets.defs.assets.encoders import encoder_assets
from movielens_assets.defs.assets.episodes import episode_assets
from movielens_assets.defs.assets.evaluation import evaluation_assets
from movielens_assets.defs.assets.exports import export_assets
from movielens_assets.defs.assets.inputs import input_assets
from movielens_assets.defs.assets.promotion import promotion_assets, retrain
from movielens_assets.defs.assets.recommendations import fresh_recommendations, recommendation_assets
from movielens_assets.defs.assets.simulator import simulator_assets
from movielens_assets.defs.assets.training import training_assets
from movielens_assets.defs.automation import Refresher, abandoned_runs, daily_refresh, source_changes
from movielens_assets.defs.io_managers import RayIOManager, StoreIOManager
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.resources import RayResource, SourceResource, StoreResource
from movielens_assets.defs.upstream import DeclaredSource, PathOrAsset, upstream_changes, with_conditions
from movielens_assets.sources import known_first_month, source_name
from movielens_assets.store import Store
from movielens_assets.store.choice import DEFAULT_PARENT, stores_in
from movielens_assets.store.records import StoreInfo

_FIRST_MOVIELENS_MONTH = "1995-01"
_Path = str | os.PathLike[str]


def build_definitions(
    source: PathOrAsset | Mapping[str, PathOrAsset] | None = None,
    store: _Path | None = None,
    key_prefix: str | Sequence[str] | None = None,
    *,
    first_month: str | None = None,
    recipe: Mapping[str, Any] | None = None,
    period: PeriodUnit | None = None,
) -> dg.Definitions:
    """Define the assets, checks, jobs, automation and resources of one source. This reads no ratings.

    Give the source, the store or both: a store knows its source, and a source has a default store.

    Args:
        source: A folder, a zip or a ratings file, on disk or on S3; an edition such as `ml-1m`; or `demo`.
            It may also be the key of an upstream asset whose value is a table, or a dict of the keys or paths
            of the `ratings`, the `movies` and the `users`.
        store: A folder, or an s3:// prefix.
        key_prefix: What every name starts with, so that several sources can share a project.
        first_month: The first partition. By default it is the source's first period. Under a prefix, monthly
            partitions begin at 1995-01, because one job can only hold assets with the same partitions. A day,
            such as `2024-03-01`, makes a new store daily.
        recipe: The recipe keys that runs build with, unless their config says otherwise. Keys that you leave
            out have their defaults. Without it, runs keep the store's recipe.
        period: Whether a new store has a snapshot for each "month" or each "day".

    Example:
        >>> films = build_definitions("demo", "movielens-store/films", key_prefix="films")
        >>> defs = dg.Definitions.merge(films, dg.Definitions())
    """
    declared = DeclaredSource.of(source)
    declared_recipe = None if recipe is None else Recipe().updated(recipe)
    location = declared.location
    unit = _period_unit(period, first_month)
    opened, settings = Store(default_store(declared) if store is None else store), Settings.read()
    info = None
    with suppress(StoreError):  # a run will say what is wrong, which beats a UI that doesn't load
        info = opened.info()

    prefix = _as_prefix(key_prefix)
    graph = Graph(prefix, _snapshots(first_month or _first_period(location, info, prefix, unit)))
    inputs = input_assets(graph, declared, declared_recipe)
    snapshot = [*encoder_assets(graph), *episode_assets(graph)]
    if declared.assets:
        inputs = with_conditions(inputs, graph, declared)
        snapshot = with_conditions(snapshot, graph, declared)
    on_request = [
        *export_assets(graph),
        *training_assets(graph),
        *simulator_assets(graph),
        *evaluation_assets(graph),
        *promotion_assets(graph),
        *recommendation_assets(graph),
    ]
    assets = [*inputs, *snapshot, *on_request]
    if (location or (info and info.source)) == "demo":
        assets = [asset.map_asset_specs(_marked_as_demo) for asset in assets]
    checks_of_the_store = store_checks(graph)

    # Each job runs in one process, so that Ray starts once.
    build_snapshot = dg.define_asset_job(
        graph.name("build_snapshot"),
        # `episode_checks` reports the checks of the store, once the new snapshot counts.
        dg.AssetSelection.assets(*inputs, *snapshot) - dg.AssetSelection.checks(*checks_of_the_store),
        description="Read the source, and build one snapshot up to its episodes.",
        executor_def=dg.in_process_executor,
    )
    read_source = dg.define_asset_job(
        graph.name("read_source"),
        dg.AssetSelection.assets(*inputs),
        description="Read the source, so that what it changes shows as stale.",
        executor_def=dg.in_process_executor,
    )
    refresher = Refresher(graph, opened, declared, declared_recipe)
    if declared.assets:
        follower = upstream_changes(graph, [*inputs, *snapshot], settings.quiet_seconds)
    else:
        follower = source_changes(refresher, settings.quiet_seconds, [read_source, build_snapshot])
    return dg.Definitions(
        assets=assets,
        asset_checks=[episode_checks(graph), *checks_of_the_store],
        jobs=[build_snapshot, read_source],
        schedules=[
            daily_refresh(refresher, settings.schedule),
            retrain(graph, opened, settings.retrain_schedule),
            fresh_recommendations(graph, opened, settings.recommend_schedule),
        ],
        sensors=[follower, abandoned_runs(graph, opened)],
        resources=_resources(graph, opened, location, unit),
    )


def definitions_from_settings() -> dg.Definitions:
    """Define the graph of the source and store that the environment names.

    With no settings, that is the only store in the default folder, or else the demo.
    """
    settings = Settings.read()
    if settings.source or settings.store:
        return build_definitions(settings.source, settings.store)
    stores = stores_in(DEFAULT_PARENT)
    return build_definitions(store=stores[0]) if len(stores) == 1 else build_definitions("demo")


def default_store(source: DeclaredSource) -> Path:
    """Return the store of a source for which none is given."""
    if source.location is None:
        raise MovieLensError("build_definitions needs a source or a store.")
    return DEFAULT_PARENT / source_name(source.location)


def _resources(graph: Graph, store: Store, location: str | None, unit: PeriodUnit | None) -> dict[str, Any]:
    # A resource that is configured at launch keeps these values as defaults, and all that hold it share it.
    shared_store: Any = StoreResource.configure_at_launch(location=store.url, key_prefix=list(graph.prefix))
    ray = RayResource.configure_at_launch()
    resources = {
        "store": shared_store,
        "source": SourceResource.configure_at_launch(location=location, period=unit),
        "ray": ray,
        "io_manager": StoreIOManager(store=shared_store),
        "ray_io_manager": RayIOManager(store=shared_store, ray=ray),
    }
    return {graph.resource_key(name): resource for name, resource in resources.items()}


def _as_prefix(key_prefix: str | Sequence[str] | None) -> tuple[str, ...]:
    if not key_prefix:
        return ()
    return (key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix)


def _period_unit(period: PeriodUnit | None, first_month: str | None) -> PeriodUnit | None:
    """Return the unit that the arguments ask for, if they ask for one."""
    if period not in (None, *get_args(PeriodUnit)):
        raise MovieLensError(f"period is month or day, not {period!r}.")
    if first_month and period not in (None, unit_of(first_month)):
        raise MovieLensError(f"period is {period}, so first_month must be a {period} too, not {first_month}.")
    return unit_of(first_month) if first_month else period


def _first_period(
    source: str | None, info: StoreInfo | None, prefix: tuple[str, ...], unit: PeriodUnit | None
) -> str:
    known = info.first_period if info else source and known_first_month(source)
    if unit == "day" and unit_of(known or _FIRST_MOVIELENS_MONTH) == "month":
        return f"{known or _FIRST_MOVIELENS_MONTH}-01"
    if not known:
        return _FIRST_MOVIELENS_MONTH
    if prefix and unit_of(known) == "month":
        return min(known, _FIRST_MOVIELENS_MONTH)
    return known


def _snapshots(first_period: str) -> dg.PartitionsDefinition[str]:
    """Define a partition for each period, through the current one, which is still open."""
    if unit_of(first_period) == "day":
        return dg.DailyPartitionsDefinition(first_period, fmt="%Y-%m-%d", timezone="UTC", end_offset=1)
    return dg.MonthlyPartitionsDefinition(first_period, fmt="%Y-%m", timezone="UTC", end_offset=1)


def _marked_as_demo(spec: dg.AssetSpec) -> dg.AssetSpec:
    return spec.replace_attributes(description=f"Synthetic demo data. {spec.description}")
