"""Defines the IO managers, which pass values between assets through the store, by version."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_args, get_origin

import dagster as dg
from pydantic import Field, PrivateAttr

from movielens_assets.cluster.tasks import in_tasks
from movielens_assets.common.errors import StoreError
from movielens_assets.config.recipe import Recipe
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.episode_metadata import episode_metadata
from movielens_assets.defs.failures import explained
from movielens_assets.defs.namespace import Namespace
from movielens_assets.defs.resources import RayResource
from movielens_assets.encoders import ContextEncoder, MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.encoders.vectors import MovieVectors
from movielens_assets.episodes.inputs import ScaledRatings
from movielens_assets.episodes.publish import PlannedBuild, publish_episodes
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.evaluation.result import Evaluation
from movielens_assets.exports.records import Export
from movielens_assets.observations.saved import SavedPreprocessor
from movielens_assets.policies.catalog import Policies
from movielens_assets.policies.promotion import Promotion
from movielens_assets.policies.recommendations import Recommendations
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.ratings.raw_tables import RAW_ASSETS, last_read_tables, store_recipe
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.simulator.model import UserModel
from movielens_assets.store import Artifact, Committed, Manifest, Pointer, Store, TableArtifact
from movielens_assets.store.store import version_key

# The class that opens each asset's stored versions.
_VALUE_CLASSES: dict[str, type[Artifact]] = {
    "recipe": Recipe,
    "raw_users": TableArtifact,
    "raw_movies": TableArtifact,
    "raw_ratings": RawRatings,
    "ratings_as_of": Snapshot,
    "user_encoder": UserEncoder,
    "movie_encoder": MovieEncoder,
    "context_encoder": ContextEncoder,
    "rating_scaler": RatingScaler,
    "encoded_users": TableArtifact,
    "encoded_movies": TableArtifact,
    "scaled_ratings": ScaledRatings,
    "movie_vectors": MovieVectors,
    "obs_preprocessor": SavedPreprocessor,
    "rllib_transitions": Export,
    "minari_dataset": Export,
    "holdout_episodes": EpisodeDataset,
    "policies": Policies,
    "training_report": Committed,
    "simulator": UserModel,
    "evaluation": Evaluation,
    "promoted_policy": Promotion,
    "recommendations": Recommendations,
}
# These assets have several files, so the UI shows the path of the one that a person would open.
_MAIN_FILES = {"training_report": "report.html", "evaluation": "table.csv"}


class _VersionedIOManager(dg.ConfigurableIOManager):
    """This base class picks the partitions and versions that an input loads.

    A run reads the versions that it made itself, whatever other runs publish meanwhile.
    """

    store: dg.ResourceDependency[Store]
    versions: dict[str, str] = Field(
        default={},
        description="By asset name, versions to load for the run's partition in place of current ones.",
    )
    _held: dict[tuple[str, str | None], Any] = PrivateAttr(default_factory=dict)

    def load_input(self, context: dg.InputContext) -> Any:
        """Load the partitions that the input is mapped to.

        One partition gives its value, and none gives None. Several give a dict by partition, as does any
        number if the input is annotated as a dict.
        """
        with explained(context):
            if not context.has_asset_partitions:
                return self._load(context, None)
            values = {period: self._load(context, period) for period in context.asset_partition_keys}
        annotation = context.dagster_type.typing_type
        if len(values) > 1 or dict in (annotation, get_origin(annotation)):
            return values
        return next(iter(values.values()), None)

    def _load(self, context: dg.InputContext, partition: str | None) -> Any:
        asset = context.asset_key.path[-1]
        if (asset, partition) not in self._held:
            self._held[asset, partition] = self._open(asset, partition, self._version(context, partition))
        return self._held[asset, partition]

    def _version(self, context: dg.InputContext, partition: str | None) -> str | None:
        """Return the version that this run made or was told to load, or None to load the current one."""
        # Under a multiprocess executor, only the run's events tell what its other steps made.
        events = context.instance.get_records_for_run(
            context.step_context.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION
        )
        for made in (record.asset_materialization for record in events.records):
            if made and made.tags and (made.asset_key, made.partition) == (context.asset_key, partition):
                return made.tags.get("dagster/data_version")
        if context.has_partition_key and partition not in (None, context.partition_key):
            return None
        return self.versions.get(context.asset_key.path[-1])

    @abstractmethod
    def _open(self, asset: str, partition: str | None, version: str | None) -> Any:
        """Open this version of a partition, or its current one."""


class StoreIOManager(_VersionedIOManager):
    """This IO manager saves any artifact in the store, and makes it its asset's current version."""

    unpublished: list[str] = Field(
        default=[], description="Assets whose values the launcher of the run publishes, once that succeeds."
    )

    def handle_output(self, context: dg.OutputContext, obj: Artifact) -> None:
        """Save the value, and tell the UI its version and where to open it."""
        asset = context.asset_key.path[-1]
        partition = context.asset_partition_key if context.has_asset_partitions else None
        with explained(context):
            if asset not in self.unpublished:
                obj.save(self.store, asset)
                self.store.publish(Pointer(asset=asset, partition=partition, version=obj.version))
            context.add_output_metadata({"version": obj.version, "path": self._path_to_open(asset, obj)})
        self._held[asset, partition] = obj

    def _open(self, asset: str, partition: str | None, version: str | None) -> Any:
        # The pointers of the recipe and the raw tables may come from a failed run. So their versions
        # are taken from the latest build record and the last reading.
        if version is None and asset == "recipe":
            recipe = store_recipe(self.store)
            if recipe is None:
                raise StoreError(f"{self.store.url} has no recipe. Materialize it first.")
            return recipe
        if version is None and asset in RAW_ASSETS:
            version = last_read_tables(self.store).versions[asset]
        version = version or self.store.current_version(asset, partition)
        return _VALUE_CLASSES[asset].open(self.store, asset, version)

    def _path_to_open(self, asset: str, value: Artifact) -> str:
        """Return the file or folder that the UI shows as a value's path."""
        if folder := getattr(value, "folder", None):
            return str(folder)
        manifest = self.store.manifest(asset, value.version, Manifest)
        if asset in _MAIN_FILES:
            return self.store.file_url(manifest.file(_MAIN_FILES[asset]))
        if len(manifest.files) == 1 and asset != "policies":  # `signals` opens the policies' folder
            return self.store.file_url(manifest.files[0])
        if not manifest.files:
            return f"{self.store.url}/{version_key(asset, value.version)}"
        return self.store.version_url(asset, value.version)


