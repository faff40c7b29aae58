"""Makes the tables that users get in pandas: one with a row for each step, and one for each movie."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import list_lengths, list_values, spans, table_of, to_arrow, to_numpy
from movielens_assets.common.ids import id_keys
from movielens_assets.common.sorting import find_sorted
from movielens_assets.encoders import FeatureTable, MovieEncoder
from movielens_assets.episodes.schema import FEEDBACK_COLUMNS, STEP_COLUMNS
from movielens_assets.episodes.step_features import movie_rows_of_stored

if TYPE_CHECKING:
    import pandas as pd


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


def catalogue_frame(encoder: MovieEncoder, listed_movies: pa.Table) -> "pd.DataFrame":
    """Make a row for each movie that is listed or rated, with its title, its genres and its action."""
    import pandas as pd

    keys, ids = encoder.catalogue_ids(listed_movies)
    rows, is_listed = find_sorted(id_keys(listed_movies["movie_id"]), keys)
    described = listed_movies.take(to_arrow(rows[is_listed]))
    titles = iter(described["title"].to_pylist())
    genres = iter(described["genres"].to_pylist())
    frame = pd.DataFrame(
        {
            "movie_id": to_numpy(ids),
            "title": [next(titles) if listed else "" for listed in is_listed],
            "genres": [next(genres) if listed else [] for listed in is_listed],
            "action": encoder.encode(keys),
        }
    )
    return frame.sort_values("movie_id", ignore_index=True)
