"""What every asset declares in the same way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


def is_backfill(context: dg.AssetExecutionContext) -> bool:
    return "dagster/backfill" in context.run.tags


def skip_month(context: dg.AssetExecutionContext, reason: str) -> None:
    """Dagster fails a backfill that leaves a partition out, so there the month is marked as empty."""
    context.log.warning(reason)
    if is_backfill(context):
        layer = context.job_def.asset_layer
        skipped = dg.AssetSelection.assets(context.asset_key).downstream().resolve(layer.asset_graph)
        for key in sorted(skipped & layer.selected_asset_keys):
            empty: dict[str, Any] = {"dagster/row_count": 0, "skipped": reason}
            context.log_event(dg.AssetMaterialization(key, reason, empty, context.partition_key))


@contextmanager
def skipped_in_a_whole_run(context: dg.AssetExecutionContext, *reasons: type[Exception]) -> Iterator[None]:
    """So that "Materialize all" doesn't fail over a missing extra, or a snapshot with nothing to test on."""
    try:
        yield
    except reasons as reason:
        if dg.AssetKey("episodes") not in context.job_def.asset_layer.selected_asset_keys:
            raise  # this asset was asked for
        context.log.warning(f"Skipped. {reason}")
