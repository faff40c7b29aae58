"""Dagster runs in the command's own process, recorded where the UI finds them."""

import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg

from movielens_assets.assets import graph
from movielens_assets.assets.checks import episode_checks
from movielens_assets.assets.declare import SNAPSHOTS
from movielens_assets.errors import MovieLensError, StoreError
from movielens_assets.resources.instance import dagster_home, open_instance
from movielens_assets.resources.io_managers import IO_MANAGERS
from movielens_assets.resources.run_owner import owner_tags
from movielens_assets.resources.scope import Scope

PER_SNAPSHOT = [asset.key.path[-1] for asset in graph.ASSETS if asset.partitions_def]


@dg.logger
def _no_console(context: dg.InitLoggerContext) -> logging.Logger:
    """Events still reach the run's log in the UI."""
    return logging.Logger("movielens_assets.dagster", logging.CRITICAL + 1)


class Runner:
    def __init__(
        self, scope: Scope, instance: dg.DagsterInstance, extra: Sequence[dg.AssetsDefinition]
    ) -> None:
        self._scope = scope
        self._instance = instance
        self._job = dg.Definitions(
            assets=[*graph.ASSETS, *extra],
            asset_checks=[episode_checks(SNAPSHOTS)],
            jobs=[dg.define_asset_job("on_request") if extra else graph.BUILD_SNAPSHOT],
            resources={"scope": dg.ResourceDefinition.hardcoded_resource(scope), **IO_MANAGERS},
            loggers={"console": _no_console},
        ).resolve_job_def("on_request" if extra else graph.BUILD_SNAPSHOT.name)

    def materialize(
        self,
        month: str,
        only: Sequence[str] | None = None,
        config: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> dg.ExecuteInProcessResult:
        """One run. Inputs outside `only` are the scope's pinned ones, or else the store's current ones."""
        ops = {asset: {"config": dict(values)} for asset, values in (config or {}).items()}
        return self._job.execute_in_process(
            run_config={"ops": ops, "loggers": {"console": {}}},
            instance=self._instance,
            partition_key=month,
            asset_selection=[dg.AssetKey(name) for name in only] if only else None,
            tags=owner_tags(),
        )


@contextmanager
def dagster_runner(scope: Scope, extra: Sequence[dg.AssetsDefinition] = ()) -> Iterator[Runner]:
    """Runs the graph up to `episodes`, and `extra` assets. Raises our errors, not Dagster's wrappers."""
    try:
        with open_instance(scope.store) as instance:
            yield Runner(scope, instance, extra)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        for cause in _causes(error):
            if isinstance(cause, MovieLensError | OSError | KeyboardInterrupt):
                raise cause from None
            if isinstance(cause, sqlite3.Error):
                raise StoreError(
                    f"Can't record the run in {dagster_home(scope.store)}: {cause}. "
                    "If the disk has room, delete that folder: it holds only the history of runs."
                ) from None
        raise


def _causes(error: BaseException) -> list[BaseException]:
    """Dagster raises an error again from its own wrapper, so the chain can be a loop."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain
