"""Episodes with context and dated tables from a tuned Polars script: `with_polars.py` with `join_asof`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

WINDOW = 10
BUCKET_ROWS = 250_000
EVENT_TYPES = {
    "user": pl.Int32,
    "movie": pl.Int32,
    "rating": pl.Float32,
    "time": pl.UInt32,
    "device": pl.Categorical,
    "cart_value": pl.Float32,
}
USER_TYPES = {"user": pl.Int32, "plan": pl.Categorical, "valid_from": pl.UInt32}
MOVIE_TYPES = {"movie": pl.Int32, "genres": pl.Categorical, "price": pl.Float32, "valid_from": pl.UInt32}


def read(path, types):
    return pl.read_csv(path, new_columns=list(types), schema_overrides=list(types.values()))


def numbered(frame, column, name, time="time"):
    """The column's values in order of first appearance, with codes from 1."""
    first = frame.group_by(column).agg(pl.col(time).min()).drop_nulls()
    value = pl.col(column) if frame[column].dtype.is_integer() else pl.col(column).cast(pl.String)
    return first.sort(time, value).with_row_index(name, offset=1).drop(time)


def coded(column, codes):
    """Look up a categorical column's codes by position, which is quicker than a join."""
    positions = codes[column].to_physical()
    table = pl.zeros(positions.max() + 1, pl.Float32, eager=True).scatter(positions, codes["code"])
    return pl.lit(table).gather(pl.col(column).to_physical()).fill_null(0).alias(column)


def with_starts(table, id_name):
    """A row holds from just after its time, and an id's first row from its time on."""
    table = table.sort("valid_from")
    return table.with_columns(
        time=pl.col("valid_from") + (~pl.col(id_name).is_first_distinct()).cast(pl.UInt32)
    )


def main(source, out):
    events = read(source / "ratings.csv", EVENT_TYPES)
    if not events["time"].is_sorted():
        events = events.sort("time")
    end = pl.from_epoch(events["time"].tail(1)).dt.truncate("1mo").dt.offset_by("1mo").dt.epoch("s").item()
    users = with_starts(read(source / "users.csv", USER_TYPES).filter(pl.col("valid_from") < end), "user")
    movies = with_starts(read(source / "movies.csv", MOVIE_TYPES).filter(pl.col("valid_from") < end), "movie")

    joined = events.group_by("user").agg(joined=pl.col("time").min())
    appearances = users.join(joined, on="user").with_columns(time=pl.max_horizontal("joined", "valid_from"))
    users = users.select("user", "time", coded("plan", numbered(appearances, "plan", "code")))
    device = coded("device", numbered(events, "device", "code"))
    actions = numbered(events, "movie", "action")
    lowest, highest = events["rating"].min(), events["rating"].max()

    combinations = movies.group_by("genres").agg(pl.col("valid_from").min())
    labels = pl.col("genres").cast(pl.String).str.split("|")
    listed = combinations.with_columns(labels).explode("genres")
    genres = numbered(listed, "genres", "code", "valid_from")["genres"].to_list()
    flags = combinations.select(
        "genres", *(labels.list.contains(each).cast(pl.UInt8).alias(each) for each in genres)
    )
    movies = movies.join(flags, on="genres", maintain_order="left").with_row_index("row")
    features = movies.select(*genres, "price")

    # Every bucket names most movies, so one join of the whole log saves grouping their rows again and again.
    events = events.join_asof(
        movies.select("movie", "time", "row"), on="time", by="movie", check_sortedness=False
    )
    users_per_bucket = min(4096, max(1, events["user"].max() * BUCKET_ROWS // len(events)))

    def by_bucket(frame):
        frame = frame.with_columns(bucket=pl.col("user") // users_per_bucket)
        return frame.partition_by("bucket", include_key=False, as_dict=True)

    user_buckets = by_bucket(users)

    def write(numbered_bucket):
        number, bucket = numbered_bucket
        local_user = (pl.col("user") % users_per_bucket).cast(pl.UInt64)
        key = (local_user * 2**32 + pl.col("time")) * 2**20 + pl.col("movie").cast(pl.UInt64)
        steps = (
            bucket.sort(key)
            .join_asof(user_buckets.get(number, users.clear()), on="time", by="user", check_sortedness=False)
            .join(actions, on="movie", maintain_order="left")
            .with_columns(device, pl.col("plan").fill_null(0), pl.col("cart_value").fill_null(float("nan")))
            .set_sorted("user")
        )
        episodes = steps.group_by("user", maintain_order=True).agg(
            pl.col("device", "cart_value").name.prefix("context:"),
            movie_ids=pl.col("movie").cast(pl.Int64),
            actions=pl.col("action").cast(pl.Int32),
            ratings="rating",
            rewards=(pl.col("rating") - lowest) / (highest - lowest),
            timestamps=pl.col("time").cast(pl.Int64),
        )
        # State t of a user is the running sum at its position less the running sum a window back.
        length = pl.col("actions").list.len().cast(pl.Int32)
        states = episodes.select(
            "user",
            length=length,
            start=length.cum_sum() - length,
            step=pl.int_ranges(length + 1, dtype=pl.Int32),
        ).explode("step")
        own = features[steps["row"]].select(
            pl.col(genres).cast(pl.UInt32),
            pl.col("price").cast(pl.Float64),
            priced=pl.col("price").is_not_null().cast(pl.UInt32),
        )
        sums = pl.concat([own.clear(1), own]).fill_null(0).select(pl.all().cum_sum())
        here = states["start"] + states["step"]
        depth = states["step"].clip(0, WINDOW)
        windows = sums[here] - sums[here - depth]
        means = windows.select(
            pl.col(genres).cast(pl.Float32) / depth.clip(1).cast(pl.Float32),
            (pl.col("price") / pl.col("priced")).cast(pl.Float32),
        )
        # A final state has the last step's plan, and no context.
        is_final = states["step"] == states["length"]
        known = steps.select("plan", "device", "cart_value")[here - is_final.cast(pl.Int32)].with_columns(
            pl.when(is_final).then(0).otherwise("device").alias("device"),
            pl.when(is_final).then(float("nan")).otherwise("cart_value").alias("cart_value"),
        )
        row = pl.concat_arr("plan", *genres, "price", "device", "cart_value")
        obs = states.hstack(means).hstack(known).select("user", obs=row).set_sorted("user")
        episodes.select(
            pl.col("user").cast(pl.Int64).alias("episode_id"),
            pl.col("user").cast(pl.Int64).alias("user_id"),
            obs.group_by("user", maintain_order=True).agg("obs")["obs"],
            pl.exclude("user"),
            terminated=False,
        ).write_parquet(
            out / f"part-{number[0]:05}.parquet", compression="zstd", compression_level=1, statistics=False
        )

    out.mkdir(parents=True)
    buckets = by_bucket(events)
    del events
    # One column is nearly all of a file, so a second bucket at a time keeps the other core busy.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(write, buckets.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
