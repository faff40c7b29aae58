"""No row that is dated after a snapshot changes its version, codes or episodes, under any recipe key.

The one exception is a log of whole-number ids that later gains text ids. Its ids become text throughout.
"""

from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import SourceError
from movielens_assets.config.recipe import Recipe
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain

EVENTS = {"view": 0, "cart": 1, "buy": 4, "refund": -4}
FIRST_VERSION = object()  # stands for the version of a first build in the same store
# The values that each key is tried with. A test below fails if a key of `Recipe` is missing here.
VALUES = {
    "observation": ["candidate"],
    "history_length": [1, 200],
    "ties": ["file", "movie_id"],
    "seed": [3],
    "same_time": ["visible"],
    "min_user_ratings": [3],
    "min_movie_ratings": [4],
    "session_gap_minutes": [10, 60_000],
    "rating_range": [[0, 10], "raw"],
    "ending": ["terminated"],
    "unknown_ids": ["keep"],
    "extend_encoders": [FIRST_VERSION],
    "repeats": ["allow", "exclude"],
    "columns": [
        {"user": "none"},
        {"rating": "none"},
        {"propensity": "chance"},
        {"request": "visit"},
        {"valid_from": "since"},
        {"valid_from": "since", "available": "sold"},
    ],
    "events": [EVENTS],
    "ids": ["text"],
    "user_columns": [["age", "gender", "city"], ["age:number", "city"]],
    "movie_columns": [["brand"], ["brand:number"]],
    "context_columns": [["device", "total:number", "hour", "weekday"]],
    "encoding": ["cp1251"],
    "duplicates": ["keep"],
    "incomplete_rows": ["drop"],
    "log_kind": ["offers"],
    "offer_events": [["view"]],
    "credit_minutes": [0.01, 6],
}
EACH_VALUE = [{key: value} for key, values in VALUES.items() for value in values]
MARCH = JANUARY_2001 + 59 * DAY
SNAPSHOTS = {"month": "2001-02", "day": "2001-02-28"}

# Later rows bring new ids and labels that sort before the earlier ones, and other spellings of those.
WHOLE_IDS = [20, 21, 22, 23, 24, 25, 26, 27], [*range(1, 20), 2**40]
TEXT_IDS = (
    ["u20", "u21", "22", "023", "Zed", "u25", "u26", "u27"],
    ["U20", "0022", "23", "1", *"ABCDEFGHIJKLMNOP"],
)
LABELS = {
    "age": (["35", "25", ""], ["7", "25.0", "100"]),
    "gender": (["m", "X"], ["M", "F", "x"]),
    "city": (["paris", "ROME", "NULL"], ["Paris", "Rome", "Bern"]),
    "device": (["tv", "Phone", ""], ["TV", "phone", "Car"]),
    "total": (["5", "0.25", "NA"], ["-1", "1e9"]),
    "visit": (["a", "b", ""], ["a", "c"]),
}


def random_rows(random, ids, recipe, is_later, has_repeats=True):
    count = 90 if is_later else 45

    def choose(earlier, later):
        values = [*earlier, *later, *later] if is_later else earlier  # so that later spellings are commonest
        return random.choice(np.array(values, object), count)

    # Both ends of the boundary have rows, and a visit goes on across it.
    seconds = (
        random.choice([0, 1, 300, 40 * DAY], count)
        if is_later
        else -random.choice([1, 2, 300, 9000, 40 * DAY], count)
    )
    fractions = choose([""], [".5", ".000000001"])
    rows = pd.DataFrame({"user_id": choose(*ids), "movie_id": choose(*ids)})
    rows["timestamp"] = [
        f"{MARCH + second}{fraction}" for second, fraction in zip(seconds, fractions, strict=True)
    ]
    if "events" in recipe:
        rows["event"] = choose(["view", "cart"], ["VIEW", "buy", "refund"])
    else:
        rows["rating"] = choose([2, 3, 4], [0.1, 0.5, 5, -7])
    rows["chance"] = choose([0.5, 0.25], [1, 1e-6])
    for name, labels in LABELS.items():
        rows[name] = choose(*labels)
    rows = rows.drop_duplicates(["user_id", "movie_id", "timestamp"]).assign(order_id="a")
    if has_repeats:
        rows = pd.concat([rows, rows[:3].assign(order_id="b")])
    else:
        rows = rows.drop_duplicates(["user_id", "movie_id"])
    rows = pd.concat([rows, rows[3:6]])
    return rows.sample(frac=1, random_state=random)


def write_tables(log, ids, recipe, has_users_file, with_later_rows=False):
    """Undated files are the same before and after. Dated ones gain rows, from the snapshot's end on."""
    log.mkdir(parents=True, exist_ok=True)

    def write(name, columns, **later_values):
        rows = pd.DataFrame(columns)
        if "valid_from" in recipe.get("columns", {}):
            later = [rows.assign(since=MARCH, **later_values)] * 3 if with_later_rows else []
            rows = pd.concat(
                [
                    *later,
                    rows.assign(since=0),
                    rows[::-1].assign(since=MARCH - 300, **{rows.columns[0]: listed}),
                ]
            )
        rows.to_csv(log / name, index=False)

    listed = [*ids[0], *ids[1]][1:] if "unknown_ids" in recipe else [*ids[0], *ids[1]]
    numbers = np.arange(len(listed))
    movies = {"movie_id": listed, "genres": [f"G{n % 3}|H{n // 7}" for n in numbers], "brand": numbers % 4}
    write("movies.csv", movies | {"sold": numbers % 2}, genres="A|g0|h1", brand=-1, sold=0)
    if has_users_file:
        users = {
            "user_id": listed,
            "gender": "F",
            "age": 60 - numbers,
            "zipcode": 99 - numbers,
            "city": -numbers,
        }
        write("users.csv", users, gender="f", age=1, city="Bern")


