"""Defines the simulator's asset, whose page reports how far it can be trusted."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.charts import Axis, Chart, bar_chart, show
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import preview, result
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.skipping import skip_unless_asked_for
from movielens_assets.evaluation.options import Assumptions
from movielens_assets.ratings.raw_tables import RAW_ASSETS
from movielens_assets.simulator.fidelity import BIAS_MODEL, Fidelity
from movielens_assets.simulator.model import UserModel
from movielens_assets.simulator.options import SimulatorOptions

_SHORTEST = (1, 2, 3, 5, 9, 17, 33, 65, 129)  # Each bar counts the visits from this length on.


class SimulatorConfig(dg.Config, SimulatorOptions):
    """This run config chooses the fit, and the holdout of its fidelity report."""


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
            assumed = Assumptions().describe_assumptions(episodes)
            metadata: dict[str, Any] = {
                "users": len(fitted.user_ids),
                "seed": config.seed,
                "assumed by default": f"{assumed}. No log can confirm what isn't fitted.",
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


def _ratings_chart(report: Fidelity) -> Chart:
    """Compare how often each rating is given in the real and the simulated visits."""
    edges = (report.levels[1:] + report.levels[:-1]) / 2
    shares = {name: _shares(sample.ratings, edges) for name, sample in report.visits.items()}
    return bar_chart(
        "Share of ratings, by value", [f"{level:g}" for level in report.levels], shares, "{:.0%}"
    )


def _lengths_chart(report: Fidelity) -> Chart:
    """Compare the lengths of the real and the simulated visits."""
    labels = [f"{low}" if low + 1 == high else f"{low}-{high - 1}" for low, high in pairwise(_SHORTEST)]
    labels.append(f"{_SHORTEST[-1]}+")
    shares = {
        name: _shares(sample.lengths, np.array(_SHORTEST[1:])) for name, sample in report.visits.items()
    }
    return bar_chart("Share of visits, by their number of ratings", labels, shares, "{:.0%}")


def _shares(values: Array, edges: Array) -> Array:
    """Return the share of the values in each bin. The edges lie between the bins."""
    return np.bincount(np.searchsorted(edges, values, side="right"), minlength=len(edges) + 1) / len(values)


def _table(rows: list[list[str]]) -> Any:
    header, *body = rows
    return preview([dict(zip(header, row, strict=True)) for row in body])


def _fidelity_metadata(report: Fidelity) -> dict[str, Any]:
    own_loss, baseline_loss = report.log_losses["rating", BIAS_MODEL]
    return {
        "fidelity": f"{report.description} {report.taking}" if report.taking else report.description,
        "log losses": _table(report.loss_rows),
        "calibration": show(_calibration_chart(report)),
        "visits": _table(report.visit_rows),
        "ratings": show(_ratings_chart(report)),
        "visit lengths": show(_lengths_chart(report)),
        "rating_log_loss": own_loss.value,
        "bias_model_log_loss": baseline_loss.value,
    }
