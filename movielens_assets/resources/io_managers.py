"""How values pass between assets: through the store, by version."""

from typing import Any

import dagster as dg

from movielens_assets.dataset import EpisodeDataset
from movielens_assets.episodes.execute import commit_episodes
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.staleness import RAW_ASSETS, require_fresh_inputs
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.resources.episode_metadata import episode_metadata
from movielens_assets.resources.scope import Scope
from movielens_assets.store import Artifact, Pointer


class RawPointer(Pointer):
    signature: str | None = None


def _slot(context: dg.InputContext | dg.OutputContext) -> tuple[str, str | None]:
    return context.asset_key.path[-1], context.asset_partition_key if context.has_asset_partitions else None


class StoreIOManager(dg.IOManager):
    """Publishes any `Artifact`. A run keeps what it made or first loaded, whatever other runs publish."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def handle_output(self, context: dg.OutputContext, obj: Artifact) -> None:
        store, (asset, month) = self._scope.store, _slot(context)
        obj.save(store, asset)
        # The schedule and the sensor tell from the signature whether the files have been read as they are.
        signature = self._scope.reading.signature if asset in RAW_ASSETS else None
        # A command's recipe becomes the store's only with its episodes, so a failed build leaves no trace.
        if not (asset == "recipe" and self._scope.has_own_recipe):
            store.publish(RawPointer(asset=asset, partition=month, version=obj.version, signature=signature))
        self._scope.pinned[asset, month] = obj
        context.add_output_metadata({"version": obj.version, "path": store.version_url(asset, obj.version)})

    def load_input(self, context: dg.InputContext) -> Any:
        """The input's annotation says which class opens it."""
        store, (asset, month) = self._scope.store, _slot(context)
        if (asset, month) not in self._scope.pinned:
            kind: type[Artifact] = context.dagster_type.typing_type
            if not hasattr(kind, "open"):
                raise dg.Failure(f"Annotate the input {asset} with the class that its asset returns.")
            self._scope.has_loaded_inputs = True
            self._scope.pinned[asset, month] = kind.open(store, asset, store.current_version(asset, month))
        return self._scope.pinned[asset, month]


class RayIOManager(dg.IOManager):
    """Runs a lazy plan's joins on Ray, validates the result, and publishes it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def handle_output(self, context: dg.OutputContext, obj: EpisodePlan) -> None:
        store, month = self._scope.store, context.asset_partition_key
        if self._scope.has_loaded_inputs:
            require_fresh_inputs(obj)
        is_new = commit_episodes(store, obj, self._scope.start_ray)
        pointer = obj.pointer(month)
        self._scope.publish_episodes(pointer, obj.recipe)
        dataset = self._scope.pinned["episodes", month] = EpisodeDataset(store, pointer)
        context.add_output_metadata(episode_metadata(dataset) | {"reused": not is_new})

    def load_input(self, context: dg.InputContext) -> Any:
        """A lazy `ray.data.Dataset` or, for an input annotated so, an `EpisodeDataset`."""
        store, slot = self._scope.store, _slot(context)
        if slot not in self._scope.pinned:
            self._scope.pinned[slot] = EpisodeDataset(store, store.require(*slot, EpisodesPointer))
        dataset = self._scope.pinned[slot]
        if context.dagster_type.typing_type in (EpisodeDataset, StoredEpisodes):
            return dataset
        self._scope.start_ray()
        return dataset.to_ray()


@dg.io_manager(required_resource_keys={"scope"}, description=StoreIOManager.__doc__)
def store_io_manager(context: dg.InitResourceContext) -> StoreIOManager:
    return StoreIOManager(context.resources.scope)


@dg.io_manager(required_resource_keys={"scope"}, description=RayIOManager.__doc__)
def ray_io_manager(context: dg.InitResourceContext) -> RayIOManager:
    return RayIOManager(context.resources.scope)


IO_MANAGERS = {"io_manager": store_io_manager, "ray_io_manager": ray_io_manager}