def add_to_the_same_file(log, earlier, later, random):
    """The later rows lie anywhere among the earlier ones, which keep their order."""
    places = np.concatenate([np.arange(len(earlier)), random.uniform(-9, len(earlier), len(later))])
    pd.concat([earlier, later]).iloc[np.argsort(places)].to_csv(log / "ratings" / "part-1.csv", index=False)


def add_a_part_with_another_column(log, earlier, later, random):
    later.assign(coupon="x").to_csv(log / "ratings" / "part-0.csv", index=False)


def add_a_file_with_other_columns(log, earlier, later, random):
    others = later.drop(columns="order_id").astype(str)
    others[others.columns[::-1]].to_parquet(log / "ratings" / "recent.parquet", index=False)


ADDITIONS = [add_to_the_same_file, add_a_part_with_another_column, add_a_file_with_other_columns]


def everything_of(episodes):
    facts = episodes.manifest.model_dump(exclude={"files"})
    return episodes.version, episodes.encoders.versions, facts, as_lists(episodes)


def assert_later_rows_change_nothing(folder, recipe, seed):
    random = np.random.default_rng(seed)
    if "offer_events" in recipe or "credit_minutes" in recipe:
        recipe = {"offer_events": ["view"], "events": EVENTS} | recipe
    ids = [WHOLE_IDS, TEXT_IDS][random.integers(2)]
    unit = ["month", "day"][random.integers(2)]
    earlier = random_rows(random, ids, recipe, is_later=False, has_repeats=seed % 2 == 0)
    later = random_rows(random, ids, recipe, is_later=True)
    log = Path(folder, "log")
    has_users_file = random.random() < 0.3 or "valid_from" in recipe.get("columns", {})
    write_tables(log, ids, recipe, has_users_file)
    (log / "ratings").mkdir()
    earlier.to_csv(log / "ratings" / "part-1.csv", index=False)

    def build(store, bucket_rows):
        keys = dict(recipe)
        if keys.pop("extend_encoders", None):
            first = build_plain(Path(folder, store), log, SNAPSHOTS[unit], period=unit, **keys)
            keys["extend_encoders"] = first.version
        return everything_of(
            build_plain(Path(folder, store), log, SNAPSHOTS[unit], bucket_rows, unit, **keys)
        )

    before = build("before", 1000)
    ADDITIONS[seed % len(ADDITIONS)](log, earlier, later, random)
    write_tables(log, ids, recipe, has_users_file, with_later_rows=True)
    assert build("after", 64) == before


def test_every_recipe_key_is_tried():
    assert set(VALUES) == {key.name for key in fields(Recipe)}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [{}, *EACH_VALUE], ids=lambda recipe: ",".join(recipe) or "defaults")
def test_under_each_key(tmp_path, recipe):
    for seed in range(len(ADDITIONS)):
        assert_later_rows_change_nothing(tmp_path / str(seed), recipe, seed)


@pytest.mark.parametrize("seed", range(24))
def test_under_several_keys_at_once(tmp_path, seed):
    random = np.random.default_rng([seed, 1])
    recipe = {
        key: values[random.integers(len(values))] for key, values in VALUES.items() if random.random() < 0.4
    }
    has_credit = "offer_events" in recipe or "credit_minutes" in recipe
    if has_credit:  # too few offers are left to meet the minimums
        recipe = {key: value for key, value in recipe.items() if not key.startswith("min_")}
    if ("events" in recipe or has_credit) and recipe.get("columns") == {"rating": "none"}:
        del recipe["columns"]
    if recipe.get("columns") == {"user": "none"}:  # each user then has one rating
        recipe.pop("min_user_ratings", None)
    assert_later_rows_change_nothing(tmp_path, recipe, 100 + seed)


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ({"rating": [99]}, "ratings-2.csv.*lies far from all other ratings"),
        ({"rating": [3], "propensity": [0.5]}, "ratings-2.csv has a propensity column"),
        ({}, "ratings-2.csv has none"),
    ],
)
def test_a_later_file_that_is_refused_leaves_the_snapshot_as_it_was(tmp_path, later, cause):
    steps = np.arange(300)
    log = tmp_path / "log"
    log.mkdir()
    earlier = {"user_id": steps, "movie_id": 1, "rating": 1 + steps % 5, "timestamp": JANUARY_2001}
    pd.DataFrame(earlier).to_csv(log / "ratings.csv", index=False)
    before = everything_of(build_plain(tmp_path / "store", log))
    row = pd.DataFrame({"user_id": [1], "movie_id": [2], "timestamp": [MARCH], **later})
    row.to_csv(log / "ratings-2.csv", index=False)
    with pytest.raises(SourceError, match=cause):
        build_plain(tmp_path / "store", log, "2001-01")
    assert everything_of(load_episodes(tmp_path / "store")) == before
