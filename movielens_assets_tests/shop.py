"""A random shop with context, dated tables, slates and feedback, and its episodes in plain pandas.

The reference shares no code with the product. It finds rows with `pandas.merge_asof`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from movielens_assets_tests.building import DAY, JANUARY_2001

SECOND = 10**9
START = JANUARY_2001 * SECOND
EVENTS = {"impression": 0, "click": 0.25, "purchase": 1}
FEATURES = {
    "user_columns": ["plan", "spend:number"],
    "movie_columns": ["price:number"],
    "context_columns": ["device", "cart:number", "hour"],
}
CATEGORIES = {"user_columns": ["plan"], "context_columns": ["device", "hour"]}
TIES = {"ties": "movie_id"}  # the order that the reference knows


@dataclass
class Shop:
    """Three frames, whose times are nanoseconds."""

    log: pd.DataFrame
    users: pd.DataFrame
    movies: pd.DataFrame

    def write(self, folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, frame in {"ratings": self.log, "users": self.users, "movies": self.movies}.items():
            times = {
                column: pd.to_datetime(frame[column]) for column in ("time", "valid_from") if column in frame
            }
            frame.assign(**times).to_csv(Path(folder, f"{name}.csv"), index=False)
        return folder


def random_shop(seed, *, dated=True, requests=False, events=False, rows=240):
    """Three days of rows. Many lie at, just before or just after each other, a table's row or a midnight."""
    random = np.random.default_rng(seed)
    moments = np.array(
        [600, 2400, DAY - 1800, DAY - 1, DAY, DAY + 1800, 2 * DAY - 600, 2 * DAY + 1, 2 * DAY + 9000]
    )

    def times(count):
        return START + random.choice(moments, count) * SECOND + random.choice([-1, 0, 0, 1, 5_000_000], count)

    def maybe(values, count):
        return random.choice(np.array([*values, None], object), count)

    log = pd.DataFrame({"user_id": random.integers(1, 7, rows), "movie_id": random.integers(1, 8, rows)})
    log["time"] = times(rows)
    if events:
        log["event"] = random.choice(["impression", "impression", "click", "purchase"], rows)
    else:
        log["rating"] = random.integers(1, 6, rows)
    log["device"] = maybe(["phone", "tv", "desk"], rows)
    log["cart"] = maybe([0, 19.99, -3.5, 1e9], rows)
    if requests:
        log["request_id"] = maybe(["a", "b", "c", "d"], rows)
    log = log.drop_duplicates(["user_id", "movie_id", "time", *log.columns.intersection(["event"])])

    def table(id_name, count):
        if not dated:
            return pd.DataFrame({id_name: np.arange(1, count + 1)})
        ids = np.tile(np.arange(1, count + 1), 5)
        frame = pd.DataFrame({id_name: ids, "valid_from": times(len(ids))})
        frame.loc[2 : count - 1, "valid_from"] = START  # the first two ids have steps before their first row
        return frame.drop_duplicates().sample(frac=1, random_state=random)

    users = table("user_id", 6)
    users["plan"] = maybe(["free", "pro", "team"], len(users))
    users["spend"] = maybe([0.5, 12, 7000], len(users))
    movies = table("movie_id", 7)
    movies["genres"] = random.choice(["Toy", "Gift|Toy", "Gift|Home|Toy", ""], len(movies))
    movies["price"] = maybe([0.1, 9.99, 250, 3e7], len(movies))
    movies["in_stock"] = maybe(["yes", "no"], len(movies))
    return Shop(log, users, movies)


def rows_as_of(table, id_name, ids, times):
    """Each id's latest row from strictly before its time, or its first row if that has just that time."""
    wanted = pd.DataFrame({id_name: np.asarray(ids), "time": np.asarray(times)})
    if "valid_from" not in table:
        return wanted.merge(table, how="left").assign(has_row=True)
    wanted = wanted.reset_index().sort_values("time")
    table = table.sort_values("valid_from").assign(has_row=True)
    on = {"left_on": "time", "right_on": "valid_from", "by": id_name}
    before = pd.merge_asof(wanted, table, allow_exact_matches=False, **on)
    at = pd.merge_asof(wanted, table.drop_duplicates(id_name), **on)
    found = pd.concat([before[before.has_row.notna()], at[before.has_row.isna()]])
    return found.set_index("index").sort_index().assign(has_row=lambda rows: rows.has_row.notna())


