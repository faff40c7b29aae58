"""The holdout, the policies, their scores and their learning curves."""

from typing import Any, Literal

import dagster as dg
import pyarrow as pa

from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.assets.exports import OBSERVATION_SOURCES
from movielens_assets.defs.curve_chart import curve_chart
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import PREVIEW_ROWS, column_schema, lineage, preview
from movielens_assets.defs.skipping import skipped_in_a_whole_run
from movielens_assets.episodes.accepted import RAW_ASSETS
from movielens_assets.episodes.holdout import Holdout, build_holdout
from movielens_assets.extras import MissingExtraError
from movielens_assets.observations.saved import SavedPreprocessor
from movielens_assets.policies.options import PolicyError, TrainingOptions
from movielens_assets.policies.scores import METRIC_TITLES, Evaluation, evaluate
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


class EvaluationConfig(dg.Config):
    protocol: Literal["holdout", "leave-last-out"] = "holdout"
    trained_on: str | None = None
    baselines_only: bool = False


# The raw assets are no inputs, because it takes the ones that a build accepted, and not the last ones read.
@asset("policies", kinds={"parquet"}, deps=RAW_ASSETS)
def holdout_episodes(episodes: EpisodeDataset) -> Made[Holdout]:
    """The ratings after the snapshot, encoded by its own fits, with states that carry the earlier history."""
    holdout = build_holdout(episodes)
    manifest = holdout.manifest
    metadata: dict[str, Any] = {"dagster/row_count": manifest.episodes, "steps": holdout.steps}
    if holdout.steps == 0:
        return Made(holdout, metadata | {"advice": holdout.advice})
    table = next(holdout.tables())
    first = [
        {name: row[name] for name in ("episode_id", "user_id", "carried_steps")}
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
    metadata |= {name: getattr(manifest, name) for name in ("users", "new_users")}
    metadata |= {"unseen_movie_share": manifest.unseen_steps / holdout.steps, "preview": preview(first)}
    return Made(holdout, metadata | {"dagster/column_schema": column_schema(table.schema)} | lineage(sources))


@asset("policies", kinds={"pytorch"}, output_required=False)
def policies(
    context: dg.AssetExecutionContext,
    config: TrainingConfig,
    episodes: EpisodeDataset,
    obs_preprocessor: SavedPreprocessor,
    holdout_episodes: Holdout,
) -> Made[Policies]:
    """Next-movie policies trained with RLlib's BC or MARWIL, one for each seed."""
    options = TrainingOptions(**config.model_dump(exclude={"seeds"}))
    with skipped_in_a_whole_run(context, MissingExtraError, PolicyError):
        trained = train_policies(episodes, obs_preprocessor, holdout_episodes, options, config.seeds)
        return Made(trained, _policies_metadata(trained))


def _policies_metadata(trained: Policies) -> dict[str, Any]:
    rows = [
        {"group": group, "seed": seed, "policy": policy.manifest.version}
        | {name: policy.manifest.final.get(name) for name in ("steps", "train/loss", "holdout/hr_at_10")}
        for group in trained.groups
        for seed, policy in enumerate(trained.seeds(group))
    ]
    sources = {"policy": [*OBSERVATION_SOURCES, "obs_preprocessor.feature"]}
    return _rows_metadata(rows) | lineage(sources | {"holdout/hr_at_10": ["holdout_episodes.actions"]})


# Not an input, because the baselines are scored whether or not a policy exists.
@asset("policies", deps=["policies"], output_required=False)
def evaluation(
    context: dg.AssetExecutionContext,
    config: EvaluationConfig,
    episodes: EpisodeDataset,
    holdout_episodes: Holdout,
) -> Made[Evaluation]:
    """Ranking metrics of the policies, beside popularity and a first-order Markov chain."""
    trained = None if config.baselines_only else Policies.find(episodes, config.trained_on)
    if config.trained_on and not config.baselines_only and trained is None:
        raise PolicyError(f"No policy was trained on {config.trained_on}.")
    with skipped_in_a_whole_run(context, PolicyError):
        result = evaluate(episodes, holdout_episodes, trained, config.protocol)
        return Made(result, _evaluation_metadata(result))


def _evaluation_metadata(result: Evaluation) -> dict[str, Any]:
    header, *rows = result.rows()
    sources = lineage(
        {title: ["holdout_episodes.actions", "policies.policy"] for title in METRIC_TITLES.values()}
    )
    metadata = _rows_metadata([dict(zip(header, row, strict=True)) for row in rows]) | sources
    plotted = {f"{name}_hr_at_10": scores["hr_at_10"] for name, scores in result.scores.items()}
    # The UI plots numbers over time, where the two protocols must not mix.
    return metadata | {"test": result.description()} | (plotted if result.protocol == "holdout" else {})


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


ASSETS = [holdout_episodes, policies, evaluation, training_report]
