"""Runs the graph's jobs in this process, and records the runs where the UI finds them."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.config.recipe import Recipe
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.backfill import OP as BACKFILL_OP
from movielens_assets.defs.backfill import backfill_job
from movielens_assets.defs.factory import build_definitions
from movielens_assets.defs.failures import StepError
from movielens_assets.defs.instance import open_instance
from movielens_assets.defs.resources import source_with_reader
from movielens_assets.episodes.backfill import Outcome
from movielens_assets.episodes.checks import CHECKS, Finding
from movielens_assets.policies.promoting import PromotionOptions
from movielens_assets.policies.promotion import Promotion
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.store import BuildLog, Store

_Configs = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class BuildResult:
    """Holds the episodes that a build made, and the findings of the checks that failed on them."""

    episodes: EpisodeDataset
    warnings: list[Finding]


class Launcher:
    """A launcher runs jobs on one store. It raises our own errors, and not Dagster's wrappers of them."""

    def __init__(
        self,
        store: Store,
        instance: dg.DagsterInstance,
        source: Mapping[str, Any],
        first_period: str | None,
        reader: SourceReader | None = None,
    ) -> None:
        self._store = store
        self._instance = instance
        self._source = source
        self._reader = reader
        self._definitions = build_definitions(store=store.url, first_month=first_period)

    def read_source(self, recipe: Recipe | None = None, *, source_shrank: bool = False) -> dict[str, str]:
        """Read the source with this recipe, or with the store's, which stays as it is.

        Return the versions of the recipe and the raw assets.
        """
        run = self._run(
            self._definitions.resolve_job_def("read_source"), ops=_input_config(recipe, source_shrank)
        )
        made = (event.materialization for event in run.get_asset_materialization_events())
        return {each.asset_key.path[-1]: (each.tags or {})["dagster/data_version"] for each in made}

    def build(self, period: str, recipe: Recipe | None = None, *, source_shrank: bool = False) -> BuildResult:
        """Build a snapshot with this recipe, or with the store's."""
        job = self._definitions.resolve_job_def("build_snapshot")
        run = self._run(
            job, period, ops=_input_config(recipe, source_shrank), resources={"ray": {"lean": True}}
        )
        records = BuildLog(self._store).newest_first()
        episodes = EpisodeDataset(self._store, next(each for each in records if each.run_id == run.run_id))
        # Failed checks are run again, since the run holds their hints in the UI's words.
        failed = {check.check_name for check in run.get_asset_check_evaluations() if not check.passed}
        return BuildResult(episodes, [check(episodes) for check in CHECKS if check.__name__ in failed])

    def backfill(
        self, periods: list[str], recipe: Recipe | None, *, source_shrank: bool = False
    ) -> list[tuple[Outcome, list[Finding]]]:
        """Read the source, and build these snapshots in one run. Return each one's outcome and warnings."""
        versions = self.read_source(recipe, source_shrank=source_shrank)
        config = {"periods": periods, "recipe": versions.pop("recipe"), "raw": versions}
        run = self._run(
            backfill_job(self._definitions), ops={BACKFILL_OP: config}, resources={"ray": {"lean": True}}
        )
        outcomes: list[tuple[Outcome, list[Finding]]] = run.output_for_node(BACKFILL_OP)
        return outcomes

    def materialize(
        self,
        episodes: EpisodeDataset,
        assets: Sequence[str],
        config: _Configs,
        unpublished: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Materialize these assets in one run, from this exact version of episodes, and return their values.

        The caller publishes the values of the `unpublished` assets itself.
        """
        job = self._definitions.resolve_implicit_global_asset_job_def()
        resources: _Configs = {
            "io_manager": {"unpublished": list(unpublished)},
            "ray_io_manager": {"versions": {"episodes": episodes.version}},
        }
        run = self._run(job, episodes.as_of, only=assets, ops=config, resources=resources)
        return {asset: run.output_for_node(asset) for asset in assets}

    def promote(self, options: PromotionOptions) -> Promotion:
        """Make the asset `promoted_policy` alone, and return its value."""
        job = self._definitions.resolve_implicit_global_asset_job_def()
        run = self._run(job, only=["promoted_policy"], ops={"promoted_policy": options.model_dump()})
        promotion: Promotion = run.output_for_node("promoted_policy")
        return promotion

    def _run(
        self,
        job: dg.JobDefinition,
        period: str | None = None,
        *,
        only: Sequence[str] | None = None,
        ops: _Configs | None = None,
        resources: _Configs | None = None,
    ) -> dg.ExecuteInProcessResult:
        resources = {"source": self._source, **(resources or {})}
        config = {
            "ops": {name: {"config": dict(values)} for name, values in (ops or {}).items()},
            "resources": {
                f"movielens_{name}": {"config": dict(values)} for name, values in resources.items()
            },
            # Events still reach the run's log in the UI.
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        }
        selection = [dg.AssetKey(name) for name in only] if only else None
        # Run config can't hold a reader, so it replaces the whole resource.
        replaced = (
            {"movielens_source": source_with_reader(self._reader, self._source)} if self._reader else None
        )
        with _our_errors():
            return job.execute_in_process(
                config, self._instance, period, asset_selection=selection, resources=replaced
            )


@contextmanager
def open_launcher(
    store: Store,
    source: Mapping[str, Any] | None = None,
    first_period: str | None = None,
    instance: dg.DagsterInstance | None = None,
    reader: SourceReader | None = None,
) -> Iterator[Launcher]:
    """Open a launcher for the length of a `with` block.

    Args:
        store: The store to run on.
        source: Fields of `SourceResource`. By default the store's own source is read.
        first_period: The first partition, for a store that doesn't know it yet.
        instance: Where to record the runs. By default that is in the store.
        reader: A reader that has opened the source. The runs reuse what it has read.
    """
    with ExitStack() as stack:
        with _our_errors():
            instance = instance or stack.enter_context(open_instance(store))
        yield Launcher(store, instance, source or {}, first_period, reader)


def _input_config(recipe: Recipe | None, source_shrank: bool) -> _Configs:
    """Configure the recipe and the reading. Only a build that succeeds changes the store's recipe."""
    chosen: dict[str, Any] = (
        {"base": "defaults", "set": recipe.assignments()} if recipe else {"base": "store"}
    )
    return {"recipe": chosen | {"keep": False}, "raw_ratings": {"source_shrank": source_shrank}}


@contextmanager
def _our_errors() -> Iterator[None]:
    """Raise the cause of a failed run, if it is one that the user can act on."""
    try:
        yield
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        for cause in _causes(error):
            if isinstance(cause, StepError):
                raise cause.error from None
            if isinstance(cause, MovieLensError | OSError | KeyboardInterrupt):
                raise cause from None
            if isinstance(cause, sqlite3.Error):
                raise StoreError(
                    f"Can't record the run: {cause}. If the disk has room, delete the store's dagster-runs "
                    "folder, which holds only the history of runs."
                ) from None
        raise


def _causes(error: BaseException) -> list[BaseException]:
    """List an error and its causes. Dagster raises an error again from its wrapper, so they can loop."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain
