"""What the UI shows of published episodes."""

from typing import Any

from movielens_assets.common.periods import period_range, unit_of
from movielens_assets.common.text import some
from movielens_assets.defs.charts import Chart, bar_chart, show
from movielens_assets.defs.metadata import PREVIEW_ROWS, column_schema, preview
from movielens_assets.defs.namespace import Namespace
from movielens_assets.encoders import Feature
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.schema import CONTEXT_PREFIX

_MEANINGS = {
    "episode_id": "A number that follows from the user and the session",
    "user_id": "The user, as the log names them",
    "obs": "T + 1 rows: the state before each step, and then the final state",
    "movie_ids": "The movie of each of the T steps",
    "actions": "The code of each step's movie",
    "ratings": "The ratings, as the log has them",
    "rewards": "The scaled ratings",
    "timestamps": "Unix seconds",
    "nanoseconds": "The fraction of a second after each timestamp",
    "propensities": "The logging policy's probability of each action",
    "terminated": "False where the log merely ends",
    "state_times": "The time of the first step of each step's request, in nanoseconds",
    "feedback_times": "For each step, the times of the feedback that is credited to it, in nanoseconds",
    "feedback_ratings": "For each step, the ratings of that feedback",
}


def episode_metadata(episodes: EpisodeReader, names: Namespace) -> dict[str, Any]:
    """Describe a snapshot's episodes by their counts, recipe, charts, first rows and lineage."""
    manifest = episodes.manifest
    return {
        "dagster/row_count": len(episodes),
        "source": episodes.store.info().label,
        "recipe": episodes.recipe.changes() or "defaults",
        "version": episodes.version,
        **_where(episodes),
        "reused": episodes.record.reused,
        "log_kind": episodes.log_kind,
        "steps": manifest.steps,
        "users": manifest.users,
        "movies": manifest.movies,
        "observation_width": len(episodes.observation_names),
        "charts": show(*_charts(episodes)),
        "observation_names": ", ".join(episodes.observation_names),
        "features": preview(_features(episodes)),
        **{
            f"steps_before_first_row_of_{table}": count
            for table, count in manifest.steps_before_first_row.items()
        },
        **(manifest.credit.model_dump() if manifest.credit else {}),
        **manifest.uses,
        "preview": preview(first_episodes(episodes)),
        "dagster/column_schema": column_schema(episodes.schema, _meanings(episodes)),
        **names.lineage(_sources(episodes)),
    }


def first_episodes(episodes: EpisodeReader) -> list[dict[str, Any]]:
    """Summarize the first few episodes, a row each."""
    columns = ["episode_id", "user_id", "actions", "rewards"]
    parts = (episodes.read_part(number, columns) for number in range(episodes.part_count))
    table = next(filter(len, parts))
    return [
        {
            "episode_id": row["episode_id"],
            "user_id": row["user_id"],
            "steps": len(row["actions"]),
            "first actions": row["actions"][:PREVIEW_ROWS],
            "first rewards": [round(reward, 2) for reward in row["rewards"][:PREVIEW_ROWS]],
        }
        for row in table.slice(0, PREVIEW_ROWS).to_pylist()
    ]


def _meanings(episodes: EpisodeReader) -> dict[str, str]:
    meanings = dict(_MEANINGS)
    for feature in episodes.encoders.context_encoder.features:
        value = "number" if feature.kind == "number" else "code"
        meanings[CONTEXT_PREFIX + feature.name] = f"Each step's {value} for this feature of the context"
    return meanings


def _where(episodes: EpisodeReader) -> dict[str, str]:
    if folder := episodes.existing_folder:
        return {"path": folder}
    # The shared files also hold later steps, so their path is never shown.
    return {
        "files": "This snapshot shares a later one's files. For a path to files of its own, materialize it "
        "with `own_files` in its config, or take `.folder` of `load_episodes`."
    }


def _charts(episodes: EpisodeReader) -> list[Chart]:
    manifest, per_period = episodes.manifest, episodes.record.counts.ratings_per_period
    periods = period_range(min(per_period), max(per_period))
    histograms = {
        "Episodes by length": {f"{length:,}+": count for length, count in manifest.episode_lengths},
        "Steps by reward": {f"{reward:g}": count for reward, count in manifest.rewards},
        f"Ratings per {unit_of(episodes.as_of)}": {period: per_period.get(period, 0) for period in periods},
    }
    return [bar_chart(title, list(bars), {"": list(bars.values())}) for title, bars in histograms.items()]


def _features(episodes: EpisodeReader) -> list[dict[str, Any]]:
    """Describe each feature. Its coverage is the share of the steps at which it has a value."""
    manifest = episodes.manifest
    rows = []
    for feature in episodes.features:
        unknown = manifest.unknown_steps.get(feature.name)
        rows.append(
            {
                "feature": feature.name,
                "table": feature.table,
                "kind": feature.kind,
                "dated": "yes" if feature.table in manifest.steps_before_first_row else "no",
                "coverage": None if unknown is None else f"{1 - unknown / manifest.steps:.1%}",
                "from": some(_sources_of(feature), 3),
            }
        )
    return rows


def _sources_of(feature: Feature) -> list[str]:
    if feature.table != "events":
        return [f"encoded_{feature.table}.{column}" for column in feature.columns]
    source = f"scaled_ratings.{CONTEXT_PREFIX}{feature.name}"
    return [source, "context_encoder.code"] if feature.kind == "category" else [source]


def _sources(episodes: EpisodeReader) -> dict[str, list[str]]:
    features = [source for feature in episodes.features for source in _sources_of(feature)]
    sources = {
        "episode_id": ["scaled_ratings.user_id", "scaled_ratings.timestamp"],
        "user_id": ["scaled_ratings.user_id"],
        "obs": list(dict.fromkeys(features)),
        "movie_ids": ["scaled_ratings.movie_id"],
        "actions": ["encoded_movies.action"],
        "ratings": ["scaled_ratings.rating"],
        "rewards": ["scaled_ratings.reward"],
        "timestamps": ["scaled_ratings.timestamp"],
        "nanoseconds": ["scaled_ratings.timestamp"],
        "terminated": ["recipe.value"],
        "state_times": ["scaled_ratings.timestamp"],
        "feedback_times": ["scaled_ratings.timestamp"],
        "feedback_ratings": ["scaled_ratings.rating"],
    }
    for feature in episodes.encoders.context_encoder.features:
        sources[CONTEXT_PREFIX + feature.name] = _sources_of(feature)
    return {name: columns for name, columns in sources.items() if name in episodes.schema.names}
