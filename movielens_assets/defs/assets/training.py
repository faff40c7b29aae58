"""The policies and their learning curves."""

from typing import Any, Literal

import dagster as dg
import pyarrow as pa

from movielens_assets.dataset import EpisodeDataset, HoldoutDataset
from movielens_assets.defs.assets.exports import OBSERVATION_SOURCES
from movielens_assets.defs.curve_chart import curve_chart
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import column_schema, lineage, preview
from movielens_assets.defs.skipping import skipped_in_a_whole_run
from movielens_assets.errors import PolicyError
from movielens_assets.extras import MissingExtraError
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.trained import Policies, train_policies
from movielens_assets.store import Committed


class TrainingConfig(dg.Config):
    algorithm: Literal["bc", "marwil"] = "bc"
    seeds: int = 1
    protocol: Literal["holdout", "leave-last-out"] = "holdout"
    updates: int | None = None
    learning_rate: float = TrainingOptions.learning_rate
    width: int = TrainingOptions.width
    gamma: float = TrainingOptions.gamma
    beta: float = TrainingOptions.beta


@asset("policies", kinds={"pytorch"}, output_required=False)
def policies(
    context: dg.AssetExecutionContext,
    config: TrainingConfig,
    episodes: EpisodeDataset,
    holdout_episodes: HoldoutDataset,
) -> Made[Policies]:
    """Next-movie policies trained with RLlib's BC or MARWIL, one for each seed."""
    options = TrainingOptions(**config.model_dump(exclude={"seeds"}))
    with skipped_in_a_whole_run(context, MissingExtraError, PolicyError):
        trained = train_policies(episodes, holdout_episodes, options, config.seeds)
        return Made(trained, _policies_metadata(trained))


def _policies_metadata(trained: Policies) -> dict[str, Any]:
    rows = [
        {"group": group, "seed": seed, "policy": policy.manifest.version}
        | {name: policy.manifest.final.get(name) for name in ("steps", "train/loss", "holdout/hr_at_10")}
        for group in trained.groups
        for seed, policy in enumerate(trained.seeds(group))
    ]
    sources = {"policy": OBSERVATION_SOURCES}
    return _rows_metadata(rows) | lineage(sources | {"holdout/hr_at_10": ["holdout_episodes.actions"]})


@asset("policies")
def training_report(policies: Policies) -> Made[Any]:
    """The policies' learning curves, aggregated over seeds: a chart, final scores and a page to explore."""
    from movielens_assets.policies.curves import build_report

    report, store = build_report(policies), policies.store
    manifest = report.manifest
    metadata = {
        "chart": curve_chart(report.headline),
        **_rows_metadata(manifest.final_scores, "final_scores"),
        "page": dg.MetadataValue.path(store.file_url(manifest.file("report.html"))),
    }
    return Made(Committed(store, manifest), metadata | lineage({"mean": ["policies.policy"]}))


def _rows_metadata(rows: list[dict[str, Any]], name: str = "preview") -> dict[str, Any]:
    """Every row is shown: these tables are short, and they are the result."""
    rounded = [
        {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
        for row in rows
    ]
    return {
        "dagster/row_count": len(rows),
        "dagster/column_schema": column_schema(pa.Table.from_pylist(rows).schema),
        name: preview(rounded),
    }


ASSETS = [policies, training_report]
