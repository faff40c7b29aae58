"""The holdout, and policies' scores on it."""

from typing import Any

import dagster as dg
import pyarrow as pa
from pydantic import Field

from movielens_assets.common.errors import PolicyError
from movielens_assets.dataset import EpisodeDataset, HoldoutDataset
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.interval_chart import interval_chart
from movielens_assets.defs.metadata import PREVIEW_ROWS, column_schema, lineage, preview
from movielens_assets.defs.skipping import skipped_in_a_whole_run
from movielens_assets.episodes.accepted import RAW_ASSETS
from movielens_assets.evaluation.options import BASELINES, HOLDOUT, PROTOCOL_NAMES
from movielens_assets.evaluation.result import Evaluation


class HoldoutConfig(dg.Config):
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


# The raw assets are no inputs, because it takes the ones that a build accepted, and not the last ones read.
@asset("policies", kinds={"parquet"}, deps=RAW_ASSETS)
def holdout_episodes(config: HoldoutConfig, episodes: EpisodeDataset) -> Made[HoldoutDataset]:
    """The ratings after the snapshot, encoded by its own fits, with states that carry the earlier history."""
    holdout = episodes.holdout(config.until)
    manifest = holdout.manifest
    metadata: dict[str, Any] = {
        "dagster/row_count": len(holdout),
        "steps": holdout.steps,
        "span": holdout.span,
    }
    if holdout.steps == 0:
        return Made(holdout, metadata | {"advice": holdout.advice})
    table = holdout.read_table(manifest.files[0])
    first = [
        {name: row[name] for name in ("episode_id", "user_id")}
        | {"steps": len(row["actions"]), "first actions": row["actions"][:PREVIEW_ROWS]}
        for row in table.slice(0, PREVIEW_ROWS).drop_columns("obs").to_pylist()
    ]
    sources = {
        "user_id": ["raw_ratings.user_id"],
        "obs": ["raw_users.user_id", "raw_movies.genres"],
        "movie_ids": ["raw_ratings.movie_id"],
        "actions": ["raw_ratings.movie_id", "episodes.actions"],
        "ratings": ["raw_ratings.rating"],
        "rewards": ["raw_ratings.rating", "episodes.rewards"],
        "timestamps": ["raw_ratings.timestamp"],
    }
    metadata |= {"users": manifest.users, "new_users": manifest.new_users}
    metadata |= {"unseen_movie_share": manifest.unseen_steps / holdout.steps, "preview": preview(first)}
    return Made(holdout, metadata | {"dagster/column_schema": column_schema(table.schema)} | lineage(sources))


# Not inputs, because the baselines are scored whether or not a policy or a simulator exists.
@asset("policies", deps=["policies", "simulator"], output_required=False)
def evaluation(
    context: dg.AssetExecutionContext,
    config: EvaluationConfig,
    episodes: EpisodeDataset,
    holdout_episodes: HoldoutDataset,
) -> Made[Evaluation]:
    """The scores of policies and baselines, with 95% intervals, overall and at the start of a visit."""
    from movielens_assets.scoring import evaluate_as_configured

    with skipped_in_a_whole_run(context, PolicyError):
        result = evaluate_as_configured(episodes, holdout_episodes.until, **config.model_dump())
        return Made(result, _evaluation_metadata(result))


def _evaluation_metadata(result: Evaluation) -> dict[str, Any]:
    shown = [
        {
            "metric": header[0],
            "policy": row[0],
            "seeds": row[1],
            **dict(zip(header[2:], row[2:], strict=True)),
        }
        for header, *rows in map(result.rows, result.metrics)
        for row in rows
    ]
    table, headline = pa.Table.from_pandas(result.table), result.metrics[0]
    metadata = {
        "test": " ".join([result.description, *result.warnings]),
        "chart": interval_chart(result, headline),
        "preview": preview(shown),
        "dagster/row_count": len(table),
        "dagster/column_schema": column_schema(table.schema),
        **lineage({"value": ["holdout_episodes.actions", "policies.policy"]}),
    }
    # The UI plots numbers over time, where protocols must not mix.
    plotted = {f"{name}_{headline}": scores[headline] for name, scores in result.scores.items()}
    return metadata | (plotted if result.protocol == HOLDOUT else {})


ASSETS = [holdout_episodes, evaluation]
