"""Defines the assets of training: the policies, and the report of their learning curves."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg
import pyarrow as pa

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
from movielens_assets.policies.catalog import Policies
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.training import train_policies
from movielens_assets.store import Committed

if TYPE_CHECKING:
    from movielens_assets.policies.report import Report
    from movielens_assets.signals import Curve


class TrainingConfig(dg.Config, TrainingOptions):
    """This is the run config of `policies`."""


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
        """The policies are networks that predict a user's next movie or its reward, kept by name and seed."""
        # Only what doesn't apply here is skipped. A mistake in the config, or a divergence, is a failure.
        with explained(context):
            config.check()
            try:
                require_movie_actions(episodes)
            except PolicyError as reason:
                skip_unless_asked_for(context, reason)
                return
            try:
                trained = train_policies(episodes, holdout_episodes, config)
            except MissingExtraError as reason:
                skip_unless_asked_for(context, reason)
                return
            if "training_report" in graph.selected(context):
                # The policies go live when this step ends, so a report that can't be stored must fail it.
                _build_report(trained)
        metadata = {"trained": trained.trained, **_policies_metadata(trained, graph)}
        for note in trained.notes:
            context.log.warning(note)
        if trained.notes:
            metadata["note"] = " ".join(trained.notes)
        yield result(trained, metadata)

    @dg.asset(**graph.asset("training_report", group="policies", inputs=["policies"]))
    def training_report(context: dg.AssetExecutionContext, policies: Policies) -> dg.MaterializeResult[Any]:
        """The report has the policies' learning curves, their final scores and a page to explore."""
        with explained(context):
            report = _build_report(policies)
        metadata = {
            "chart": show(_curve_chart(report.headline)),
            **_rows_metadata(report.manifest.final_scores, "final_scores"),
            **graph.lineage({"mean": ["policies.policy"]}),
        }
        return result(Committed(policies.store, report.manifest), metadata)

    return [policies, training_report]


def _build_report(policies: Policies) -> "Report":
    """Build the report, or reuse the stored one. Its libraries are too slow to load with the graph."""
    from movielens_assets.policies.report import build_report

    return build_report(policies)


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
    """Show a row for each seed of each of the snapshot's policies."""
    rows = [
        {
            "name": group,
            "seed": seed.seed,
            "policy": seed.version,
            seed.metric: seed.score,
            "steps": seed.final.get("steps"),
            "train/loss": seed.final.get("train/loss"),
            "options": seed.flags,
        }
        for group in trained.groups
        for seed in trained.records(group)
    ]
    metric = "auc" if "auc" in rows[0] else "hr_at_10"
    sources = {"policy": OBSERVATION_SOURCES, metric: ["holdout_episodes.actions"]}
    return _rows_metadata(rows) | graph.lineage(sources)


def _rows_metadata(rows: list[dict[str, Any]], name: str = "preview") -> dict[str, Any]:
    """Show every row of a table, since these tables are short and are the result."""
    rounded = [
        {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
        for row in rows
    ]
    return {
        "dagster/row_count": len(rows),
        "dagster/column_schema": column_schema(pa.Table.from_pylist(rows).schema),
        name: preview(rounded),
    }
