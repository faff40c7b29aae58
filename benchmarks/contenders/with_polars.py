"""The same episodes from a tuned Polars script: user buckets, a packed sort key, running sums and zstd."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

WINDOW = 10
BUCKET_ROWS = 250_000
RATING_TYPES = {"user": pl.Int32, "movie": pl.Int32, "rating": pl.Float32, "time": pl.UInt32}


def read_dat(path, types):
    """`::` is read as `:`, skipping the empty columns."""
    schema = {
        column: kind for name in types for column, kind in ((name, types[name]), (f"_{name}", pl.String))
    }
    schema.popitem()
    return (
        pl.scan_csv(path, separator=":", has_header=False, schema=schema, quote_char=None)
        .select(*types)
        .collect()
    )


def numbered(frame, column, name):
    first = frame.group_by(column).agg(pl.col("time").min()).sort("time", column)
    return first.with_row_index(name, offset=1).drop("time")


def main(source, out):
    movie_types = {"movie": pl.Int32, "title": pl.String, "genres": pl.String}
    users, user_columns = None, []
    if (source / "ratings.dat").exists():
        ratings, movies = (
            read_dat(source / "ratings.dat", RATING_TYPES),
            read_dat(source / "movies.dat", movie_types),
        )
        types = {
            "user": pl.Int32,
            "gender": pl.String,
            "age": pl.Int32,
            "occupation": pl.Int32,
            "zip": pl.String,
        }
        users, user_columns = (
            read_dat(source / "users.dat", types),
            ["gender", "age", "occupation", "zipcode"],
        )
        zips = numbered(
            ratings.group_by("user").agg(pl.col("time").min()).join(users, on="user"), "zip", "zipcode"
        )
        users = users.with_columns(pl.col(user_columns[:3]).rank("dense")).join(zips, on="zip")
        users = users.select("user", pl.col(user_columns).cast(pl.Float32))
    else:
        ratings = pl.read_csv(
            source / "ratings.csv", new_columns=list(RATING_TYPES), schema_overrides=[*RATING_TYPES.values()]
        )
        movies = pl.read_csv(
            source / "movies.csv", new_columns=list(movie_types), schema_overrides=[*movie_types.values()]
        )
    labels = pl.col("genres").str.split("|")
    genres = sorted(movies.select(labels.explode().unique())["genres"])
    movies = movies.select(
        "movie", *(labels.list.contains(genre).cast(pl.UInt32).alias(genre) for genre in genres)
    )
    movies = movies.join(numbered(ratings, "movie", "action"), on="movie")
    lowest, highest = ratings["rating"].min(), ratings["rating"].max()
    users_per_bucket = min(4096, max(1, ratings["user"].max() * BUCKET_ROWS // len(ratings)))

    def write(numbered_bucket):
        number, bucket = numbered_bucket
        local_user = (pl.col("user") % users_per_bucket).cast(pl.UInt64)
        key = (local_user * 2**32 + pl.col("time")) * 2**20 + pl.col("movie").cast(pl.UInt64)
        steps = bucket.sort(key).join(movies, on="movie", maintain_order="left").set_sorted("user")
        episodes = steps.group_by("user", maintain_order=True).agg(
            movie_ids=pl.col("movie").cast(pl.Int64),
            actions=pl.col("action").cast(pl.Int32),
            ratings="rating",
            rewards=(pl.col("rating") - lowest) / (highest - lowest),
            timestamps=pl.col("time").cast(pl.Int64),
        )
        # State t of a user is the running sum at its position less the running sum a window back.
        length = pl.col("actions").list.len().cast(pl.Int32)
        states = episodes.select(
            "user", start=length.cum_sum() - length, step=pl.int_ranges(length + 1, dtype=pl.Int32)
        )
        if users is not None:
            states = states.join(users, on="user", maintain_order="left")
        states = states.explode("step").with_columns(depth=pl.col("step").clip(0, WINDOW))
        sums = pl.concat([steps.select(genres).clear(1).fill_null(0), steps.select(genres)]).select(
            pl.all().cum_sum()
        )
        here = states["start"] + states["step"]
        means = (sums[here] - sums[here - states["depth"]]).cast(pl.Float32) / states["depth"].clip(1).cast(
            pl.Float32
        )
        obs = (
            states.hstack(means).select("user", obs=pl.concat_arr(*user_columns, *genres)).set_sorted("user")
        )
        episodes.select(
            pl.col("user").cast(pl.Int64).alias("episode_id"),
            pl.col("user").cast(pl.Int64).alias("user_id"),
            obs.group_by("user", maintain_order=True).agg("obs")["obs"],
            pl.exclude("user"),
            terminated=False,
        ).write_parquet(
            out / f"part-{number:05}.parquet", compression="zstd", compression_level=1, statistics=False
        )

    out.mkdir(parents=True)
    buckets = ratings.with_columns(bucket=pl.col("user") // users_per_bucket).partition_by(
        "bucket", include_key=False
    )
    del ratings
    # One column is nearly all of a file, so a second bucket at a time keeps the other core busy.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(write, enumerate(buckets)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