class RayIOManager(_VersionedIOManager):
    """This IO manager runs a lazy plan's joins on Ray, validates the result, and publishes it.

    An input gets a lazy `ray.data.Dataset` or, if it is annotated so, an `EpisodeDataset`.
    """

    ray: dg.ResourceDependency[RayResource]

    def handle_output(self, context: dg.OutputContext, obj: PlannedBuild) -> None:
        """Join and publish the episodes, and tell the UI what they hold."""
        with explained(context):
            episodes = EpisodeDataset(self.store, publish_episodes(self.store, obj, self._run_on_ray))
            if obj.needs_own_files:
                episodes.file_urls(pin=True)
            context.add_output_metadata(episode_metadata(episodes, Namespace.of(context)))
        self._held["episodes", obj.period] = episodes

    def _run_on_ray(
        self, label: str, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
    ) -> Iterator[Any]:
        self.ray.start(self.store)
        return in_tasks(label, function, shared, items)

    def _load(self, context: dg.InputContext, partition: str | None) -> Any:
        episodes = super()._load(context, partition)
        if _mentions(context.dagster_type.typing_type, EpisodeReader):
            return episodes
        self.ray.start(self.store)
        return episodes.to_ray(pin=False)  # The run's lease keeps the files while its steps read them.

    def _open(self, asset: str, partition: str | None, version: str | None) -> EpisodeDataset:
        return EpisodeDataset(self.store, find_episodes(self.store, partition, version))


def _mentions(annotation: Any, wanted: type) -> bool:
    """Tell whether an annotation is a subclass of `wanted`, or a dict or an optional value of one."""
    if isinstance(annotation, type) and issubclass(annotation, wanted):
        return True
    return any(_mentions(argument, wanted) for argument in get_args(annotation))
