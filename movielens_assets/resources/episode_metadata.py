"""What the UI shows of published episodes."""

from typing import Any

import dagster as dg

from movielens_assets.episodes.schema import SCHEMA
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.months import month_range
from movielens_assets.resources.metadata import PREVIEW_ROWS, bar_chart, column_schema, lineage, preview


def episode_metadata(episodes: StoredEpisodes) -> dict[str, Any]:
    details, per_month = episodes.manifest.details, episodes.pointer.details["ratings_per_month"]
    names = episodes.observation_names
    features = [
        f"encoded_{'movies' if name.startswith('genre:') else 'users'}.{name}"
        for name in names
        if name != "constant"
    ]
    months = month_range(min(per_month), max(per_month))
    return {
        "dagster/row_count": len(episodes),
        "source": episodes.store.info()["label"],
        "version": episodes.version,
        "path": episodes.store.version_url("episodes", episodes.version),
        **{name: details[name] for name in ("steps", "users", "movies")},
        "observation_width": len(names),
        "observation_names": dg.MetadataValue.json(names),
        **episodes.manifest.uses,
        "episode_lengths": bar_chart(
            "Episodes by length, from each label up to its double",
            {f"{length:,}": count for length, count in details["episode_lengths"]},
        ),
        "rewards": bar_chart(
            "Steps by reward", {f"{reward:g}": count for reward, count in details["rewards"]}
        ),
        "ratings_per_month": bar_chart(
            "Ratings per month", {month: per_month.get(month, 0) for month in months}
        ),
        "preview": preview(_first_episodes(episodes)),
        "dagster/column_schema": column_schema(SCHEMA),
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
                "terminated": ["recipe.value"],
            }
        ),
    }


def _first_episodes(episodes: StoredEpisodes) -> list[dict[str, Any]]:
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
