"""A project's source, whose tables may be upstream assets, and the automation that follows those."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_
from typing import Any, Self

import dagster as dg
from dagster import AutomationCondition as Condition

from movielens_assets.common.errors import SourceError
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS, Graph
from movielens_assets.sources import Source
from movielens_assets.sources.given import (
    TABLE_NAMES,
    NamedTable,
    by_table_name,
    open_with_tables,
    path_locations,
)
from movielens_assets.sources.locations import location_of_asset, location_of_paths

PathOrAsset = str | os.PathLike[str] | dg.AssetKey


@dataclass(frozen=True)
class DeclaredSource:
    """A declared source says where a project's ratings, movies and users come from.

    Attributes:
        location: The source's identity, or None if the store's own source is read.
        paths: The location of each table that is a path.
        assets: The key of each table that is an upstream asset.
    """

    location: str | None = None
    paths: dict[str, str] = field(default_factory=dict)
    assets: dict[str, dg.AssetKey] = field(default_factory=dict)

    @classmethod
    def of(cls, source: PathOrAsset | Mapping[str, PathOrAsset] | None) -> Self:
        """Check what `build_definitions` was given."""
        if source is None:
            return cls()
        given = by_table_name(source)
        paths = path_locations(given)
        assets = {}
        for name in TABLE_NAMES:
            value = given.get(name)
            if isinstance(value, dg.AssetKey):
                assets[name] = value
            elif name in given and name not in paths:
                raise SourceError(
                    f"The {name} of a Dagster project are a path or an AssetKey, not a "
                    f"{type(value).__name__}. Return a table from an asset, and pass that asset's key."
                )
        if not assets:
            return cls(location_of_paths(paths), paths)
        return cls(location_of_asset(next(iter(assets.values())).to_user_string()), paths, assets)

    @property
    def inputs(self) -> dict[dg.AssetKey, str]:
        """Name a step's input for each upstream asset. One asset may be given for several tables."""
        return {key: f"upstream_{name}" for name, key in self.assets.items()}

    def asset_ins(self) -> dict[str, dg.AssetIn]:
        """Declare those inputs. An asset that is partitioned gives all its partitions that exist."""
        metadata = {"allow_missing_partitions": True}
        return {name: dg.AssetIn(key, metadata=metadata) for key, name in self.inputs.items()}

    def open(self, loaded: Mapping[str, object]) -> Source | None:
        """Open the source from the values of those inputs. Return None if it has no upstream asset."""
        if self.location is None or not self.assets:
            return None
        tables = {
            name: NamedTable(f"the asset {key.to_user_string()}", loaded[self.inputs[key]])
            for name, key in self.assets.items()
        }
        return open_with_tables(self.location, self.paths, tables)


def with_conditions(
    assets: Sequence[dg.AssetsDefinition], graph: Graph, source: DeclaredSource
) -> list[dg.AssetsDefinition]:
    """Give the assets from `recipe` to `episodes` their automation conditions.

    Dagster can't put partitioned and unpartitioned assets into one automated run, so a refresh is two runs:
    the recipe with the raw assets, and then the newest snapshot. The first asset of each decides when it
    starts, and the others follow. So no asset is ever made from a mix of old and new inputs.
    """
    leaders = {"recipe": _upstream_changed(graph, source), "ratings_as_of": _ratings_were_read(graph)}

    def automated(spec: dg.AssetSpec) -> dg.AssetSpec:
        name = spec.key.path[-1]
        leader = "ratings_as_of" if name in SNAPSHOT_ASSETS else "recipe"
        follows = Condition.asset_matches(graph.key(leader), Condition.will_be_requested())
        condition = leaders[name] if name == leader else follows.with_label(f"{leader} will be requested")
        return spec.replace_attributes(automation_condition=condition)

    return [asset.map_asset_specs(automated) for asset in assets]


def upstream_changes(
    graph: Graph, assets: Sequence[dg.AssetsDefinition], interval_seconds: int
) -> dg.SensorDefinition:
    """Define the sensor that evaluates those conditions.

    It is stopped at first. Having it also keeps the project's default automation sensor off these assets.
    """
    return dg.AutomationConditionSensorDefinition(
        graph.name("upstream_changes"),
        target=dg.AssetSelection.assets(*assets),
        minimum_interval_seconds=interval_seconds,
        description="When an upstream asset changes, read it again and build the current snapshot.",
    )


def _upstream_changed(graph: Graph, source: DeclaredSource) -> Condition[Any]:
    def of_upstream(condition: Condition[Any]) -> list[Condition[Any]]:
        return [Condition.asset_matches(key, condition) for key in source.inputs]

    # The recipe's code version holds the recipe that the project declares.
    changed = reduce(or_, of_upstream(Condition.newly_updated()), Condition.code_version_changed())
    is_ready = reduce(and_, of_upstream(~Condition.missing()))
    is_being_written = reduce(or_, of_upstream(Condition.in_progress()))
    # A reading that has just ended gets its snapshot first, however often the upstream assets change.
    is_refreshing = Condition.asset_matches(
        graph.key("raw_ratings"), Condition.in_progress() | Condition.newly_updated()
    ) | _is_building(graph)
    is_due = _until_requested(changed | Condition.initial_evaluation())
    return (is_due & is_ready & ~is_being_written & ~is_refreshing).with_label("an upstream asset changed")


def _ratings_were_read(graph: Graph) -> Condition[Any]:
    is_due = _until_requested(Condition.asset_matches(graph.key("raw_ratings"), Condition.newly_updated()))
    is_being_read = Condition.asset_matches(
        graph.key("raw_ratings"), Condition.in_progress() | Condition.will_be_requested()
    )
    condition = Condition.in_latest_time_window() & is_due & ~is_being_read & ~_is_building(graph)
    return condition.with_label("the source was read again")


def _is_building(graph: Graph) -> Condition[Any]:
    return Condition.asset_matches(graph.key("episodes"), Condition.in_progress())


def _until_requested(event: Condition[Any]) -> Condition[Any]:
    """Remember an event until a run is requested. One that comes just after a request needs another run."""
    return event.since(Condition.newly_requested() & ~event)
