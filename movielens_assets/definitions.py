"""The Dagster code location."""

from collections.abc import Iterator

import dagster as dg

from movielens_assets.assets import graph, on_request
from movielens_assets.assets.checks import episode_checks
from movielens_assets.assets.declare import snapshots_since
from movielens_assets.automation import abandoned_runs, daily_refresh, source_changes
from movielens_assets.resources.deployment import Deployment
from movielens_assets.resources.io_managers import IO_MANAGERS
from movielens_assets.resources.run_owner import owner_tags
from movielens_assets.resources.scope import Scope
from movielens_assets.settings import Settings


def definitions_for(deployment: Deployment) -> dg.Definitions:
    settings = Settings()
    source, first_month = deployment.describe()
    snapshots = snapshots_since(first_month)

    def for_this_source(spec: dg.AssetSpec) -> dg.AssetSpec:
        if source == "demo":
            spec = spec.replace_attributes(description=f"Synthetic demo data. {spec.description}")
        return spec.replace_attributes(partitions_def=snapshots) if spec.partitions_def else spec

    @dg.resource(description=Scope.__doc__)
    def scope(context: dg.InitResourceContext) -> Iterator[Scope]:
        if context.instance and context.run:
            context.instance.add_run_tags(context.run.run_id, owner_tags())
        with deployment.scope() as opened:
            yield opened

    return dg.Definitions(
        assets=dg.map_asset_specs(for_this_source, [*graph.ASSETS, *on_request.ASSETS]),
        asset_checks=[episode_checks(snapshots)],
        jobs=[graph.BUILD_SNAPSHOT, graph.READ_SOURCE],
        schedules=[daily_refresh(deployment, settings.schedule)],
        sensors=[source_changes(deployment, settings.quiet_seconds), abandoned_runs],
        resources={"scope": scope, **IO_MANAGERS},
        executor=dg.in_process_executor,  # so that a run starts Ray once
    )


defs = definitions_for(Deployment.from_environment())
