"""Defines the job of the `backfill` command, which builds many snapshots in one run.

Dagster gives all the partitions of one run the same data version. So this job is a plain op, which reports a
materialization of each asset for each snapshot, with its own version and checks.
"""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from movielens_assets.cluster.tasks import in_tasks
from movielens_assets.config.recipe import Recipe
from movielens_assets.defs.check_results import outcome as check_outcome
from movielens_assets.defs.check_results import report_store_results
from movielens_assets.defs.episode_metadata import episode_metadata
from movielens_assets.defs.failures import explained
from movielens_assets.defs.namespace import SNAPSHOT_ASSETS, Namespace
from movielens_assets.episodes.backfill import Outcome, build_each
from movielens_assets.episodes.checks import CHECKS, Finding
from movielens_assets.episodes.publish import RunFacts
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.ratings.raw_tables import RawTables
from movielens_assets.store import CODE_VERSIONS, Store

JOB, OP = "backfill_snapshots", "build_snapshots"


class BackfillConfig(dg.Config):
    """This run config names the snapshots, and the versions of the inputs that they are built from."""

    periods: list[str] = Field(description="The snapshots, oldest first.")
    recipe: str = Field(description="The version of the asset `recipe`.")
    raw: dict[str, str] = Field(description="The versions of the three raw assets.")


def backfill_job(definitions: dg.Definitions) -> dg.JobDefinition:
    """Define the job. Its one op returns each snapshot's outcome, with the findings of its failed checks."""
    graph, asset_graph = Namespace(()), definitions.resolve_asset_graph()
    resources = {
        key: value for key, value in (definitions.resources or {}).items() if "io_manager" not in key
    }

    @dg.op(name=OP, required_resource_keys={graph.resource_key("store"), graph.resource_key("ray")})
    def backfill(context: dg.OpExecutionContext, config: BackfillConfig) -> Iterator[Any]:
        store: Store = graph.resource(context, "store")
        results: list[tuple[Outcome, list[Finding]]] = []
        with explained(context):
            graph.resource(context, "ray").start(store)
            recipe = Recipe.open(store, "recipe", config.recipe)
            run = RunFacts(run_id=context.run.run_id)
            for built in build_each(RawTables(store, config.raw), config.periods, recipe, run, in_tasks):
                if built.record is None:
                    context.log.warning(f"Skipped {built.period}. {built.why_empty}")
                    results.append((built, []))
                    continue
                episodes = EpisodeReader(store, built.record)
                versions = {"recipe": config.recipe, **config.raw, **(built.versions or {})}
                versions["episodes"] = episodes.version
                for asset in SNAPSHOT_ASSETS:
                    metadata = episode_metadata(episodes, graph) if asset == "episodes" else {}
                    parents = [key.path[-1] for key in asset_graph.get(graph.key(asset)).parent_keys]
                    yield _materialization(graph, asset, built.period, versions, parents, metadata)

                findings = {check.__name__: check(episodes) for check in CHECKS}
                for name, finding in findings.items():
                    yield dg.AssetCheckEvaluation(
                        graph.key("episodes"), name, partition=built.period, **check_outcome(finding, graph)
                    )
                results.append((built, [finding for finding in findings.values() if finding.problem]))
            report_store_results(context.instance, graph, store)
        yield dg.Output(results)

    @dg.job(name=JOB, resource_defs=resources)
    def job() -> None:
        backfill()

    return job


def _materialization(
    graph: Namespace,
    asset: str,
    period: str,
    versions: dict[str, str],
    parents: list[str],
    metadata: dict[str, Any],
) -> dg.AssetMaterialization:
    """Make the event that an asset's own step would have logged, with the tags that tell if it is stale."""
    tags = {"dagster/data_version": versions[asset], "dagster/code_version": CODE_VERSIONS[asset]}
    for parent in parents:
        tags[f"dagster/input_data_version/{graph.key(parent).to_user_string()}"] = versions[parent]
    return dg.AssetMaterialization(
        graph.key(asset), partition=period, metadata={"version": versions[asset], **metadata}, tags=tags
    )
