"""The holdout, and policies' scores on it."""

import math
from collections.abc import Iterator
from typing import Any

import dagster as dg
import pyarrow as pa
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.charts import Axis, Chart, show
from movielens_assets.defs.episode_metadata import first_episodes
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import column_schema, preview, result
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.skipping import skip_unless_asked_for
from movielens_assets.evaluation.options import BASELINES, HOLDOUT, PROTOCOL_NAMES
from movielens_assets.evaluation.result import SHOWN_SLICES, Evaluation, metric_title
from movielens_assets.ratings.raw_tables import RAW_ASSETS

_HOLDOUT_SOURCES = {
    "user_id": ["raw_ratings.user_id"],
    "obs": ["raw_users.user_id", "raw_movies.genres"],
    "movie_ids": ["raw_ratings.movie_id"],
    "actions": ["raw_ratings.movie_id", "episodes.actions"],
    "ratings": ["raw_ratings.rating"],
    "rewards": ["raw_ratings.rating", "episodes.rewards"],
    "timestamps": ["raw_ratings.timestamp"],
}


class HoldoutConfig(dg.Config):
    """This run config says where the holdout ends."""

    until: str | None = Field(default=None, description="The holdout's last period. By default, the log's.")


class EvaluationConfig(dg.Config):
    policies: list[str] = Field(
        default=[],
        description=f"Trained policies' names, {', '.join(BASELINES)}, or module:function. "
        "By default popularity, markov and every trained policy.",
    )
    k: list[int] = Field(default=[10], description="The lengths of the lists that are scored.")
    protocol: str = Field(default=HOLDOUT, description=" or ".join(PROTOCOL_NAMES))
    negatives: str | None = Field(default=None, description="For leave-last-out: all, or how many to sample.")
    trained_on: str | None = Field(default=None, description="Score an earlier snapshot's policies.")
    baselines_only: bool = False
    temperature: float | None = Field(
        default=None, description="For simulator and off-policy: of the softmax."
    )
    epsilon: float | None = Field(default=None, description="For the same two: the share of uniform offers.")
    visits: int | None = Field(default=None, description="For simulator, as are the next five: how many.")
    simulator_seed: int | None = None
    show_refusals: bool | None = None
    acceptance: float | None = None
    patience: int | None = None
    max_steps: int | None = None


def evaluation_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `holdout_episodes` and `evaluation`."""

    # The raw assets are no inputs, because it takes those of the last build, and not the last ones read.
    @dg.asset(
        **graph.asset("holdout_episodes", group="policies", inputs=["episodes"], deps=RAW_ASSETS),
        kinds={"parquet"},
    )
    def holdout_episodes(
        context: dg.AssetExecutionContext, config: HoldoutConfig, episodes: EpisodeDataset
    ) -> dg.MaterializeResult[EpisodeDataset]:
        """The holdout has the ratings after the snapshot, in its codes and with whole histories."""
        with explained(context):
            holdout = episodes.holdout(config.until)
            holdout.save(holdout.store, "holdout_episodes")  # so that describing it needs no second join
            return result(holdout, _holdout_metadata(holdout, graph))

    # These two are no inputs, because the baselines are scored whether or not a policy or a simulator exists.
    @dg.asset(
        **graph.asset(
            "evaluation",
            group="policies",
            inputs=["episodes", "holdout_episodes"],
            deps=["policies", "simulator"],
        ),
        output_required=False,
    )
    def evaluation(
        context: dg.AssetExecutionContext,
        config: EvaluationConfig,
        episodes: EpisodeDataset,
        holdout_episodes: EpisodeDataset,
    ) -> Iterator[dg.MaterializeResult[Evaluation]]:
        """The evaluation scores policies and baselines, with 95% intervals over users."""
        from movielens_assets.scoring import evaluate_as_configured

        with explained(context):
            try:
                scores = evaluate_as_configured(episodes, holdout_episodes.until, **config.model_dump())
            except PolicyError as reason:
                skip_unless_asked_for(context, reason)
                return
        yield result(scores, _evaluation_metadata(scores, graph))

    return [holdout_episodes, evaluation]


def _holdout_metadata(holdout: EpisodeDataset, graph: Graph) -> dict[str, Any]:
    metadata = {"dagster/row_count": len(holdout), "steps": holdout.steps, "span": holdout.span}
    if holdout.steps == 0:
        return metadata | {"advice": holdout.advice}
    counts = holdout.holdout_counts
    return {
        **metadata,
        "users": counts.users,
        "new_users": counts.new_users,
        "unseen_movie_share": counts.unseen_steps / holdout.steps,
        "preview": preview(first_episodes(holdout)),
        "dagster/column_schema": column_schema(holdout.schema),
        **graph.lineage(_HOLDOUT_SOURCES),
    }


def _evaluation_metadata(scores: Evaluation, graph: Graph) -> dict[str, Any]:
    shown = [
        {
            "metric": header[0],
            "policy": row[0],
            "seeds": row[1],
            **dict(zip(header[2:], row[2:], strict=True)),
        }
        for header, *rows in map(scores.rows, scores.metrics)
        for row in rows
    ]
    table, headline = pa.Table.from_pandas(scores.table), scores.metrics[0]
    metadata = {
        "test": " ".join([scores.description, *scores.warnings]),
        "chart": show(*_interval_charts(scores, headline)),
        "preview": preview(shown),
        "dagster/row_count": len(table),
        "dagster/column_schema": column_schema(table.schema),
        **graph.lineage({"value": ["holdout_episodes.actions", "policies.policy"]}),
    }
    if scores.protocol == HOLDOUT:  # the UI plots numbers over time, where protocols must not mix
        metadata |= {f"{name}_{headline}": values[headline] for name, values in scores.scores.items()}
    return metadata


def _interval_charts(scores: Evaluation, metric: str) -> Iterator[Chart]:
    """Draw a chart for each shown slice, all on one scale, with a row for each policy."""
    slices = [name for name in SHOWN_SLICES if name in scores.steps]
    policies = list(reversed(scores.estimates))  # the first row is at the bottom
    shown = {
        (name, row): estimate
        for name in slices
        for row, policy in enumerate(policies)
        if (estimate := scores.estimates[policy].get((name, metric))) and not math.isnan(estimate.value)
    }
    scale = Axis.of_numbers([0, *(end for each in shown.values() for end in (each.value, *each.interval))])
    for name in slices:
        title = f"{metric_title(metric)} ({scores.protocol}), {name}: {scores.steps[name]:,} {scores.unit}"
        chart = Chart(title, scale, Axis.of_labels(policies), plot_height=32 * len(policies))
        for (of_slice, row), estimate in shown.items():
            if of_slice == name:
                chart.estimate(row, estimate.value, estimate.interval)
        yield chart
