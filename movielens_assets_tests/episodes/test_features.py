"""Stored features, slates and credit equal a plain reference, and nothing later changes a step's state."""

import numpy as np
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.threads import in_threads
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import Feature
from movielens_assets.episodes.backfill import build_each
from movielens_assets.episodes.checks import CHECKS
from movielens_assets.episodes.publish import RunFacts
from movielens_assets.episodes.times import step_times
from movielens_assets_tests.building import DAY, as_lists, build_plain, read_source
from movielens_assets_tests.shop import (
    CATEGORIES,
    EVENTS,
    FEATURES,
    SECOND,
    START,
    TIES,
    Shop,
    credited,
    random_shop,
    reference_states,
    reference_steps,
    rows_as_of,
)

DAYS = ["2001-01-01", "2001-01-02", "2001-01-03"]
VARIANTS = [
    {},
    {"history_length": 3, "same_time": "visible"},
    {"history_length": 500},
    {"history_length": 1, "session_gap_minutes": 20},
    {"observation": "candidate"},
]


def case(seed):
    """Twenty seeds give each variant of the recipe with and without requests and events."""
    events = seed % 4 >= 2
    shop = random_shop(seed, dated=seed % 7 != 6, requests=seed % 2 == 1, events=events)
    recipe = TIES | (CATEGORIES if seed % 3 == 2 else FEATURES) | VARIANTS[seed % 5]
    return shop, recipe | ({"events": EVENTS} if events else {})


def build(folder, shop, day, recipe, bucket_rows=100):
    return build_plain(folder / "store", shop.write(folder / "log"), day, bucket_rows, "day", **recipe)


def assert_equal_to_reference(episodes, steps, recipe, start=0):
    """`steps` are whole histories, of which `episodes` must show those from `start` on."""
    expected = [rows for _, rows in steps.groupby("episode") if rows.time.max() >= start]
    assert episodes.steps == (steps.time >= start).sum() > 0
    for episode, whole in zip(episodes, expected, strict=True):
        rows = whole[whole.time >= start]
        states = reference_states(whole, episodes, **recipe)[-len(rows) - 1 :]
        np.testing.assert_allclose(episode.obs, states, rtol=1e-6)
        assert episode.movie_ids.tolist() == rows.movie_id.tolist()
        assert episode.ratings.tolist() == rows.rating.tolist()
        assert (episode.timestamps * SECOND + episode.nanoseconds).tolist() == rows.time.tolist()
        for name, values in episode.context.items():
            np.testing.assert_array_equal(values, states[:-1, episodes.observation_names.index(name)])
        if "request_id" in rows:
            assert episode.state_times.tolist() == rows.state_time.tolist()
        if "event" in rows:
            assert episode.rewards.tolist() == rows.rating.tolist()
            assert episode.feedback_times.to_pylist() == rows.feedback_times.tolist()
            assert episode.feedback_ratings.to_pylist() == rows.feedback_ratings.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_a_snapshot_and_its_holdout_equal_the_reference(tmp_path, seed):
    shop, recipe = case(seed)
    episodes = build(tmp_path, shop, DAYS[1], recipe)
    steps = reference_steps(shop, DAYS[1], **recipe)
    assert_equal_to_reference(episodes, steps, recipe)
    assert [check.__name__ for check in CHECKS if check(episodes).problem] == []

    manifest = episodes.manifest
    assert list(manifest.features) == episodes.features
    for name, unknown in manifest.unknown_steps.items():
        assert unknown == (steps[name].isna() | (steps[name] == "")).sum()
    for name, vocabulary in episodes.encoders.context_encoder.vocabularies.items():
        assert set(vocabulary) >= set(steps[name].dropna())
    assert set(episodes.encoders.user_encoder.vocabularies["plan"]) >= set(steps.plan.dropna())
    if "valid_from" in shop.users:
        without_row = {"users": (~steps.has_user_row).sum(), "movies": (~steps.has_movie_row).sum()}
        assert manifest.steps_before_first_row == without_row
    if "events" in recipe:
        _, counts = credited(shop.log[shop.log.time < START + 2 * DAY * SECOND], 30)
        assert manifest.credit.model_dump() == counts
        assert (manifest.users, manifest.movies) == (steps.user_id.nunique(), steps.movie_id.nunique())
        assert min(counts["credited_feedback"], counts["unmatched_feedback"], counts["waiting_offers"]) > 0

    # The snapshot's steps are exactly those before its end_time, and the holdout has all the others.
    whole = reference_steps(shop, DAYS[2], **recipe)
    assert (whole.time < episodes.end_time).sum() == len(steps)
    holdout = episodes.holdout()
    assert_equal_to_reference(holdout, whole, recipe | {"same_time": "hidden"}, episodes.end_time)
    joined = as_lists(holdout)
    assert holdout.files
    assert as_lists(episodes.holdout()) == joined


