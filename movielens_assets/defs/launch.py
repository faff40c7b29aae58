"""Runs of the graph's jobs in this process, recorded where the UI finds them."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError, StoreError
from movielens_assets.config.recipe import Recipe
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.factory import build_definitions
from movielens_assets.defs.failures import StepError
from movielens_assets.defs.instance import open_instance
from movielens_assets.episodes.checks import CHECKS
from movielens_assets.episodes.reader import find_episodes
from movielens_assets.ratings.description import TOPICS
from movielens_assets.store import Store

_Configs = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Built:
    """What one run of `build_snapshot` gave."""

    episodes: EpisodeDataset
    reused: bool
    warnings: list[str]  # from the episodes' checks
    reading: dict[
        str, str
    ]  # what reading the source found and what changed in the recipe, if this run read them


class Launcher:
    """Raises our errors, not Dagster's wrappers."""

    def __init__(
        self, store: Store, instance: dg.DagsterInstance, source: Mapping[str, Any], first_month: str | None
    ) -> None:
        self._store = store
        self._instance = instance
        self._source = source
        self._defs = build_definitions(store=store.url, first_month=first_month)
        self._read: dict[str, str] = {}

    def read_source(self, recipe: Recipe | None = None) -> None:
        self._run(self._defs.resolve_job_def("read_source"), None, None, _recipe_config(recipe), {})

    def build(self, month: str, recipe: Recipe | None = None, *, shrank: bool = False) -> Built:
        """Without a recipe, the store's. Later calls go on with the first one's recipe and reading."""
        job = self._defs.resolve_job_def("build_snapshot")
        graph = job.asset_layer.asset_graph
        keys = job.asset_layer.selected_asset_keys
        per_snapshot = [key.path[-1] for key in keys if graph.get(key).is_partitioned]
        resources: _Configs = {"io_manager": {"versions": self._read}, "ray": {"lean": True}}
        if self._read:
            result = self._run(job, month, per_snapshot, {}, resources)
        else:
            result = self._run(
                job,
                month,
                None,
                {**_recipe_config(recipe), "raw_ratings": {"source_shrank": shrank}},
                resources,
            )
        made = {
            event.materialization.asset_key.path[-1]: event.materialization.metadata
            for event in result.get_asset_materialization_events()
        }
        self._read |= {name: str(made[name]["version"].value) for name in made if name not in per_snapshot}
        episodes = EpisodeDataset(
            self._store, find_episodes(self._store, month, str(made["episodes"]["version"].value))
        )
        failed = {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}
        told = {**made.get("raw_ratings", {}), **made.get("recipe", {})}
        return Built(
            episodes,
            bool(made["episodes"]["reused"].value),
            # Again, since the run's own results are in the UI's terms.
            [str(check(episodes).problem) for check in CHECKS if check.__name__ in failed],
            {topic: str(text.value) for topic, text in told.items() if topic in (*TOPICS, "changed")},
        )

    def materialize(
        self, episodes: EpisodeDataset, assets: Sequence[str], config: _Configs
    ) -> dict[str, Any]:
        """One run over these very episodes. Returns each asset's value."""
        job = self._defs.resolve_implicit_global_asset_job_def()
        resources = {"ray_io_manager": {"versions": {"episodes": episodes.version}}}
        result = self._run(job, episodes.as_of, assets, config, resources)
        return {asset: result.output_for_node(asset) for asset in assets}

    def _run(
        self,
        job: dg.JobDefinition,
        month: str | None,
        only: Sequence[str] | None,
        ops: _Configs,
        resources: _Configs,
    ) -> dg.ExecuteInProcessResult:
        resources = {"source": self._source, **resources}
        config = {
            "ops": {name: {"config": dict(values)} for name, values in ops.items()},
            "resources": {
                f"movielens_{name}": {"config": dict(values)} for name, values in resources.items()
            },
            # Events still reach the run's log in the UI.
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        }
        selection = [dg.AssetKey(name) for name in only] if only else None
        with _our_errors():
            return job.execute_in_process(config, self._instance, month, asset_selection=selection)


@contextmanager
def open_launcher(
    store: Store,
    source: Mapping[str, Any] | None = None,
    first_month: str | None = None,
    instance: dg.DagsterInstance | None = None,
) -> Iterator[Launcher]:
    """`source` holds fields of `SourceResource`. Runs go to the store's own instance unless one is given."""
    with ExitStack() as stack:
        with _our_errors():
            instance = instance or stack.enter_context(open_instance(store))
        yield Launcher(store, instance, source or {}, first_month)


def _recipe_config(recipe: Recipe | None) -> _Configs:
    """Only a build that succeeds changes the store's recipe."""
    given: dict[str, Any] = {"base": "defaults", "set": recipe.assignments()} if recipe else {"base": "store"}
    return {"recipe": given | {"keep": False}}


@contextmanager
def _our_errors() -> Iterator[None]:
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
    """Dagster raises an error again from its own wrapper, so the chain can be a loop."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain
