"""The simulator, and the report on how far it can be trusted."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import dagster as dg
import numpy as np
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.charts import Axis, Chart, bar_chart, show
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import preview, result
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.skipping import skip_unless_asked_for
from movielens_assets.ratings.raw_tables import RAW_ASSETS
from movielens_assets.simulator.assumptions import Assumptions
from movielens_assets.simulator.fidelity import Fidelity
from movielens_assets.simulator.model import UserModel

_SHORTEST = (1, 2, 3, 5, 9, 17, 33, 65, 129)  # the visit that each bar counts


class SimulatorConfig(dg.Config):
    seed: int = Field(default=0, description="Another seed gives another fit of the same snapshot.")
    until: str | None = Field(default=None, description="The last period of the fidelity report's holdout.")


def simulator_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `simulator`."""

    # Only the report reads the raw assets' later ratings. The model, and so the version, never does.
    @dg.asset(
        **graph.asset("simulator", group="policies", inputs=["episodes"], deps=RAW_ASSETS),
        output_required=False,
    )
    def simulator(
        context: dg.AssetExecutionContext, config: SimulatorConfig, episodes: EpisodeDataset
    ) -> Iterator[dg.MaterializeResult[UserModel]]:
        """The simulator has users whose taste, ratings and leaving are fitted on the snapshot."""
        with explained(context):
            try:
                fitted = episodes.simulator(config.seed)
                holdout = episodes.holdout(config.until)
            except PolicyError as reason:
                skip_unless_asked_for(context, reason)
                return
            metadata: dict[str, Any] = {
                "users": len(fitted.user_ids),
                "seed": config.seed,
                "assumed by default": f"{Assumptions()}. No log of ratings can confirm these.",
            }
            if holdout.steps:
                metadata |= _fidelity_metadata(Fidelity.of(fitted, holdout))
            else:
                metadata["fidelity"] = f"Not measured. {holdout.advice}"
        yield result(fitted.model, metadata)

    return [simulator]


def _calibration_chart(report: Fidelity) -> Chart:
    """Plot the real mean rating of each tenth of the holdout against its predicted one."""
    scale = Axis.of_numbers(np.concatenate(list(report.calibration.values()), axis=None))
    chart = Chart("Real mean rating (up) by predicted (across), in tenths of the holdout", scale, scale)
    chart.guide([scale.low, scale.high], [scale.low, scale.high])
    for name, means in report.calibration.items():
        chart.dots(means[:, 0], means[:, 1], f"{name} (off by {report.calibration_errors[name]:.3f})")
    return chart


def _fidelity_metadata(report: Fidelity) -> dict[str, Any]:
    def shown(rows: list[list[str]]) -> Any:
        return preview([dict(zip(rows[0], row, strict=True)) for row in rows[1:]])

    def shares(values: Any, edges: Any) -> Any:
        return np.bincount(np.searchsorted(edges, values, side="right"), minlength=len(edges) + 1) / len(
            values
        )

    edges = (report.levels[1:] + report.levels[:-1]) / 2
    ratings = {name: shares(each.ratings, edges) for name, each in report.visits.items()}
    lengths = {name: shares(each.lengths, _SHORTEST[1:]) for name, each in report.visits.items()}
    spans = [f"{low}" if low + 1 == high else f"{low}-{high - 1}" for low, high in pairwise(_SHORTEST)]
    own, rival = next(iter(report.log_losses.values()))
    return {
        "fidelity": report.description,
        "log losses": shown(report.loss_rows),
        "calibration": show(_calibration_chart(report)),
        "visits": shown(report.visit_rows),
        "ratings": show(
            bar_chart(
                "Share of ratings, by value", [f"{each:g}" for each in report.levels], ratings, "{:.0%}"
            )
        ),
        "visit lengths": show(
            bar_chart(
                "Share of visits, by their number of ratings",
                [*spans, f"{_SHORTEST[-1]}+"],
                lengths,
                "{:.0%}",
            )
        ),
        "rating_log_loss": own.value,
        "bias_model_log_loss": rival.value,
    }
