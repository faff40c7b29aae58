"""The one set of definitions, which the UI, the command, `build` and a user's project all run."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.common.periods import PeriodUnit, unit_of
from movielens_assets.config.settings import Settings
from movielens_assets.defs.assets import (
    encoders,
    episodes,
    evaluation,
    exports,
    inputs,
    recommendations,
    simulator,
    training,
)
from movielens_assets.defs.assets.checks import episode_checks, store_checks
from movielens_assets.defs.automation import abandoned_runs, daily_refresh, source_changes
from movielens_assets.defs.io_managers import RayIOManager, StoreIOManager
from movielens_assets.defs.namespace import Namespace
from movielens_assets.defs.resources import RayResource, SourceResource, StoreResource
from movielens_assets.sources import known_first_month, source_location, source_name
from movielens_assets.store import Store
from movielens_assets.store.choice import DEFAULT_PARENT, stores_in

_FIRST_MOVIELENS_MONTH = "1995-01"
_PARTITIONS: dict[PeriodUnit, tuple[Any, str]] = {
    "month": (dg.MonthlyPartitionsDefinition, "%Y-%m"),
    "day": (dg.DailyPartitionsDefinition, "%Y-%m-%d"),
}
_Path = str | os.PathLike[str]


def build_definitions(
    source: _Path | None = None,
    store: _Path | None = None,
    key_prefix: str | Sequence[str] | None = None,
    *,
    first_month: str | None = None,
) -> dg.Definitions:
    """The assets, checks, jobs, automation and resources of one source. Reads no ratings.

    Give the source, the store or both: a store knows its source, and a source has a default store. With a
    `key_prefix`, every name starts with it, so several sources can share a project.

    The partitions begin at `first_month`. By default that is the source's first, but under a prefix it is
    1995-01, because one job can only hold assets that have the same partitions. A day, such as
    `2024-03-01`, makes a new store daily. A daily store's partitions begin at its first day by default.
    """
    location = None if source is None else source_location(os.fspath(source))
    if store is None:
        if location is None:
            raise MovieLensError("build_definitions needs a source or a store.")
        store = DEFAULT_PARENT / source_name(location)
    opened, settings = Store(store), Settings.read()
    names = _namespace(opened, location, key_prefix, first_month)
    period = unit_of(first_month) if first_month else None
    read = [declared(names) for declared in inputs.ASSETS]
    built = [declared(names) for declared in (*encoders.ASSETS, *episodes.ASSETS)]
    on_request = [
        declared(names)
        for declared in (
            *exports.ASSETS,
            *training.ASSETS,
            *simulator.ASSETS,
            *evaluation.ASSETS,
            *recommendations.ASSETS,
        )
    ]
    of_the_store = store_checks(names)

    # In one process, so that a run reads the source and starts Ray once.
    build_snapshot = dg.define_asset_job(
        names.name("build_snapshot"),
        # `episode_checks` reports those of the store, once the new snapshot counts.
        dg.AssetSelection.assets(*read, *built) - dg.AssetSelection.checks(*of_the_store),
        description="Read the source, and build one snapshot up to its episodes.",
        executor_def=dg.in_process_executor,
    )
    read_source = dg.define_asset_job(
        names.name("read_source"),
        read,
        description="Read the source, so that what it changes shows as stale.",
        executor_def=dg.in_process_executor,
    )
    # Configured at launch, a resource keeps these values as defaults, and is shared by all that hold it.
    shared_store: Any = StoreResource.configure_at_launch(location=opened.url)
    ray = RayResource.configure_at_launch()
    resources = {
        "store": shared_store,
        "source": SourceResource.configure_at_launch(location=location, period=period),
        "ray": ray,
        "io_manager": StoreIOManager(store=shared_store),
        "ray_io_manager": RayIOManager(store=shared_store, ray=ray),
    }
    return dg.Definitions(
        assets=[*read, *built, *on_request],
        asset_checks=[episode_checks(names), *of_the_store],
        jobs=[build_snapshot, read_source],
        schedules=[
            daily_refresh(names, opened, location, settings.schedule),
            recommendations.fresh_recommendations(names, opened),
        ],
        sensors=[
            source_changes(names, opened, location, settings.quiet_seconds, [read_source, build_snapshot]),
            abandoned_runs(names),
        ],
        resources={names.resource(name): resource for name, resource in resources.items()},
    )


def definitions_from_settings() -> dg.Definitions:
    """With no settings: the only store in the default folder, or else the demo."""
    settings = Settings.read()
    if settings.source or settings.store:
        return build_definitions(settings.source, settings.store)
    stores = stores_in(DEFAULT_PARENT)
    return build_definitions(store=stores[0]) if len(stores) == 1 else build_definitions("demo")


def _namespace(
    store: Store, source: str | None, key_prefix: str | Sequence[str] | None, first_month: str | None
) -> Namespace:
    prefix = (key_prefix,) if isinstance(key_prefix, str) and key_prefix else tuple(key_prefix or ())
    known = source and known_first_month(source)
    with suppress(StoreError):  # a run will say what is wrong, which beats a UI that doesn't load
        info = store.info()
        source, known = source or info.source, info.first_month
    if not known or (prefix and unit_of(known) == "month"):
        known = min(known or _FIRST_MOVIELENS_MONTH, _FIRST_MOVIELENS_MONTH)
    partitions, form = _PARTITIONS[unit_of(first_month or known)]
    return Namespace(
        prefix,
        # Through the current month or day, which is still open.
        partitions(first_month or known, fmt=form, timezone="UTC", end_offset=1),
        "Synthetic demo data. " if source == "demo" else "",
    )
