"""What every asset declares in the same way."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from movielens_assets.resources.scope import Scope
from movielens_assets.store import CODE_VERSIONS

RunScope = dg.ResourceParam[Scope]


def snapshots_since(first_month: str) -> dg.MonthlyPartitionsDefinition:
    """Through the current month, which is still open."""
    return dg.MonthlyPartitionsDefinition(first_month, fmt="%Y-%m", timezone="UTC", end_offset=1)


# Every month that a rating can have. The code location narrows it to its source's.
SNAPSHOTS = snapshots_since("1990-01")


def asset(group: str, *, per_snapshot: bool = True, **options: Any) -> Callable[[Any], dg.AssetsDefinition]:
    """`dagster.asset`, with the code version that the store uses. The docstring is the description."""

    def declare(function: Any) -> dg.AssetsDefinition:
        partitions = SNAPSHOTS if per_snapshot else None
        version = CODE_VERSIONS[function.__name__]
        decorate = dg.asset(group_name=group, partitions_def=partitions, code_version=version, **options)
        declared: dg.AssetsDefinition = decorate(function)
        return declared

    return declare


def skip_month(context: dg.AssetExecutionContext, reason: str) -> None:
    """Dagster fails a backfill that leaves a partition unmaterialized, so there the month is marked as empty."""
    context.log.warning(reason)
    if "dagster/backfill" in context.run.tags:
        layer = context.job_def.asset_layer
        for key in sorted(layer.selected_asset_keys):
            if layer.get(key).is_partitioned:
                empty = {"dagster/row_count": 0, "skipped": reason}
                context.log_event(dg.AssetMaterialization(key, reason, empty, context.partition_key))
