"""The asset checks. They warn: episodes that are faulty are never published."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.check_results import outcome, store_evaluations
from movielens_assets.defs.namespace import Namespace
from movielens_assets.episodes.accepted import RAW_ASSETS
from movielens_assets.episodes.checks import CHECKS, STORE_CHECKS, Finding
from movielens_assets.store import Store


def episode_checks(names: Namespace) -> dg.AssetChecksDefinition:
    key = names.key("episodes")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # about checks on partitioned assets
        specs = [
            dg.AssetCheckSpec(
                check.__name__, asset=key, description=check.__doc__, partitions_def=names.snapshots
            )
            for check in CHECKS
        ]

    @dg.multi_asset_check(
        name=names.op("episode_checks"), specs=specs, ins={"episodes": dg.AssetIn(key)}, can_subset=True
    )
    def checks(context: dg.AssetCheckExecutionContext, episodes: EpisodeDataset) -> Iterator[Any]:
        selected = {key.name for key in context.selected_asset_check_keys}
        for check in (check for check in CHECKS if check.__name__ in selected):
            yield dg.AssetCheckResult(check_name=check.__name__, **outcome(check(episodes), names))
        yield from store_evaluations(context.instance, names, episodes.store)

    return checks


def store_checks(names: Namespace) -> list[dg.AssetChecksDefinition]:
    """Dagster's graph never shows a partitioned asset as stale, so these list the outdated snapshots."""

    def declared(asset: str, check: Callable[[Store], Finding]) -> dg.AssetChecksDefinition:
        @dg.asset_check(
            asset=names.key(asset),
            name=check.__name__,
            description=check.__doc__,
            additional_deps=[names.key(raw) for raw in RAW_ASSETS if asset in RAW_ASSETS and raw != asset],
            required_resource_keys={names.resource("store")},
        )
        def run(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
            store = getattr(context.resources, names.resource("store"))
            return dg.AssetCheckResult(**outcome(check(store), names))

        return run

    return [declared(asset, check) for asset, check in STORE_CHECKS.items()]
