"""What the UI shows of published episodes."""

from typing import Any

import dagster as dg

from movielens_assets.common.periods import period_range, unit_of
from movielens_assets.defs.metadata import PREVIEW_ROWS, bar_chart, column_schema, lineage, preview
from movielens_assets.episodes.reader import EpisodeReader

_MEANINGS = {
    "episode_id": "From the user and the session's number",
    "obs": "T+1 rows: the state before each step, then the final state",
    "movie_ids": "The movie rated at each of the T steps",
    "actions": "Its code",
    "ratings": "Stars",
    "rewards": "Scaled stars",
    "timestamps": "Unix seconds",
    "nanoseconds": "After each timestamp",
    "propensities": "The logging policy's chance of each action",
    "terminated": "False where the log merely ends",
}


def episode_metadata(episodes: EpisodeReader) -> dict[str, Any]:
    manifest, per_month = episodes.manifest, episodes.pointer.ratings_per_month
    names = episodes.observation_names
    features = [
        f"encoded_{'movies' if name.startswith('genre:') else 'users'}.{name}"
        for name in names
        if name != "constant"
    ]
    months = period_range(min(per_month), max(per_month))
    charts = [
        bar_chart("Episodes by length", {f"{n:,}+": count for n, count in manifest.episode_lengths}),
        bar_chart("Steps by reward", {f"{reward:g}": count for reward, count in manifest.rewards}),
        bar_chart(
            f"Ratings per {unit_of(episodes.as_of)}", {month: per_month.get(month, 0) for month in months}
        ),
    ]
    return {
        "dagster/row_count": len(episodes),
        "source": episodes.store.info().label,
        "version": episodes.version,
        "path": episodes.folder,
        **{name: getattr(manifest, name) for name in ("steps", "users", "movies")},
        "observation_width": len(names),
        "charts": dg.MetadataValue.md("\n\n".join(charts)),
        "observation_names": ", ".join(names),
        **episodes.manifest.uses,
        "preview": preview(_first_episodes(episodes)),
        "dagster/column_schema": column_schema(episodes.schema, _MEANINGS),
        **lineage(
            {
                "episode_id": ["scaled_ratings.user_id", "scaled_ratings.timestamp"],
                "user_id": ["scaled_ratings.user_id"],
                "obs": features,
                "movie_ids": ["scaled_ratings.movie_id"],
                "actions": ["encoded_movies.action"],
                "ratings": ["scaled_ratings.rating"],
                "rewards": ["scaled_ratings.reward"],
                "timestamps": ["scaled_ratings.timestamp"],
                "nanoseconds": ["scaled_ratings.timestamp"],
                "terminated": ["recipe.value"],
            }
        ),
    }


def _first_episodes(episodes: EpisodeReader) -> list[dict[str, Any]]:
    table = episodes.read_table(episodes.manifest.files[0], ["episode_id", "user_id", "actions", "rewards"])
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
