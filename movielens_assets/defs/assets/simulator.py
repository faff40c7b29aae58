"""The simulator, and the report on how far it can be trusted."""

from itertools import pairwise
from typing import Any

import dagster as dg
import numpy as np
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.comparison_charts import calibration_chart, shares_chart
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import preview
from movielens_assets.defs.skipping import skipped_in_a_whole_run
from movielens_assets.episodes.accepted import RAW_ASSETS
from movielens_assets.simulator.assumptions import Assumptions
from movielens_assets.simulator.fidelity import Fidelity
from movielens_assets.simulator.model import UserModel

_SHORTEST = (1, 2, 3, 5, 9, 17, 33, 65, 129)  # the visit that each bar counts


class SimulatorConfig(dg.Config):
    seed: int = Field(default=0, description="Another seed gives another fit of the same snapshot.")
    until: str | None = Field(default=None, description="The last period of the fidelity report's holdout.")


# Only the report reads the raw assets' later ratings. The model, and so the version, never does.
@asset("policies", deps=RAW_ASSETS, output_required=False)
def simulator(
    context: dg.AssetExecutionContext, config: SimulatorConfig, episodes: EpisodeDataset
) -> Made[UserModel]:
    """Simulated users whose taste, ratings and leaving are fitted on the snapshot, with a fidelity report."""
    with skipped_in_a_whole_run(context, PolicyError):
        fitted, holdout = episodes.simulator(config.seed), episodes.holdout(config.until)
    metadata: dict[str, Any] = {
        "users": len(fitted.user_ids),
        "seed": config.seed,
        "assumed by default": f"{Assumptions()}. No log of ratings can confirm these.",
    }
    if holdout.steps == 0:
        return Made(fitted.model, metadata | {"fidelity": f"Not measured. {holdout.advice}"})
    return Made(fitted.model, metadata | _fidelity_metadata(Fidelity.of(fitted, holdout)))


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
    errors = report.calibration_errors
    own, rival = next(iter(report.log_losses.values()))
    return {
        "fidelity": report.description,
        "log losses": shown(report.loss_rows),
        "calibration": calibration_chart(
            {f"{name} (off by {errors[name]:.3f})": means for name, means in report.calibration.items()}
        ),
        "visits": shown(report.visit_rows),
        "ratings": shares_chart(
            "Share of ratings, by value", [f"{each:g}" for each in report.levels], ratings
        ),
        "visit lengths": shares_chart(
            "Share of visits, by their number of ratings", [*spans, f"{_SHORTEST[-1]}+"], lengths
        ),
        "rating_log_loss": own.value,
        "bias_model_log_loss": rival.value,
    }


ASSETS = [simulator]
