"""What each state of a random shop knows, in plain pandas. The episodes give only codes and the recipe."""

import numpy as np
import pandas as pd

from movielens_assets_tests.building import build_plain
from movielens_assets_tests.shop import FEATURES, TIES, reference_steps, rows_as_of

SNAPSHOT, LAST_DAY = "2001-01-02", "2001-01-03"


def build_shop(folder, shop, day=SNAPSHOT, **keys):
    keys = FEATURES | TIES | {"history_length": 4, "repeats": "allow"} | keys
    return build_plain(folder / "store", shop.write(folder / "log"), day, 100, "day", **keys)


def known_states(shop, episodes, last_day):
    """The state before each step of the episodes, which are a snapshot or its holdout."""
    recipe = episodes.recipe
    steps = reference_steps(shop, last_day, int(recipe.credit_minutes), recipe.session_gap_minutes)
    steps = steps.reset_index().to_dict("records")
    stock = _stock(shop, {step["state_time"] for step in steps}) if "valid_from" in shop.movies else {}
    states = []
    for step in steps:
        if episodes.is_holdout and step["time"] < episodes.snapshot.end_time:
            continue
        own = [other for other in steps if other["user_id"] == step["user_id"]]
        if recipe.same_time == "hidden":
            history = [other for other in own if other["time"] < step["state_time"]]
        else:
            history = [other for other in own if other["index"] < step["slate"]]
        states.append(_state(episodes, step, history, stock.get(step["state_time"], set())))
    return states


def served_states(shop, episodes, last_day, context):
    """Each user's state just after the snapshot's last day."""
    recipe = episodes.recipe
    steps = reference_steps(shop, last_day, int(recipe.credit_minutes), recipe.session_gap_minutes)
    now = (pd.Period(last_day) + 1).start_time.value
    sold_out = _stock(shop, [now])[now]
    states = []
    for user_id, own in steps.groupby("user_id"):
        (user,) = rows_as_of(shop.users, "user_id", [user_id], [now]).to_dict("records")
        values = user | context | {"state_time": now, "episode": own.episode.max()}
        states.append(_state(episodes, values, own.to_dict("records"), sold_out))
    return states


def _stock(shop, times):
    """The movies that are out of stock at each time."""
    pairs = pd.MultiIndex.from_product([shop.movies.movie_id.unique(), list(times)]).to_frame(index=False)
    rows = rows_as_of(shop.movies, "movie_id", pairs[0], pairs[1])
    return {time: set(own.movie_id[own.in_stock == "no"]) for time, own in rows.groupby("time")}


def _state(episodes, values, history, sold_out):
    encoders = episodes.encoders
    length = episodes.recipe.history_length
    movie_ids = encoders.movie_encoder.movie_ids
    actions = [movie_ids.index(step["movie_id"]) + 1 for step in history]
    ratings = [_rating_before(step, values["state_time"]) for step in history]
    rewards = encoders.rating_scaler.encode(ratings).tolist()

    recent = [step for step in history if step["episode"] == values["episode"]][-length:]
    padding = [0] * (length - len(recent))
    prices = [step["price"] for step in recent if not np.isnan(step["price"])]
    parts = {
        "recent_actions": padding + actions[len(actions) - len(recent) :],
        "recent_rewards": padding + rewards[len(rewards) - len(recent) :],
        "price": [sum(prices) / len(prices) if prices else np.nan],
        "genres": [
            sum(genre in step["genres"] for step in recent) / max(1, len(recent))
            for genre in encoders.movie_encoder.genres
        ],
    }
    for name in ("spend", "cart"):
        parts[name] = [np.nan if pd.isna(values.get(name)) else values[name]]
    for name, labels in (encoders.user_encoder.vocabularies | encoders.context_encoder.vocabularies).items():
        parts[name] = labels.index(values[name]) + 1 if values.get(name) in labels else 0

    seen = set() if episodes.allows_repeats else {step["movie_id"] for step in history}
    allowed = [False] + [movie not in sold_out | seen for movie in movie_ids]
    return {"parts": parts, "histories": actions, "history_rewards": rewards, "allowed": allowed}


def _rating_before(step, time):
    """An offer's own rating is 0 in the shop, so it is worth the feedback that has arrived."""
    if "feedback_times" not in step:
        return step["rating"]
    feedback = zip(step["feedback_times"], step["feedback_ratings"], strict=True)
    return sum(rating for arrival, rating in feedback if arrival < time)