@pytest.mark.parametrize("seed", range(4))
def test_a_frame_has_each_steps_own_movie_and_its_state(tmp_path, seed):
    shop, recipe = case(seed)
    frame = build(tmp_path, shop, DAYS[2], recipe | FEATURES).to_pandas()
    steps = reference_steps(shop, DAYS[2], **recipe)
    np.testing.assert_array_equal(frame["movie:price"], steps.price)
    np.testing.assert_array_equal(frame["obs:spend"], steps.spend)
    np.testing.assert_array_equal(frame["obs:cart"], steps.cart)
    if "events" in recipe:
        assert frame.feedback_ratings.map(list).tolist() == steps.feedback_ratings.tolist()


def test_features_are_listed_in_the_order_of_an_observation(tmp_path):
    episodes = build(tmp_path, random_shop(0), DAYS[2], FEATURES)
    assert episodes.features == [
        Feature("plan", "users", "category"),
        Feature("spend", "users", "number"),
        Feature("genres", "movies", "labels"),
        Feature("price", "movies", "number"),
        Feature("device", "events", "category"),
        Feature("hour", "events", "category"),
        Feature("cart", "events", "number"),
    ]
    assert [name for each in episodes.features for name in each.columns] == episodes.observation_names


@pytest.mark.parametrize("seed", range(3))
def test_the_tables_give_each_row_as_of_any_time_and_nothing_after_their_end(tmp_path, seed):
    shop = random_shop(seed)
    episodes = build(tmp_path, shop, DAYS[0], FEATURES)
    ids = np.arange(9)
    times = np.unique(shop.movies.valid_from.to_numpy()[:, None] + [-1, 0, 1])
    for reader, days in ((episodes, 1), (episodes.holdout(DAYS[1]), 2), (episodes.holdout(), 3)):
        known = shop.movies[shop.movies.valid_from < START + days * DAY * SECOND]
        expected = rows_as_of(known, "movie_id", np.tile(ids, len(times)), np.repeat(times, len(ids)))
        table = reader.movie_features
        rows = table.rows(ids, times[:, None]).ravel()
        np.testing.assert_array_equal(table.values("price")[rows], expected.price.astype(np.float32))
        assert table.available[rows].tolist() == (expected.in_stock != "no").tolist()


@pytest.mark.parametrize("seed", range(8))
def test_changing_anything_after_a_step_leaves_its_state_the_same(tmp_path, seed):
    shop, recipe = case(seed)
    other, _ = case(seed + 420)
    moment = START + (DAY + 1800) * SECOND

    def mixed(ours, theirs, column):
        if column not in ours:
            return ours
        return pd.concat([ours[ours[column] <= moment], theirs[theirs[column] > moment]])

    changed = Shop(
        mixed(shop.log, other.log, "time"),
        mixed(shop.users, other.users, "valid_from"),
        mixed(shop.movies, other.movies, "valid_from"),
    )
    states = []
    for name, each in (("before", shop), ("after", changed)):
        frame = build(tmp_path / name, each, DAYS[2], recipe).to_pandas()
        frame = frame[frame.timestamp * SECOND + frame.nanosecond <= moment]
        states.append(frame.filter(regex="^(obs:|movie|action|user_id)").reset_index(drop=True))
    assert len(states[0]) > 20
    pd.testing.assert_frame_equal(*states, check_exact=True)


@pytest.mark.parametrize("seed", range(12))
def test_a_backfilled_snapshot_equals_one_that_is_built_alone(tmp_path, seed):
    shop, recipe = case(seed)
    keys = Recipe().updated(recipe)
    tables = read_source(tmp_path / "store", shop.write(tmp_path / "log"), keys, period_unit="day")
    list(build_each(tables, DAYS, keys, RunFacts(), in_threads))
    last = load_episodes(tmp_path / "store")
    for day in DAYS[:2]:
        backfilled = load_episodes(tmp_path / "store", day)
        alone = build(tmp_path / day, shop, day, recipe, bucket_rows=40)
        assert as_lists(backfilled) == as_lists(alone)
        place = {"files", "shared", "shares"}
        assert backfilled.manifest.model_dump(exclude=place) == alone.manifest.model_dump(exclude=place)
        assert sum((step_times(table) < alone.end_time).sum() for table in last.tables()) == alone.steps
    if "request_id" not in shop.log and "observation" not in recipe:
        assert load_episodes(tmp_path / "store", DAYS[1]).manifest.shared
