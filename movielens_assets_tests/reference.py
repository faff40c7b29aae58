"""The episodes as the docs describe them, in plain pandas. It shares no code with the product."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

RATING_COLUMNS = ["user_id", "movie_id", "rating", "timestamp"]
USER_COLUMNS = ["gender", "age", "occupation", "zipcode"]
MASK = 2**64 - 1


def read_folder(folder, text_ids=False):
    """Ratings, movies (genres as lists) and users, from an official layout or `write_log`'s."""
    folder = Path(folder)
    movies = users = None
    ids = dict.fromkeys(["user_id", "movie_id"] * text_ids, str)
    if (folder / "u.data").exists():
        ratings = pd.read_csv(folder / "u.data", sep="\t", names=RATING_COLUMNS)
        names = np.array([line.split("|")[0] for line in (folder / "u.genre").read_text().split()])
        items = pd.read_csv(folder / "u.item", sep="|", header=None, encoding="latin-1")
        genres = ["|".join(names[1:][flags == 1]) for flags in items.iloc[:, 6:].to_numpy()]
        movies = pd.DataFrame({"movie_id": items[0], "title": items[1], "genres": genres})
        columns = ["user_id", "age", "gender", "occupation", "zipcode"]
        users = pd.read_csv(folder / "u.user", sep="|", names=columns, dtype={"zipcode": str})
    elif (folder / "ratings.dat").exists():
        ratings = pd.read_csv(folder / "ratings.dat", sep=":", header=None, usecols=[0, 2, 4, 6])
        has_users = (folder / "users.dat").exists()
        text = (folder / "movies.dat").read_text("latin-1" if has_users else "utf-8")
        movies = pd.DataFrame([line.split("::") for line in text.strip().split("\n")]).astype({0: int})
        if has_users:
            columns = ["user_id", *USER_COLUMNS]
            users = pd.read_csv(
                folder / "users.dat", sep="::", names=columns, dtype={"zipcode": str}, engine="python"
            )
    else:
        ratings = pd.read_csv(folder / "ratings.csv", dtype=ids, float_precision="round_trip")
        if (folder / "movies.csv").exists():
            movies = pd.read_csv(folder / "movies.csv", keep_default_na=False, dtype=ids)
        if (folder / "users.csv").exists():
            users = pd.read_csv(folder / "users.csv", dtype={"zipcode": str} | ids)
    ratings.columns = [*RATING_COLUMNS, *ratings.columns[4:]]
    if movies is not None:
        movies.columns = ["movie_id", "title", "genres"]
        movies["genres"] = [
            [g for g in text.split("|") if g and g != "(no genres listed)"] for text in movies.genres
        ]
    return ratings, movies, users


def splitmix(x):
    x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9) & MASK
    x = ((x ^ x >> 27) * 0x94D049BB133111EB) & MASK
    return x ^ x >> 31


def key_of(identity):
    if re.fullmatch("0|[1-9][0-9]*", str(identity)) and int(identity) < 2**63:
        return int(identity)
    data = identity.encode()
    mixed = splitmix(len(data))
    for start in range(0, len(data), 8):
        mixed = splitmix(mixed ^ int.from_bytes(data[start : start + 8], "little"))
    return 2**62 + mixed // 4


def id_ranks(ids):
    """Whole numbers by size, and then text by letter."""
    return ids.map(numbered(sorted(ids.unique(), key=lambda each: (min(key_of(each), 2**62), str(each)))))


def with_times(ratings):
    """`time` in nanoseconds, from Unix seconds with any decimals, or from dates."""
    cells = ratings.timestamp
    if cells.dtype == np.int64:
        return ratings.assign(time=cells * 10**9)
    if ":" in str(cells.iloc[0]):
        return ratings.assign(time=pd.to_datetime(cells, format="ISO8601").dt.as_unit("ns").astype(np.int64))
    return ratings.assign(time=[int(Decimal(str(cell)) * 10**9) for cell in cells])


def typed_log(texts):
    """A frame of text, with a user and a rating for a log that has none."""
    log = with_times(texts).assign(rating=texts.get("rating", 1)).astype({"rating": float})
    log = log.astype(
        {name: int for name in ("user_id", "movie_id") if name in log and log[name].str.isdigit().all()}
    )
    if "user_id" not in log:
        log = log.astype({"propensity": float}).sort_values(["time", "movie_id", "rating", "propensity"])
        log["user_id"] = log.time // 10**9 * 10**9 + log.groupby(log.time // 10**9).cumcount()
    return log


def numbered(values):
    return {value: code for code, value in enumerate(values, 1)}


def by_first_rating(ratings, column):
    first = ratings.groupby(column, as_index=False).time.min()
    ranks = id_ranks(first[column]) if column == "movie_id" else first[column]
    return numbered(first.assign(rank=ranks).sort_values(["time", "rank"])[column])


