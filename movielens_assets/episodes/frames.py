"""Turns episodes into a table with a row for each step."""

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import list_lengths, list_values, spans, table_of, to_arrow, to_numpy
from movielens_assets.encoders.feature_table import FeatureTable
from movielens_assets.episodes.schema import FEEDBACK_COLUMNS, STEP_COLUMNS
from movielens_assets.episodes.step_features import movie_rows_of_stored


def step_table(episodes: pa.Table, observation_names: list[str], movies: FeatureTable | None) -> pa.Table:
    """Give each step a row, with its episode, its own columns, its movie's numbers, and the state before it.

    Args:
        episodes: A row for each episode.
        observation_names: The name of each value in a row of `obs`.
        movies: The encoded movies, if any of their features is a number.
    """
    lengths = list_lengths(episodes["actions"])
    episode = np.repeat(np.arange(len(episodes)), lengths)
    t = spans(np.zeros_like(lengths), lengths)

    columns = {name: episodes[name].take(to_arrow(episode)) for name in ("episode_id", "user_id")}
    columns["t"] = t
    for name in episodes.column_names:
        if name in STEP_COLUMNS or name in FEEDBACK_COLUMNS:
            columns[STEP_COLUMNS.get(name, name)] = episodes[name].combine_chunks().flatten()
    columns["terminated"] = to_numpy(episodes["terminated"])[episode] & (t == lengths[episode] - 1)

    if movies is not None:
        rows = movie_rows_of_stored(episodes, movies).decode() if len(t) else t
        for feature in movies.features:
            if feature.kind == "number":
                columns[f"movie:{feature.name}"] = movies.values(feature.name)[rows]

    # Each episode has a final state, which belongs to no step.
    states = list_values(episodes["obs"]).reshape(-1, len(observation_names))[np.arange(len(t)) + episode]
    for name, column in zip(observation_names, states.T, strict=True):
        columns[f"obs:{name}"] = column
    return table_of(**columns)
