"""Writes a policy's simulated visits as a log that `build` reads."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from movielens_assets.common.arrays import Array, table_of, to_arrow
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.config.recipe import Recipe
from movielens_assets.evaluation.options import BASELINES, ORACLE, Acting, SimulationOptions
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.exports.destination import draft_beside, put_in_place
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.rollouts import Trial
from movielens_assets.sources.source import SIMULATED_NOTE

_SECONDS_OF_ALL_VISITS = 300 * 86_400
_SECONDS_BETWEEN_OFFERS = 60
_SECONDS_TO_SPARE = 3600


class SimulatedLogOptions(SimulationOptions):
    """These are the options of `simulate`."""

    policy: str = Field(
        default="random",
        description=f"A trained policy, {', '.join(BASELINES)}, {ORACLE}, or your own as module:function.",
    )
    seed: int = Field(default=0, ge=0, description="The seed of the users and their random draws.")
    # A log tells nothing of movies that its policy would never offer, so by default the policy explores.
    epsilon: float = Field(default=0.2, ge=0, le=1, description=Acting.model_fields["epsilon"].description)


def write_simulated_log(trial: Trial, name: str, policy: Policy, folder: Path) -> pa.Table:
    """Write the ratings, the movies, the visitors' profiles and a note of how they were made.

    Returns:
        The ratings.
    """
    episodes = trial.simulator.space.episodes
    tables = {
        "ratings": _simulated_ratings(trial, policy),
        "movies": episodes.listed_movies,
        "users": _visitor_profiles(trial),
    }
    note = {
        **trial.settings,
        "policy": name,
        "episodes": trial.options.visits,
        "seed": trial.seed,
        "as_of": episodes.as_of,
        "episodes_version": episodes.version,
        "recipe": log_recipe(trial).assignments(),
    }
    with draft_beside(folder) as draft:
        for kind, table in tables.items():
            if len(table):
                pq.write_table(table, draft / f"{kind}.parquet")
        (draft / SIMULATED_NOTE).write_text(json.dumps(note, indent=1), encoding="utf-8")
        put_in_place(draft, folder)
    return tables["ratings"]


def log_recipe(trial: Trial) -> Recipe:
    """Return the recipe with which a build of the log has the rewards and the states of the environment."""
    episodes = trial.simulator.space.episodes
    scaler = episodes.encoders.rating_scaler
    scale = [scaler.lowest, scaler.highest] if scaler.lowest < scaler.highest else None
    return Recipe().updated(
        {
            "history_length": episodes.recipe.history_length,
            "rating_range": "raw" if scaler.raw else scale,
            "repeats": "allow" if episodes.allows_repeats else "fitted",
            "user_columns": episodes.recipe.user_columns,
            "movie_columns": [f"{name}:number" for name in episodes.encoders.movie_encoder.numbers],
            "context_columns": episodes.recipe.context_columns,
            "unknown_ids": episodes.recipe.unknown_ids,
        }
    )


def _simulated_ratings(trial: Trial, policy: Policy) -> pa.Table:
    """Return a row for each offer, refused ones too. Each visit is by a user of its own, numbered from 1."""
    simulator = trial.simulator
    # The visits are spread out so that a snapshot can split them, and all end before the real log does.
    longest_visit = _SECONDS_BETWEEN_OFFERS * trial.options.max_steps
    first_time = simulator.now - _SECONDS_OF_ALL_VISITS - longest_visit - _SECONDS_TO_SPARE
    parts = []
    for step in trial.roll_out(policy):
        visit_starts = first_time + step.numbers * _SECONDS_OF_ALL_VISITS // trial.options.visits
        parts.append(
            {
                "user_id": step.numbers + 1,
                "movie_id": step.actions,
                "rating": step.answers.ratings,
                "timestamp": visit_starts + step.before.offers * _SECONDS_BETWEEN_OFFERS,
                "propensity": np.minimum(step.propensities, 1),
                "taken": step.answers.taken,
                "context": step.before.states.context,
            }
        )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    is_offer = columns["movie_id"] > 0
    if not is_offer.any():
        raise PolicyError("The policy offered nothing: it gives every allowed action -inf.")
    columns["movie_id"] = simulator.space.encoders.movie_encoder.decode(columns["movie_id"])
    context = _context_columns(simulator.space, columns.pop("context"))
    offers = table_of(**columns, **context).filter(to_arrow(is_offer))
    return offers.sort_by([("user_id", "ascending"), ("timestamp", "ascending")])


def _context_columns(space: StateSpace, context: Array) -> dict[str, pa.Array]:
    """Turn rows of `Batch.context` back into labels and numbers. An unknown value is null."""
    encoder = space.encoders.context_encoder
    columns = {}
    for name, values in zip(space.context_names, context.T, strict=True):
        if name in encoder.vocabularies:
            labels = pa.array([None, *encoder.vocabularies[name]], pa.string())
            columns[name] = labels.take(to_arrow(values.astype(np.int32)))
        else:
            columns[name] = pa.array(values, mask=np.isnan(values))
    return columns


def _visitor_profiles(trial: Trial) -> pa.Table:
    """Return the users file's row of each visit's user, under the visit's own user id."""
    listed = trial.simulator.space.episodes.listed_users
    rows, is_listed = find_sorted(id_keys(listed["user_id"]), id_keys(trial.simulator.user_ids[trial.users]))
    profiles = listed.take(to_arrow(rows[is_listed]))
    return profiles.set_column(0, "user_id", to_arrow(np.flatnonzero(is_listed) + 1))