def credited(log, minutes):
    """The settled offers, with their feedback's times and ratings, and the other rows' counts."""
    window = minutes * 60 * SECOND
    log = log.assign(rating=log.event.map(EVENTS)).sort_values(["time", "rating"])
    offers = log[log.event == "impression"].reset_index(drop=True)
    feedback = pd.merge_asof(
        log[log.event != "impression"],
        offers[["user_id", "movie_id", "time"]].reset_index(names="offer"),
        on="time",
        by=["user_id", "movie_id"],
        tolerance=window,
    )
    own = [feedback[feedback.offer == offer] for offer in offers.index]
    offers["feedback_times"] = [rows.time.tolist() for rows in own]
    offers["feedback_ratings"] = [rows.rating.tolist() for rows in own]
    offers["rating"] += offers.feedback_ratings.map(sum)
    is_settled = offers.time + window <= log.time.max()
    counts = {
        "credited_feedback": offers.feedback_times[is_settled].map(len).sum(),
        "unmatched_feedback": feedback.offer.isna().sum(),
        "waiting_offers": (~is_settled).sum(),
        "waiting_feedback": offers.feedback_times[~is_settled].map(len).sum(),
    }
    return offers[is_settled], counts


def reference_steps(shop, last_day, credit_minutes=30, session_gap_minutes=None, **other_keys):
    """A row for each step up to the end of a day, with its episode, its state's time and its features."""
    steps = shop.log[pd.to_datetime(shop.log.time) <= pd.Period(last_day).end_time]
    if "event" in steps:
        steps, _ = credited(steps, credit_minutes)
    steps = steps.sort_values(["user_id", "time", "movie_id"], ignore_index=True)
    pauses = steps.groupby("user_id").time.diff()
    steps["episode"] = (pauses.isna() | (pauses > (session_gap_minutes or np.inf) * 60 * SECOND)).cumsum()

    steps["slate"] = steps.index
    if "request_id" in steps:
        steps["slate"] = steps.groupby(["episode", "request_id"]).slate.transform("min").fillna(steps.slate)
    firsts = steps.loc[steps.slate].reset_index(drop=True)
    steps = steps.assign(state_time=firsts.time, device=firsts.device, cart=firsts.cart)
    steps["hour"] = pd.to_datetime(steps.state_time).dt.hour.astype(str)

    users = rows_as_of(shop.users, "user_id", steps.user_id, steps.state_time)
    movies = rows_as_of(shop.movies, "movie_id", steps.movie_id, steps.time)
    steps = steps.assign(plan=users.plan, spend=users.spend, has_user_row=users.has_row)
    steps = steps.assign(genres=movies.genres.fillna(""), price=movies.price, has_movie_row=movies.has_row)
    return steps.astype({"cart": np.float32, "spend": np.float32, "price": np.float32})


def reference_states(
    steps, episodes, history_length=10, same_time="hidden", observation="history", **other_keys
):
    """The T + 1 rows of one episode's `obs`. `episodes` gives only the columns' names and the codes."""
    encoders = episodes.encoders
    vocabularies = encoders.user_encoder.vocabularies | encoders.context_encoder.vocabularies

    def state(user, recent, context):
        values = {
            "plan": user.get("plan"),
            "spend": user.get("spend", np.nan),
            "cart": context.get("cart", np.nan),
        }
        values |= {"device": context.get("device"), "hour": context.get("hour")}
        for name, labels in vocabularies.items():
            values[name] = labels.index(values[name]) + 1 if values[name] in labels else 0
        prices = [float(step["price"]) for step in recent if not np.isnan(step["price"])]
        values["price"] = sum(prices) / len(prices) if prices else np.nan
        for genre in encoders.movie_encoder.genres:
            values[f"genre:{genre}"] = sum(genre in step["genres"] for step in recent) / max(1, len(recent))
        return [values[name] for name in episodes.observation_names]

    rows = steps.reset_index().to_dict("records")
    if observation == "candidate":
        return np.array([*(state(step, [step], step) for step in rows), state({}, [], {})], np.float32)
    states = []
    for step in rows:
        if same_time == "hidden":
            known = [other for other in rows if other["time"] < step["state_time"]]
        else:
            known = [other for other in rows if other["index"] < step["slate"]]
        states.append(state(step, known[-history_length:], step))
    return np.array([*states, state(rows[-1], rows[-history_length:], {})], np.float32)
