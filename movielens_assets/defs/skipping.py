"""Skips an asset that doesn't apply to a snapshot, and says why.

Such an asset is declared with `output_required=False`. It calls one of these functions, and yields nothing.
"""

from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError
from movielens_assets.defs.advice import in_ui_words
from movielens_assets.defs.namespace import Namespace
from movielens_assets.store import BuildLog


def is_backfill(context: dg.AssetExecutionContext) -> bool:
    """Tell whether the run belongs to a backfill that Dagster manages."""
    return "dagster/backfill" in context.run.tags


def skip(context: dg.AssetExecutionContext, reason: str) -> None:
    """Log why this asset, and all that the run would make from it, is left out."""
    context.log.warning(f"Skipped. {reason}")
    names, layer = Namespace.of(context), context.job_def.asset_layer
    downstream = dg.AssetSelection.assets(context.asset_key).downstream().resolve(layer.asset_graph)
    selected = downstream & layer.selected_asset_keys
    skipped = sorted(key for key in selected if layer.asset_graph.get(key).is_partitioned)

    # The store must not go on serving episodes of which the UI says that there are none.
    is_withdrawn = False
    if names.key("episodes") in skipped:
        is_withdrawn = BuildLog(names.store(context)).withdraw(context.partition_key)
    # Dagster fails a backfill that leaves a partition out, so there the assets are marked as empty.
    if is_withdrawn or is_backfill(context):
        empty: dict[str, Any] = {"dagster/row_count": 0, "skipped": reason}
        for key in skipped:
            context.log_event(dg.AssetMaterialization(key, metadata=empty, partition=context.partition_key))


def skip_unless_asked_for(context: dg.AssetExecutionContext, reason: MovieLensError) -> None:
    """Skip the asset in a run of the whole graph, and raise `reason` if the asset itself was asked for.

    So "Materialize all" doesn't fail over a missing extra, or over a snapshot with nothing to test on.
    """
    names = Namespace.of(context)
    if "episodes" not in names.selected(context) and not is_backfill(context):
        raise reason
    skip(context, in_ui_words(reason.problem, reason.hints, names))
