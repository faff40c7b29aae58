"""Episodes of logs that aren't MovieLens: text ids, fine times, events, propensities and days."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from movielens_assets.common.errors import MovieLensError, SourceError, StoreError
from movielens_assets.config.recipe import Recipe
from movielens_assets.ratings.description import describe_reading
from movielens_assets.ratings.reading import SourceReader
from movielens_assets.ratings.strays import stray_ratings
from movielens_assets.store import Store
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain, write_log
from movielens_assets_tests.episodes.test_parquet import assert_readers_agree
from movielens_assets_tests.episodes.test_properties import GENRES, recipes
from movielens_assets_tests.reference import assert_matches_reference

few = settings(max_examples=5)  # each example is two or three builds
USER_IDS = ["0132", "132", "A1B2C3", "Zoë", "7c9e6679-7425-40de-944b-e07fc1f90ae7"]
MOVIE_IDS = ["B00007", "9", "10", "010", "1" * 21, "a,b", "B00008"]
MOVIES = [(movie, f"Movie {movie}", genres) for movie, genres in zip(MOVIE_IDS, GENRES, strict=True)]
USERS = [(user, "FM"[n % 2], 7 + 11 * n, n % 3, f"0{9 - n % 4}100") for n, user in enumerate(USER_IDS)]
NOON = JANUARY_2001 + DAY // 2


def logs(start=NOON, min_size=8):
    milliseconds = (0, 1, 2, 999, 1000, 600_000, 600_001, DAY * 1000, DAY * 1000 + 1)
    times = st.sampled_from([(start * 1000 + each) / 1000 for each in milliseconds])
    rating = st.tuples(
        st.sampled_from(USER_IDS), st.sampled_from(MOVIE_IDS), st.sampled_from([1, 3, 5]), times
    )
    return st.lists(rating, min_size=min_size, max_size=40, unique_by=lambda r: (r[0], r[1], r[3]))


def built(ratings, day=None, check=False, bucket_rows=7, **recipe):
    with tempfile.TemporaryDirectory() as folder:
        log = write_log(Path(folder, "log"), ratings, MOVIES, USERS)
        episodes = build_plain(
            Path(folder, "store"), log, day, bucket_rows, period="day", ids="text", **recipe
        )
        if check:
            assert_matches_reference(episodes, log, day, ids="text", **recipe)
            assert_readers_agree(episodes)
        return episodes.version, as_lists(episodes), episodes.encoders


@settings(max_examples=8)
@given(logs(), recipes, st.randoms())
def test_any_log_matches_the_reference_in_any_order_of_rows(ratings, recipe, random):
    first = built(ratings, check=True, **recipe)
    assert sum(len(episode["actions"]) for episode in first[1]) == len(ratings)
    assert built(random.sample(ratings, len(ratings)), bucket_rows=20, **recipe) == first


@few
@given(logs(), logs(NOON + 2 * DAY), recipes)
def test_later_days_change_no_earlier_snapshot_and_no_code(ratings, later, recipe):
    before = built(ratings, "2001-01-02", **recipe)
    assert built(later + ratings, "2001-01-02", **recipe) == before
    grown = built(later + ratings, **recipe)[2].movie_encoder.movie_ids
    assert grown[: len(known := before[2].movie_encoder.movie_ids)] == known


@few
@given(logs(), st.data())
def test_a_state_holds_nothing_of_its_own_time_or_later(ratings, data):
    cut = data.draw(st.sampled_from([rating[3] for rating in ratings]))
    turned = dict(zip(MOVIE_IDS, MOVIE_IDS[1:] + MOVIE_IDS[:1], strict=True))
    changed = [
        (user, turned[movie] if time >= cut else movie, stars, time) for user, movie, stars, time in ratings
    ]
    for before, after in zip(built(ratings)[1], built(changed)[1], strict=True):
        times = np.array(before["timestamps"]) * 1000 + np.array(before["nanoseconds"]) // 10**6
        known = int((times <= round(cut * 1000)).sum())
        assert before["obs"][:known] == after["obs"][:known]


def write_csv(folder, name="ratings.csv", **columns):
    Path(folder).mkdir(exist_ok=True)
    pd.DataFrame(columns).to_csv(Path(folder, name), index=False)
    return folder


def test_fractions_of_a_second_order_the_steps_and_their_states(tmp_path):
    rows = [(1, movie, 1, f"2001-01-01 11:27:43.{movie}00") for movie in (4, 1, 3, 2)]
    episodes = build_plain(
        tmp_path / "store", write_log(tmp_path / "log", rows, [(n, "", f"G{n}") for n in (1, 2, 3, 4)])
    )
    (episode,) = episodes
    assert episode.movie_ids.tolist() == episode.actions.tolist() == [1, 2, 3, 4]
    assert episode.nanoseconds.tolist() == [n * 10**8 for n in (1, 2, 3, 4)]
    assert np.array_equal(episode.obs > 0, np.tri(5, 4, -1))
    assert episode.rewards.tolist() == [1] * 4  # every rating is 1
    assert episode.propensities is None and not episodes.allows_repeats


@pytest.mark.parametrize(
    ("keys", "view"),
    [({"events": {"view": 0.25, "purchase": 1}}, 0.25), ({"columns": {"rating": "none"}}, 1)],
)
def test_a_view_and_a_purchase_in_one_second_are_two_steps(tmp_path, keys, view):
    log = write_csv(tmp_path / "log", user="ann", item="hat", event=["purchase", "view", "view"], ts=NOON)
    episodes = build_plain(tmp_path / "store", log, **keys)
    assert episodes.of_user("ann")[0].rewards.tolist() == [view, 1]
    assert episodes.record.counts.duplicates == 1 and episodes.allows_repeats
    assert episodes.to_pandas()[["user_id", "movie_id"]].to_numpy().tolist() == [["ann", "hat"]] * 2
    assert (
        episodes.movies.movie_id.tolist() == ["hat"] == episodes.encoders.movie_encoder.decode([1]).tolist()
    )


def test_without_users_each_row_is_an_episode(tmp_path):
    rows = {
        "item": [2, 1, 1, 1],
        "click": [0, 0, 0, 1],
        "pscore": [0.1, 0.2, 0.2, 1 / 3],
        "ts": [NOON] * 3 + [NOON + DAY],
    }
    episodes = build_plain(tmp_path / "store", write_csv(tmp_path / "log", **rows), columns={"user": "none"})
    steps = episodes.to_pandas()
    assert (len(episodes), steps.user_id.nunique(), episodes.has_propensities) == (4, 4, True)
    assert steps[["movie_id", "reward", "propensity"]].to_numpy().tolist() == [
        [1, 0, 0.2],
        [1, 0, 0.2],
        [2, 0, 0.1],
        [1, 1, 1 / 3],
    ]
    assert_readers_agree(episodes)


def test_codes_keep_their_meaning_when_a_log_gains_text_ids(tmp_path):
    log = write_csv(tmp_path / "log", user=1, item=[10, 9, 100], ts=NOON)
    before = build_plain(tmp_path / "store", log).encoders
    write_csv(log, "ratings-2.csv", user=1, item=["B1", "A2"], ts=NOON + 40 * DAY)
    after = build_plain(tmp_path / "store", log).encoders
    assert (before.movie_encoder.movie_ids, after.movie_encoder.movie_ids) == (
        [9, 10, 100],
        ["9", "10", "100", "A2", "B1"],
    )
    assert not any(change.conflict for change in before.changes_in(after))


def test_further_columns_are_features_and_blanks_are_code_0(tmp_path):
    log = write_csv(tmp_path / "log", buyer=["b", "a", "c"], item=["x", "y", "y"], ts=NOON + np.arange(3))
    write_csv(
        log, "customers.csv", buyer=["a", "b", "c"], gender=["F", "NULL", "N/A"], country=["DE", "FR", "NA"]
    )
    write_csv(log, "products.csv", id=["x", "y"], brand=["Acme", "Bolt"])
    keys = {"columns": {"user": "buyer"}, "user_columns": ["country"], "movie_columns": "brand"}
    episodes = build_plain(tmp_path / "store", log, **keys)
    assert episodes.observation_names == ["gender", "country", "genre:brand=Acme", "genre:brand=Bolt"]
    assert [episodes.of_user(user)[0].obs[1].tolist() for user in "abc"] == [
        [1, 2, 0, 1],
        [0, 1, 1, 0],
        [0, 0, 0, 1],
    ]


def test_repeats_are_allowed_past_one_percent_or_on_request(tmp_path):
    log = write_csv(
        tmp_path / "log", user=1, item=[*range(99), 0, 1], ts=[*range(NOON, NOON + 100), NOON + 40 * DAY]
    )
    store = tmp_path / "store"
    one, two = (build_plain(store, log, month) for month in ("2001-01", "2001-02"))
    excluded = build_plain(store, log, repeats="exclude")
    assert [each.allows_repeats for each in (one, two, excluded)] == [False, True, False]
    assert excluded.version != two.version


def test_a_store_keeps_its_period(tmp_path):
    log, store = write_csv(tmp_path / "log", user=1, item=[1, 2], ts=[NOON, NOON + DAY]), tmp_path / "store"
    assert build_plain(store, log, "2001-01-01", period="day").steps == 1
    assert build_plain(store, log).as_of == "2001-01-02"
    with pytest.raises(MovieLensError, match=r"snapshot for each day\. Write YYYY-MM-DD"):
        build_plain(store, log, "2001-01")
    with pytest.raises(StoreError, match="For one each month, build into a new store"):
        build_plain(store, log, period="month")


def reading(tmp_path, **keys):
    return SourceReader(
        Store(tmp_path / "store"), str(tmp_path / "log"), Recipe().updated(keys), bucket_rows=500
    )


def read_ratings(tmp_path, ratings, **keys):
    write_csv(tmp_path / "log", user=np.arange(len(ratings)), item=1, rating=ratings, ts=NOON)
    return reading(tmp_path, **keys).ratings


STARS = np.random.default_rng(0).choice(5, 3000, p=[0.06, 0.11, 0.26, 0.35, 0.22]) + 1


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, [["DE", "2"], [None, None]]),
        ({"user": "none", "rating": "none"}, [["DE", "2"], [None, None], ["FR", "1"], ["DE", "3"]]),
    ],
)
def test_without_a_users_file_a_user_has_the_columns_of_their_first_row(tmp_path, columns, expected):
    rows = {"user": [1, 1, 2, 2], "item": 1, "country": ["FR", "DE", "NULL", "DE"], "plan": [1, 2, None, 3]}
    write_csv(tmp_path / "log", **rows, ts=NOON + np.array([2, 0, 1, 3]))
    users = reading(tmp_path, columns=columns, user_columns=["country", "plan"]).users.table
    assert [[user["country"], user["plan"]] for user in users.to_pylist()] == expected
    with pytest.raises(SourceError, match="user_columns names 'age', but there is no such column"):
        _ = reading(tmp_path, user_columns=["age"]).users


@pytest.mark.parametrize("stray", [99, -1])
def test_a_stray_rating_is_refused_unless_the_range_is_given(tmp_path, stray):
    ratings = np.insert(STARS, 2000, stray)
    with pytest.raises(SourceError, match=f"line 2002: rating '{stray}' .*rating_range"):
        read_ratings(tmp_path, ratings)
    assert read_ratings(tmp_path, ratings, rating_range=[1, 5]).periods["2001-01"].ratings == 3001


def test_a_first_half_star_is_no_stray(tmp_path):
    assert read_ratings(tmp_path, np.append(STARS, 0.5)).periods["2001-01"].lowest == 0.5


@pytest.mark.parametrize("size", [100, 3000, 100_000])
def test_heavy_tails_and_rare_clicks_have_no_stray(size):
    random = np.random.default_rng(size)
    for _ in range(10):
        for values in (random.zipf(3, size), random.geometric(0.4, size), random.random(size) < 0.005):
            assert (
                stray_ratings(dict(zip(*np.unique(values.astype(int), return_counts=True), strict=True)))
                == []
            )


@pytest.mark.parametrize("copy", ["ratings_old.csv", "ratings (1).csv"])
def test_overlapping_and_stray_files_are_counted_and_named(tmp_path, copy):
    log = write_csv(tmp_path / "log", user=np.arange(2000), item=7, rating=4, ts=NOON, note="")
    write_csv(log, copy, user=np.arange(1500, 2100), item=7, rating=4, ts=NOON - DAY, note="")
    write_csv(log, "new_ratings.csv", user=[1], item=7, rating=4, ts=NOON)
    read = reading(tmp_path)
    assert describe_reading(read.source, read.ratings, read.recipe.log_schema()) == {
        "read": f"ratings.csv (2,000 rows), {copy} (600 rows)",
        "passed_over": "new_ratings.csv",
        "overlap": f"500 rating(s) have a user and movie of an earlier file: 500 of {copy} in ratings.csv",
        "columns": "user=user, movie=item, rating=rating, time=ts",
        "ignored": "note",
    }


def test_only_the_keys_that_reading_uses_change_the_raw_versions(tmp_path):
    write_log(tmp_path / "log", [(1, 2, 3, NOON)], [(2, "A", "Drama")], [(1, "F", 7, 1, "1")])
    plain, other, text = (
        reading(tmp_path, **keys) for keys in ({}, {"seed": 1, "repeats": "allow"}, {"ids": "text"})
    )
    for name in ("ratings", "users", "movies"):
        assert getattr(plain, name).version == getattr(other, name).version
    assert plain.ratings.version != text.ratings.version


def test_the_ratings_decide_whether_a_catalogues_digits_are_text(tmp_path):
    catalogue = [("0132", "A", "Drama")]
    write_log(tmp_path / "log", [(1, 132, 3, NOON)], catalogue)
    assert reading(tmp_path).movies.table["movie_id"].to_pylist() == [132]
    write_log(tmp_path / "log", [(1, "0132", 3, NOON)], catalogue)
    assert reading(tmp_path).movies.table["movie_id"].to_pylist() == ["0132"]
    write_log(tmp_path / "log", [(1, "0132", 3, NOON), (1, "B1", 3, NOON)], catalogue)
    assert reading(tmp_path).movies.table["movie_id"].to_pylist() == ["0132"]


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "header", "keys", "counts"),
    [
        ("amazon-beauty", "user_id movie_id rating timestamp", {}, (29_999, 28_456, 1_858, False)),
        ("yoochoose", "user_id movie_id timestamp", {}, (70_277, 17_794, 2_933, True)),
        (
            "open-bandit/bts/men.csv",
            "- timestamp movie_id -- rating propensity",
            {"user": "none"},
            (10_000, 10_000, 34, False),
        ),
        (
            "open-bandit/random/men.csv",
            "- timestamp movie_id -- rating propensity",
            {"user": "none"},
            (10_000, 10_000, 34, False),
        ),
    ],
)
def test_real_logs_match_their_counts_and_the_reference(tmp_path, real_data, name, header, keys, counts):
    path = real_data / "interaction-logs" / name
    episodes = build_plain(tmp_path, path, columns=keys)
    assert (
        episodes.steps,
        episodes.manifest.users,
        episodes.manifest.movies,
        episodes.allows_repeats,
    ) == counts
    file, names = next(path.iterdir()) if path.is_dir() else path, header.split()
    log = pd.read_csv(file, sep="\t" if file.suffix == ".txt" else ",", dtype=str).iloc[:, : len(names)]
    assert_matches_reference(episodes, log.set_axis(names, axis=1), every=41)
