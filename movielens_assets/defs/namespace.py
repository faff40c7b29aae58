"""Names one source's assets, jobs and resources, so that several sources can share a Dagster project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import dagster as dg

from movielens_assets.store import CODE_VERSIONS, Store

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext | dg.OpExecutionContext

# These assets have a partition for each snapshot, and together they make its episodes.
SNAPSHOT_ASSETS = (
    "ratings_as_of",
    "user_encoder",
    "movie_encoder",
    "context_encoder",
    "rating_scaler",
    "encoded_users",
    "encoded_movies",
    "scaled_ratings",
    "episodes",
)


@dataclass(frozen=True)
class Namespace:
    """A namespace puts a key prefix before every name, so that several sources can share a project."""

    prefix: tuple[str, ...]

    @classmethod
    def of(cls, context: dg.AssetExecutionContext | dg.InputContext | dg.OutputContext) -> Self:
        """Return the namespace of the asset that a step makes, stores or loads."""
        if isinstance(context, dg.AssetExecutionContext):
            return cls(tuple(next(iter(context.selected_asset_keys)).path[:-1]))
        return cls(tuple(context.asset_key.path[:-1]))

    def key(self, asset: str) -> dg.AssetKey:
        """Return an asset's key."""
        return dg.AssetKey([*self.prefix, asset])

    def name(self, name: str) -> str:
        """Return the name of a job, a schedule or a sensor."""
        return "_".join([*self.prefix, name])

    def op(self, asset: str) -> str:
        """Return an asset's name in run config."""
        return self.key(asset).to_python_identifier()

    def resource_key(self, name: str) -> str:
        """Return the key of the resource `store`, `source`, `ray`, `io_manager` or `ray_io_manager`."""
        return self.name(f"movielens_{name}")

    def resource(self, context: StepContext, name: str) -> Any:
        """Return a resource of a running Dagster step.

        Dagster can't pass it as a parameter, because its key depends on the prefix.
        """
        return getattr(context.resources, self.resource_key(name))

    def store(self, context: StepContext) -> Store:
        """Return a running step's store."""
        store: Store = self.resource(context, "store")
        return store

    def selected(self, context: dg.AssetExecutionContext) -> set[str]:
        """Return the names of this namespace's assets that the whole run materializes."""
        keys = context.job_def.asset_layer.selected_asset_keys
        return {key.path[-1] for key in keys if tuple(key.path[:-1]) == self.prefix}

    def lineage(self, columns: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        """Make the metadata that links each column to its sources, which are named `asset.column`."""
        sources: dict[str, list[dg.TableColumnDep]] = {}
        for column, names in columns.items():
            parts = (name.split(".", 1) for name in names)
            sources[column] = [dg.TableColumnDep(self.key(asset), source) for asset, source in parts]
        return {"dagster/column_lineage": dg.TableColumnLineage(sources)}


class AssetArguments(TypedDict):
    """These are the arguments of `dagster.asset` that depend on the graph."""

    key: dg.AssetKey
    group_name: str
    ins: dict[str, dg.AssetIn]
    deps: list[dg.AssetKey]
    required_resource_keys: set[str]
    io_manager_key: str
    partitions_def: dg.PartitionsDefinition[str] | None
    code_version: str


@dataclass(frozen=True)
class Graph(Namespace):
    """A graph is a namespace together with the snapshots that its assets are partitioned by."""

    snapshots: dg.PartitionsDefinition[str]

    def asset(
        self,
        name: str,
        *,
        group: str,
        inputs: Sequence[str] = (),
        deps: Sequence[str] = (),
        resources: Sequence[str] = (),
        io_manager: str = "io_manager",
        per_snapshot: bool = True,
    ) -> AssetArguments:
        """Return the arguments of `dagster.asset` that place an asset in this graph.

        Args:
            name: The asset's name, without the prefix.
            group: Its group in the UI.
            inputs: The upstream assets whose values it takes, as parameters of the same names.
            deps: Further upstream assets, which it comes after but doesn't take.
            resources: The resources that it needs, besides the store.
            io_manager: The IO manager that stores its value.
            per_snapshot: Whether it has a partition for each snapshot.
        """
        return {
            "key": self.key(name),
            "group_name": group,
            "ins": {upstream: dg.AssetIn(self.key(upstream)) for upstream in inputs},
            "deps": [self.key(upstream) for upstream in deps],
            "required_resource_keys": {self.resource_key(each) for each in ("store", *resources)},
            "io_manager_key": self.resource_key(io_manager),
            "partitions_def": self.snapshots if per_snapshot else None,
            "code_version": CODE_VERSIONS[name],
        }
