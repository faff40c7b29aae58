"""The asset checks. They only warn, because faulty episodes are never published."""

import warnings
from collections.abc import Callable, Iterator

import dagster as dg

from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.check_results import outcome, report_store_results
from movielens_assets.defs.namespace import Graph
from movielens_assets.episodes.checks import CHECKS, STORE_CHECKS, Finding
from movielens_assets.store import Store


def episode_checks(graph: Graph) -> dg.AssetChecksDefinition:
    """Define the checks of a snapshot's episodes, which run as one step."""
    key = graph.key("episodes")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # about checks on partitioned assets
        specs = [
            dg.AssetCheckSpec(
                check.__name__, asset=key, description=check.__doc__, partitions_def=graph.snapshots
            )
            for check in CHECKS
        ]

    @dg.multi_asset_check(
        name=graph.op("episode_checks"), specs=specs, ins={"episodes": dg.AssetIn(key)}, can_subset=True
    )
    def checks(
        context: dg.AssetCheckExecutionContext, episodes: EpisodeDataset
    ) -> Iterator[dg.AssetCheckResult]:
        selected = {key.name for key in context.selected_asset_check_keys}
        for check in CHECKS:
            if check.__name__ in selected:
                yield dg.AssetCheckResult(check_name=check.__name__, **outcome(check(episodes), graph))
        report_store_results(context.instance, graph, episodes.store)

    return checks


def store_checks(graph: Graph) -> list[dg.AssetChecksDefinition]:
    """Define the checks that list outdated snapshots. Dagster never shows a partitioned asset as stale."""
    return [_store_check(graph, asset, check) for asset, check in STORE_CHECKS.items()]


def _store_check(graph: Graph, asset: str, check: Callable[[Store], Finding]) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=graph.key(asset),
        name=check.__name__,
        description=check.__doc__,
        # The step that reads the source is what records a new recipe, so both checks wait for it.
        additional_deps=[] if asset == "raw_ratings" else [graph.key("raw_ratings")],
        required_resource_keys={graph.resource_key("store")},
    )
    def store_check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(**outcome(check(graph.store(context)), graph))

    return store_check
