"""The same episodes from Ray Data as its guides use it: preprocessors, `join` and `map_groups`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from with_pandas import USER_COLUMNS, WINDOW, numbered, read_source

from movielens_assets.cluster import ray_session

PARTITIONS = 2


def main(source, out):
    import ray.data
    from ray.data.preprocessors import MinMaxScaler, MultiHotEncoder, OrdinalEncoder

    ray.data.DataContext.get_current().op_resource_reservation_enabled = False  # else one task runs at a time
    ratings, movies, users = read_source(source)
    # No preprocessor numbers values by their first rating.
    movies = movies.assign(
        genres=movies.genres.str.split("|"), action=movies.movie.map(numbered(ratings, "movie"))
    )
    catalogue = MultiHotEncoder(["genres"]).fit_transform(ray.data.from_pandas(movies.drop(columns="title")))
    # A join can't carry a list column, so the vector travels as bytes.
    catalogue = catalogue.map(
        lambda row: row | {"genres": np.asarray(row["genres"], np.uint8).tobytes() + b"."}
    )
    steps = MinMaxScaler(["rating"], output_columns=["reward"]).fit_transform(ray.data.from_pandas(ratings))
    steps = steps.join(catalogue, "inner", num_partitions=PARTITIONS, on=("movie",))
    if users is not None:
        zips = numbered(ratings.groupby("user", as_index=False).time.min().merge(users), "zipcode")
        people = ray.data.from_pandas(users.assign(zipcode=users.zipcode.map(zips) - 1))
        people = OrdinalEncoder(USER_COLUMNS[:3]).fit_transform(people)
        steps = steps.join(people, "inner", num_partitions=PARTITIONS, on=("user",))
    user_columns = [] if users is None else USER_COLUMNS

    def episode(group):
        group = group.sort_values(["time", "movie"])
        rated = np.frombuffer(b"".join(group.genres), np.uint8).reshape(len(group), -1)[:, :-1]
        means = np.vstack(
            [np.zeros(rated.shape[1]), pd.DataFrame(rated).rolling(WINDOW, min_periods=1).mean()]
        )
        codes = np.tile(group[user_columns].to_numpy(float)[0] + 1, (len(means), 1))
        user = [int(group.user.iloc[0])]
        return pa.table(
            {
                "episode_id": user,
                "user_id": user,
                "obs": [list(np.hstack([codes, means]).astype(np.float32))],
                "movie_ids": [group.movie.to_numpy(np.int64)],
                "actions": [group.action.to_numpy(np.int32)],
                "ratings": [group.rating.to_numpy(np.float32)],
                "rewards": [group.reward.to_numpy(np.float32)],
                "timestamps": [group.time.to_numpy(np.int64)],
                "terminated": [False],
            }
        )

    episodes = steps.groupby("user", num_partitions=PARTITIONS).map_groups(episode, batch_format="pandas")
    episodes.write_parquet(str(out), compression="zstd")


if __name__ == "__main__":
    with ray_session():  # a stock start would call outside addresses, and take longer
        main(Path(sys.argv[1]), Path(sys.argv[2]))
