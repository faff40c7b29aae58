"""The policies and their learning curves."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import dagster as dg
import pyarrow as pa
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.extras import MissingExtraError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.assets.exports import OBSERVATION_SOURCES
from movielens_assets.defs.charts import Axis, Chart, show
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import column_schema, preview, result
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.skipping import skip_unless_asked_for
from movielens_assets.evaluation.options import require_movie_actions
from movielens_assets.policies.catalog import Policies, mean_score
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.trained import train_policies
from movielens_assets.store import Committed

if TYPE_CHECKING:
    from movielens_assets.signals import Curve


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


def training_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `policies` and `training_report`."""

    @dg.asset(
        **graph.asset("policies", group="policies", inputs=["episodes", "holdout_episodes"]),
        kinds={"pytorch"},
        output_required=False,
    )
    def policies(
        context: dg.AssetExecutionContext,
        config: TrainingConfig,
        episodes: EpisodeDataset,
        holdout_episodes: EpisodeDataset,
    ) -> Iterator[dg.MaterializeResult[Policies]]:
        """The policies are networks that predict each user's next movie, kept by name and seed."""
        # Only what doesn't apply here is skipped. A mistake in the config, or a divergence, is a failure.
        with explained(context):
            options = TrainingOptions.of(**config.model_dump(exclude={"seeds", "name"}))
            try:
                require_movie_actions(episodes)
            except PolicyError as reason:
                skip_unless_asked_for(context, reason)
                return
            try:
                trained = train_policies(episodes, holdout_episodes, options, config.seeds, config.name)
            except MissingExtraError as reason:
                skip_unless_asked_for(context, reason)
                return
        for note in trained.notes:
            context.log.warning(note)
        notes = {"note": " ".join(trained.notes)} if trained.notes else {}
        yield result(trained, notes | _policies_metadata(trained, graph))

    @dg.asset(**graph.asset("training_report", group="policies", inputs=["policies"]))
    def training_report(context: dg.AssetExecutionContext, policies: Policies) -> dg.MaterializeResult[Any]:
        """The report has the policies' learning curves, their final scores and a page to explore."""
        from movielens_assets.policies.curves import build_report

        with explained(context):
            report = build_report(policies)
        metadata = {
            "chart": show(_curve_chart(report.headline)),
            **_rows_metadata(report.manifest.final_scores, "final_scores"),
            **graph.lineage({"mean": ["policies.policy"]}),
        }
        return result(Committed(policies.store, report.manifest), metadata)

    return [policies, training_report]


def _curve_chart(curves: Sequence["Curve"]) -> Chart:
    """Plot each group's mean of one signal, in a band from its lowest to its highest seed."""
    x = Axis.of_numbers([0, *(curve.x[-1] for curve in curves)], title=curves[0].axis)
    y = Axis.of_numbers(end for curve in curves for end in (curve.min.min(), curve.max.max()))
    chart = Chart(f"{curves[0].signal}: mean and range over seeds", x, y, plot_height=190)
    for curve in curves:
        series = f"{curve.group} (n = {curve.n.max()})"
        chart.band(curve.x, curve.min, curve.max, series)
        chart.line(curve.x, curve.mean, series)
    return chart


def _policies_metadata(trained: Policies, graph: Graph) -> dict[str, Any]:
    rows = [
        {"name": group, "seed": seed.seed, "policy": seed.version, "hr_at_10": mean_score([seed])}
        | {name: seed.final.get(name) for name in ("steps", "train/loss")}
        | {"options": seed.flags}
        for group in trained.groups
        for seed in trained.records(group)
    ]
    sources = {"policy": OBSERVATION_SOURCES, "hr_at_10": ["holdout_episodes.actions"]}
    return _rows_metadata(rows) | graph.lineage(sources)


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
