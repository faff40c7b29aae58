"""Assets that don't apply to a snapshot, and are skipped with their reason."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from movielens_assets.defs.namespace import is_selected
from movielens_assets.store import Store


class SkippedError(Exception):
    """Raised by an asset with `output_required=False`, so that the run goes on without it."""


def is_backfill(context: dg.AssetExecutionContext) -> bool:
    return "dagster/backfill" in context.run.tags


def skip(context: dg.AssetExecutionContext, store: Store, reason: str) -> None:
    """Dagster fails a backfill that leaves a partition out, so there the snapshot is marked as empty."""
    context.log.warning(f"Skipped. {reason}")
    layer = context.job_def.asset_layer
    downstream = dg.AssetSelection.assets(context.asset_key).downstream().resolve(layer.asset_graph)
    skipped = sorted(downstream & layer.selected_asset_keys)
    is_marked = is_backfill(context)
    if dg.AssetKey([*context.asset_key.path[:-1], "episodes"]) in skipped:
        # The store must not go on serving episodes of which the UI says that there are none.
        is_marked |= store.withdraw("episodes", context.partition_key)
    for key in skipped if is_marked else ():
        empty: dict[str, Any] = {"dagster/row_count": 0, "skipped": reason}
        context.log_event(dg.AssetMaterialization(key, metadata=empty, partition=context.partition_key))


@contextmanager
def skipped_in_a_whole_run(context: dg.AssetExecutionContext, *reasons: type[Exception]) -> Iterator[None]:
    """So that "Materialize all" doesn't fail over a missing extra, or a snapshot with nothing to test on."""
    try:
        yield
    except reasons as reason:
        if not (is_selected(context, "episodes") or is_backfill(context)):
            raise  # this asset was asked for
        raise SkippedError(str(reason)) from None
