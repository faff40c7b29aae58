"""The same episodes from a vectorised pandas script, written a bucket of users at a time."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

WINDOW = 10
USERS_PER_BUCKET = 1_500
RATING_COLUMNS = ["user", "movie", "rating", "time"]
USER_COLUMNS = ["gender", "age", "occupation", "zipcode"]


def read_source(source):
    if not (source / "ratings.dat").exists():
        movies = pd.read_csv(source / "movies.csv", header=0, names=["movie", "title", "genres"])
        return pd.read_csv(source / "ratings.csv", header=0, names=RATING_COLUMNS), movies, None

    def read(name, columns, **options):
        used = range(0, 2 * len(columns), 2)  # `::` is read as `:`, which the fast parser can do
        return pd.read_csv(source / name, sep=":", header=None, usecols=used, **options).set_axis(
            columns, axis=1
        )

    users = read("users.dat", ["user", *USER_COLUMNS], dtype={8: str})
    return read("ratings.dat", RATING_COLUMNS), read("movies.dat", ["movie", "title", "genres"]), users


def numbered(frame, column):
    values = frame.groupby(column, as_index=False).time.min().sort_values(["time", column])[column]
    return pd.Series(np.arange(1, len(values) + 1, dtype=np.int32), values)


def main(source, out):
    ratings, movies, users = read_source(source)
    genres = movies.set_index("movie").genres.str.get_dummies("|").astype(np.int32)
    actions = numbered(ratings, "movie")
    if users is not None:
        zips = numbered(ratings.groupby("user", as_index=False).time.min().merge(users), "zipcode")
        users = users.set_index("user")
        users = users[USER_COLUMNS[:3]].rank(method="dense").assign(zipcode=users.zipcode.map(zips))
    lowest, highest = ratings.rating.min(), ratings.rating.max()
    out.mkdir(parents=True)
    for number, bucket in ratings.groupby(ratings.user // USERS_PER_BUCKET):
        steps = bucket.sort_values(["user", "time", "movie"])
        lengths = steps.groupby("user").size()
        edges = np.concatenate([[0], lengths.cumsum()])
        state_edges = edges + np.arange(len(edges))
        step = np.arange(state_edges[-1]) - np.repeat(state_edges[:-1], lengths + 1)
        here, depth = np.repeat(edges[:-1], lengths + 1) + step, np.minimum(step, WINDOW)
        sums = np.vstack([np.zeros(genres.shape[1], np.int32), genres.loc[steps.movie].cumsum()])
        obs = ((sums[here] - sums[here - depth]) / np.maximum(depth, 1)[:, None]).astype(np.float32)
        if users is not None:
            obs = np.hstack(
                [np.repeat(users.loc[lengths.index].to_numpy(np.float32), lengths + 1, axis=0), obs]
            )
        per_step = {
            "movie_ids": steps.movie,
            "actions": steps.movie.map(actions),
            "ratings": steps.rating.astype(np.float32),
            "rewards": ((steps.rating - lowest) / (highest - lowest)).astype(np.float32),
            "timestamps": steps.time,
        }
        rows = pa.FixedSizeListArray.from_arrays(obs.ravel(), obs.shape[1])
        table = {
            "episode_id": lengths.index,
            "user_id": lengths.index,
            "obs": pa.ListArray.from_arrays(state_edges, rows),
        }
        table |= {
            name: pa.ListArray.from_arrays(edges, values.to_numpy()) for name, values in per_step.items()
        }
        table["terminated"] = np.zeros(len(lengths), bool)
        path = out / f"part-{number:05}.parquet"
        pq.write_table(
            pa.table(table), path, compression="zstd", use_dictionary=False, write_statistics=False
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