def reference_episodes(
    folder,
    month=None,
    observation="history",
    history_length=10,
    ties="hash",
    same_time="hidden",
    seed=0,
    min_user_ratings=1,
    min_movie_ratings=1,
    session_gap_minutes=None,
    rating_range=None,
    ending="truncated",
    unknown_ids="error",
    ids="fitted",
    every=1,
):
    """`folder` may be a frame of text. Of the episodes, only one in `every` is made; others are None."""
    if isinstance(folder, pd.DataFrame):
        ratings, movies, users = typed_log(folder), None, None
    else:
        ratings, movies, users = read_folder(folder, ids == "text")
        ratings = with_times(ratings)
    ratings = ratings.drop_duplicates()
    if month:
        ratings = ratings[pd.to_datetime(ratings.time) <= pd.Period(month).end_time]

    actions = by_first_rating(ratings, "movie_id")
    lowest, highest = rating_range or (ratings.rating.min(), ratings.rating.max())
    if lowest < 0 and not rating_range:
        lowest, highest = 0, ratings.rating.abs().max()
    if lowest == highest:
        lowest = 0
    features = pd.DataFrame(index=ratings.user_id.unique())
    if users is not None:
        codes = {name: numbered(sorted(users[name].unique())) for name in USER_COLUMNS[:3]}
        codes["zipcode"] = by_first_rating(ratings.merge(users), "zipcode")
        for name in USER_COLUMNS:
            features[name] = users.set_index("user_id")[name].map(codes[name])
    genres = pd.DataFrame(index=ratings.movie_id.unique())
    if movies is not None:
        listed = movies.set_index("movie_id").genres
        names = sorted({genre for labels in listed for genre in labels})
        flags = [[float(name in labels) for name in names] for labels in listed]
        genres = pd.DataFrame(flags, listed.index, names).reindex(genres.index)
    if features.shape[1] + genres.shape[1] == 0:
        features["constant"] = 1
    features, genres = features.fillna(0), genres.fillna(0)

    while True:
        keep = ratings.groupby("user_id").rating.transform("size") >= min_user_ratings
        keep &= ratings.groupby("movie_id").rating.transform("size") >= min_movie_ratings
        if keep.all():
            break
        ratings = ratings[keep]

    ratings = ratings.assign(user=ratings.user_id.map(key_of), action=ratings.movie_id.map(actions))
    if ties == "hash":
        pairs = zip(ratings.user.tolist(), ratings.movie_id.tolist(), strict=True)
        salts = {
            user: splitmix((user + splitmix(seed + 1)) & MASK) for user in ratings.user.unique().tolist()
        }
        movie_keys = {movie: key_of(movie) for movie in actions}
        tie = np.array([splitmix(movie_keys[movie] ^ salts[user]) for user, movie in pairs], np.uint64)
    else:
        tie = id_ranks(ratings.movie_id) if ties == "movie_id" else np.arange(len(ratings))
    ratings = ratings.assign(tie=tie).sort_values(["user", "time", "tie"])
    pause = ratings.groupby("user").time.diff() > (session_gap_minutes or np.inf) * 60e9
    ratings["session"] = pause.groupby(ratings.user).cumsum()

    groups = ratings.groupby(["user", "session"])
    for number, ((key, session), rows) in enumerate(sorted(groups.indices.items())):
        if number % every:
            yield None
            continue
        steps = ratings.iloc[rows]
        user = steps.user_id.iloc[0]
        rated = genres.loc[steps.movie_id]
        zeros = np.zeros((1, genres.shape[1]))
        if observation == "history":
            described = np.vstack([zeros, rated.rolling(history_length, min_periods=1).mean()])
            if same_time == "hidden":
                earlier = steps.time.rank(method="min").astype(int) - 1
                described = described[[*earlier, len(steps)]]
        else:
            described = np.vstack([rated, zeros])
        obs = np.hstack([np.tile(features.loc[user], (len(steps) + 1, 1)), described])
        if observation == "candidate":
            obs[-1] = 0
        stars = steps.rating.to_numpy(float)
        yield {
            "episode_id": int(key) ^ splitmix(int(session)) >> 1,
            "user_id": user,
            "obs": obs.astype(np.float32),
            "movie_ids": steps.movie_id.to_numpy(),
            "actions": steps.action.to_numpy() if observation == "history" else np.ones(len(steps)),
            "ratings": stars.astype(np.float32),
            "rewards": ((stars - lowest) / (highest - lowest)).astype(np.float32),
            "timestamps": steps.time.to_numpy() // 10**9,
            "nanoseconds": steps.time.to_numpy() % 10**9,
            "propensities": steps.propensity.to_numpy() if "propensity" in steps else None,
            "terminated": ending == "terminated",
        }


def assert_matches_reference(episodes, folder, month=None, **recipe):
    compared = 0
    for episode, expected in zip(episodes, reference_episodes(folder, month, **recipe), strict=True):
        for name, values in (expected or {}).items():
            assert np.array_equal(getattr(episode, name), values), f"{name} of user {episode.user_id}"
        compared += 1
    assert compared == len(episodes) > 0
