"""How values pass between assets: through the store, by version."""

from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.episode_metadata import episode_metadata
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import with_prefix
from movielens_assets.defs.resources import RayResource
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.publish import commit_episodes, publish_episodes
from movielens_assets.episodes.reader import EpisodeReader, find_episodes
from movielens_assets.store import Artifact, Pointer, Store

_Slot = tuple[str, str | None]


def _slot(context: dg.InputContext | dg.OutputContext) -> _Slot:
    return context.asset_key.path[-1], context.asset_partition_key if context.has_asset_partitions else None


class _VersionedIOManager(dg.ConfigurableIOManager):
    """A run reads the versions that it made, whatever other runs publish meanwhile."""

    store: dg.ResourceDependency[Store]
    versions: dict[str, str] = Field(
        default={}, description="Versions to load in place of the current ones, by the asset's name."
    )
    _held: dict[_Slot, Any] = PrivateAttr(default_factory=dict)

    def _version_to_load(self, context: dg.InputContext) -> str | None:
        """Under a multiprocess executor, only the run's events tell what its other steps made."""
        made = context.instance.get_records_for_run(
            context.step_context.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION
        )
        for event in (record.asset_materialization for record in made.records):
            if event and event.asset_key == context.asset_key and event.tags:
                return event.tags.get("dagster/data_version")
        return self.versions.get(_slot(context)[0])


class StoreIOManager(_VersionedIOManager):
    """Saves any artifact in the store, and makes it the current version. The UI shows its `folder`."""

    def handle_output(self, context: dg.OutputContext, obj: Artifact) -> None:
        asset, partition = _slot(context)
        with explained(context):
            obj.save(self.store, asset)
            self.store.publish(Pointer(asset=asset, partition=partition, version=obj.version))
        self._held[asset, partition] = obj
        path = getattr(obj, "folder", None) or self.store.version_url(asset, obj.version)
        context.add_output_metadata({"version": obj.version, "path": path})

    def load_input(self, context: dg.InputContext) -> Any:
        """The input's annotation says which class opens it."""
        asset, partition = slot = _slot(context)
        if slot not in self._held:
            kind: type[Artifact] = context.dagster_type.typing_type
            if not hasattr(kind, "open"):
                raise dg.Failure(f"Annotate the input {asset} with the class that its asset returns.")
            with explained(context):
                version = self._version_to_load(context) or self.store.current_version(asset, partition)
                self._held[slot] = kind.open(self.store, asset, version)
        return self._held[slot]


class RayIOManager(_VersionedIOManager):
    """Runs a lazy plan's joins on Ray, validates the result, and publishes it."""

    ray: dg.ResourceDependency[RayResource]

    def handle_output(self, context: dg.OutputContext, obj: EpisodePlan) -> None:
        with explained(context):
            is_new = commit_episodes(self.store, obj, lambda: self.ray.start(self.store))
            pointer = publish_episodes(self.store, obj, context.asset_partition_key)
            dataset = self._held[_slot(context)] = EpisodeDataset(self.store, pointer)
            metadata = episode_metadata(dataset) | {"reused": not is_new}
        context.add_output_metadata(with_prefix(metadata, context.asset_key.path[:-1]))

    def load_input(self, context: dg.InputContext) -> Any:
        """A lazy `ray.data.Dataset` or, for an input annotated so, an `EpisodeDataset`."""
        slot = _slot(context)
        with explained(context):
            if slot not in self._held:
                pointer = find_episodes(self.store, slot[1], self._version_to_load(context))
                self._held[slot] = EpisodeDataset(self.store, pointer)
            if context.dagster_type.typing_type in (EpisodeDataset, EpisodeReader):
                return self._held[slot]
            self.ray.start(self.store)
            return self._held[slot].to_ray()
