"""The resources that assets run with. Each can be set in the Launchpad, or replaced in a project."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, cast

import dagster as dg
from pydantic import Field, PrivateAttr

from movielens_assets.cluster import ray_session
from movielens_assets.cluster.lifetime import has_cluster
from movielens_assets.common.errors import StoreError
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.config.recipe import Recipe
from movielens_assets.config.settings import Settings
from movielens_assets.defs.namespace import Namespace
from movielens_assets.defs.run_history import keep_latest_runs, show_as_removed
from movielens_assets.defs.run_owner import claim_run, is_from_condition, is_scheduled
from movielens_assets.maintenance.pruning import Pruner, Retention, first_kept_period
from movielens_assets.ratings.ingest import BUCKET_ROWS
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.sources import Source, source_location
from movielens_assets.store import BuildLog, Store
from movielens_assets.store.leases import StoreBusyError, lease


class StoreResource(dg.ConfigurableResource[Store]):
    """The store holds every version. `prune` waits while a run has it open."""

    location: str = Field(description="A folder, or an s3:// prefix.")
    keep_versions: int | None = Field(
        default=None, gt=0, description="After the run, remove all but this many versions of each snapshot."
    )
    keep_periods: int | None = Field(
        default=None,
        gt=0,
        description="After the run, remove the snapshots before the last this many periods.",
    )
    keep_policies: int | None = Field(
        default=None, gt=0, description="After the run, remove all but this many of the latest policies."
    )
    key_prefix: list[str] = Field(default=[], description="The prefix of this store's assets in the project.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Store]:
        """Hold the store for the length of the run. After a scheduled run, or if asked, tidy it."""
        if context.instance and context.run:
            claim_run(context.instance, context.run)
        store = Store(self.location)
        with lease(store):
            BuildLog(store).upgrade()
            yield store
        if context.instance and (limits := self._limits_to_tidy_by(store, context.run)):
            # If the store is in use, the next run catches up, which beats holding up the queue.
            with suppress(StoreBusyError), lease(store, exclusive=True, wait=False):
                _tidy(store, limits, context.instance, Namespace(tuple(self.key_prefix)))

    def _limits_to_tidy_by(
        self, store: Store, run: dg.DagsterRun | None
    ) -> "StoreResource | Settings | None":
        """Return what says how much to keep, or None if the store is not to be tidied now."""
        if self.keep_versions or self.keep_periods or self.keep_policies:
            return self
        if run and is_from_condition(run):
            # A run that an automation condition started may have a process for each step, so it tidies only
            # once its build record is written. It has no run config, so the limits come from the settings.
            latest = next(BuildLog(store).newest_first(), None)
            return Settings.read() if latest and latest.run_id == run.run_id else None
        return self if run and is_scheduled(run) else None


def _tidy(
    store: Store, limits: StoreResource | Settings, instance: dg.DagsterInstance, names: Namespace
) -> None:
    if store.find_info() is None:  # its first build has failed
        return
    before = first_kept_period(store, limits.keep_periods) if limits.keep_periods else None
    retention = Retention(limits.keep_versions, before, keep_policies=limits.keep_policies)
    Pruner(store, retention, scheduled=True).carry_out()
    if before:
        show_as_removed(instance, names, store, before)
    keep_latest_runs(instance, names, store, Settings.read().keep_runs)


class SourceResource(dg.ConfigurableResource["SourceResource"]):
    """The source is the rating log, with its users and movies."""

    location: str | None = Field(
        default=None,
        description="A folder, zip or ratings file, on disk or S3; an edition; or demo. Unset: the store's.",
    )
    moved: bool = Field(default=False, description="This is the store's source, in a new place.")
    period: str | None = Field(
        default=None,
        pattern="^(month|day)$",
        description="A snapshot for each month or day. Unset: as the store has, or month.",
    )
    bucket_rows: int = Field(default=BUCKET_ROWS, gt=0, description="Ratings for each Ray task, roughly.")
    _prepared: SourceReader | None = PrivateAttr(default=None)

    @property
    def given_location(self) -> str | None:
        """Return the location that the run was given, in full, or None if it reads the store's source."""
        return source_location(self.location) if self.location else None

    def reader(
        self, store: Store, recipe: Recipe, ray: "RayResource", opened: Source | None = None
    ) -> SourceReader:
        """Open the source, to be read with this recipe. A step that has loaded it passes it as `opened`."""
        if self._prepared is not None:
            if self._prepared.recipe == recipe:
                return self._prepared
            opened = self._prepared.source.reopened()
        if self.location is None and store.find_info() is None:
            raise StoreError(f"{store.url} has no source yet. Set MOVIELENS_SOURCE.")
        return SourceReader(
            store,
            opened or self.given_location or store.info().source,
            recipe,
            period_unit=cast(PeriodUnit | None, self.period),
            has_moved=self.moved,
            bucket_rows=self.bucket_rows,
            join_cluster=lambda: ray.join_cluster(store),
        )


def source_with_reader(reader: SourceReader, fields: Mapping[str, Any]) -> dg.ResourceDefinition:
    """Define a source resource that reuses what a reader has read. Only a run in this process can use it."""
    resource = SourceResource(**fields)
    resource._prepared = reader
    return dg.ResourceDefinition.hardcoded_resource(resource)


class RayResource(dg.ConfigurableResource["RayResource"]):
    """Ray is started when a step first needs it. A Ray that the process already has is used as it is."""

    address: str | None = Field(
        default=None, description="A cluster's address. Unset: RAY_ADDRESS, or else an embedded Ray."
    )
    lean: bool = Field(
        default=False, description="Start sooner, without the agent that Ray Data's shuffles need."
    )
    _sessions: ExitStack = PrivateAttr(default_factory=ExitStack)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """Stop any Ray that the run started, once its process is done with its resources."""
        with self._sessions:
            yield self

    def start(self, store: Store) -> None:
        """Start Ray or join the cluster, unless that has been done."""
        self._sessions.enter_context(ray_session(store, lean=self.lean, address=self.address))

    def join_cluster(self, store: Store) -> bool:
        """Join the cluster if there is one, and tell whether there is.

        One machine reads a source faster with threads, so no embedded Ray starts for that.
        """
        if not has_cluster(self.address):
            return False
        self.start(store)
        return True
