"""A policy's simulated log, as a source that `build` reads."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.common.arrays import table_of, to_arrow
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.config.recipe import Recipe
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.exports.destination import draft_beside, put_in_place
from movielens_assets.simulator.rollouts import Trial
from movielens_assets.sources.source import SIMULATED_NOTE

_SPAN, _STEP = 300 * 86_400, 60  # in seconds: over which the visits are spread, and between two offers


def simulated_ratings(trial: Trial, policy: Policy) -> pa.Table:
    """A row for each offer, refused ones too. Each visit is by a user of its own, numbered from 1."""
    parts = [
        (
            step.numbers,
            step.before.offers,
            step.actions,
            step.propensities,
            step.answers.ratings,
            step.answers.taken,
        )
        for step in trial.run(policy)
    ]
    numbers, offers, actions, propensities, ratings, taken = map(np.concatenate, zip(*parts, strict=True))
    if not actions.any():
        raise PolicyError("The policy offered nothing: it gives every allowed action -inf.")
    simulator = trial.simulator
    first = simulator.now - _SPAN - _STEP * trial.assumed.max_steps - 3600
    table = table_of(
        user_id=numbers + 1,
        movie_id=simulator.space.encoders.movie_encoder.decode(actions),
        rating=ratings,
        timestamp=first + numbers * _SPAN // trial.count + offers * _STEP,
        propensity=np.minimum(propensities, 1),
        taken=taken,
    )
    return table.filter(to_arrow(actions > 0)).sort_by([("user_id", "ascending"), ("timestamp", "ascending")])


def log_recipe(trial: Trial) -> Recipe:
    """With this, a build of the log gives the rewards and the states that the environment had."""
    episodes = trial.simulator.space.episodes
    scaler, recipe = episodes.encoders.rating_scaler, episodes.recipe
    scale = [scaler.lowest, scaler.highest] if scaler.lowest < scaler.highest else None
    return Recipe().updated(
        {
            "history_length": recipe.history_length,
            "rating_range": "raw" if scaler.raw else scale,
            "repeats": "allow" if episodes.allows_repeats else "fitted",
            "user_columns": recipe.user_columns,
            "unknown_ids": recipe.unknown_ids,
        }
    )


def write_simulated_log(trial: Trial, name: str, policy: Policy, folder: Path) -> pa.Table:
    """The ratings, the snapshot's movies, each visitor's profile, and a note of how all this was made."""
    simulator, episodes = trial.simulator, trial.simulator.space.episodes
    tables = {"ratings": simulated_ratings(trial, policy), "movies": episodes.listed_movies}
    rows, is_listed = find_sorted(
        id_keys(episodes.listed_users["user_id"]), id_keys(simulator.user_ids[trial.users])
    )
    profiles = episodes.listed_users.take(to_arrow(rows[is_listed]))
    tables["users"] = profiles.set_column(0, "user_id", to_arrow(np.flatnonzero(is_listed) + 1))
    about = {
        **trial.settings,
        "policy": name,
        "episodes": trial.count,
        "seed": trial.seed,
        "as_of": episodes.as_of,
        "episodes_version": episodes.version,
        "recipe": log_recipe(trial).assignments(),
    }
    with draft_beside(folder) as draft:
        for kind, table in tables.items():
            if len(table):
                pq.write_table(table, draft / f"{kind}.parquet")
        (draft / SIMULATED_NOTE).write_text(json.dumps(about, indent=1), encoding="utf-8")
        put_in_place(draft, folder)
    return tables["ratings"]
