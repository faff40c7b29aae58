"""Defines the assets of the holdout, and of policies' scores on it."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import dagster as dg
import pyarrow as pa

from movielens_assets.common.errors import PolicyError, StoreError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.charts import Axis, Chart, show
from movielens_assets.defs.episode_metadata import first_episodes
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import column_schema, preview, result
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.skipping import skip_unless_asked_for
from movielens_assets.evaluation.options import HOLDOUT, EvaluationOptions, HoldoutOptions
from movielens_assets.evaluation.result import SHOWN_SLICES, Evaluation
from movielens_assets.evaluation.wording import metric_title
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


class HoldoutConfig(dg.Config, HoldoutOptions):
    """This run config says where the holdout ends."""


class EvaluationConfig(dg.Config, EvaluationOptions):
    """This run config chooses the policies, and how they are scored."""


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
        from movielens_assets.scoring import evaluate_with

        with explained(context):
            if holdout_episodes.snapshot.version != episodes.version:
                raise StoreError("holdout_episodes follows other episodes. Materialize it again.")
            try:
                scores = evaluate_with(holdout_episodes, config)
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
    shown = []
    for metric in scores.metrics:
        (title, _, *slice_titles), *rows = scores.rows(metric)
        for policy, seeds, *cells in rows:
            by_slice = dict(zip(slice_titles, cells, strict=True))
            shown.append({"metric": title, "policy": policy, "seeds": seeds, **by_slice})
    table = pa.Table.from_pandas(scores.table)
    headline = scores.metrics[0]
    metadata = {
        "verdict": scores.verdict,
        "test": " ".join([scores.description, *scores.warnings()]),
        "chart": show(*_interval_charts(scores, headline)),
        "preview": preview(shown),
        "dagster/row_count": len(table),
        "dagster/column_schema": column_schema(table.schema),
        **graph.lineage({"value": ["holdout_episodes.actions", "policies.policy"]}),
    }
    if scores.protocol == HOLDOUT:  # The UI plots numbers over time, where protocols must not mix.
        metadata |= {f"{name}_{headline}": values[headline] for name, values in scores.scores.items()}
    return metadata


def _interval_charts(scores: Evaluation, metric: str) -> Iterator[Chart]:
    """Draw a chart for each shown slice, all on one scale, with a row for each policy."""
    slices = [name for name in SHOWN_SLICES if name in scores.steps]
    policies = list(reversed(scores.estimates))  # The first row is at the bottom.
    estimates = {name: [scores.estimates[policy][name, metric] for policy in policies] for name in slices}

    extremes = [0.0]
    for estimate in chain.from_iterable(estimates.values()):
        extremes += [estimate.value, *estimate.interval]
    scale = Axis.of_numbers(extremes)

    for name in slices:
        title = f"{metric_title(metric)} ({scores.protocol}), {name}: {scores.steps[name]:,} {scores.unit}"
        chart = Chart(title, scale, Axis.of_labels(policies), plot_height=32 * len(policies))
        for row, estimate in enumerate(estimates[name]):
            if not math.isnan(estimate.value):
                chart.estimate(row, estimate.value, estimate.interval)
        yield chart
