"""The policies and their learning curves."""

from typing import Any, Literal

import dagster as dg
import pyarrow as pa
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.extras import MissingExtraError
from movielens_assets.dataset import EpisodeDataset, HoldoutDataset
from movielens_assets.defs.assets.exports import OBSERVATION_SOURCES
from movielens_assets.defs.curve_chart import curve_chart
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import column_schema, lineage, preview
from movielens_assets.defs.skipping import skipped_in_a_whole_run
from movielens_assets.evaluation.options import require_movie_actions
from movielens_assets.policies.catalog import Policies, mean_score
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.trained import train_policies
from movielens_assets.store import Committed


class TrainingConfig(dg.Config):
    algorithm: Literal["bc", "marwil", "sasrec"] = "bc"
    name: str | None = Field(
        None, description="What to keep the policy under. By default, the algorithm's name."
    )
    seeds: int = 1
    protocol: Literal["holdout", "leave-last-out"] = "holdout"
    updates: int | None = Field(None, description="By default, from the size of the snapshot.")
    learning_rate: float | None = Field(None, description="At its peak. By default, the algorithm's own.")
    width: int | None = Field(None, description="The size of a movie's embedding.")
    gamma: float = TrainingOptions.gamma
    beta: float = TrainingOptions.beta


@asset("policies", kinds={"pytorch"}, output_required=False)
def policies(
    context: dg.AssetExecutionContext,
    config: TrainingConfig,
    episodes: EpisodeDataset,
    holdout_episodes: HoldoutDataset,
) -> Made[Policies]:
    """Networks that predict each user's next movie, by name and seed: BC, MARWIL or a Transformer."""
    options = TrainingOptions.of(**config.model_dump(exclude={"seeds", "name"}))
    # Only what doesn't apply here is skipped. A mistake in the config, or a diverged run, is a failure.
    with skipped_in_a_whole_run(context, PolicyError):
        require_movie_actions(episodes)
    with skipped_in_a_whole_run(context, MissingExtraError):
        trained = train_policies(episodes, holdout_episodes, options, config.seeds, config.name)
    for note in trained.notes:
        context.log.warning(note)
    notes = {"note": " ".join(trained.notes)} if trained.notes else {}
    return Made(trained, notes | _policies_metadata(trained))


def _policies_metadata(trained: Policies) -> dict[str, Any]:
    rows = [
        {"name": group, "seed": seed.seed, "policy": seed.version, "hr_at_10": mean_score([seed])}
        | {name: seed.final.get(name) for name in ("steps", "train/loss")}
        | {"options": seed.flags}
        for group in trained.groups
        for seed in trained.records(group)
    ]
    sources = {"policy": OBSERVATION_SOURCES, "hr_at_10": ["holdout_episodes.actions"]}
    return _rows_metadata(rows) | lineage(sources)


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
