"""Unusual logs that must build, and those that must be refused."""

import numpy as np
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import RecipeError, SourceError
from movielens_assets.episodes import checks
from movielens_assets.store import BuildLog, Store
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, write_log
from movielens_assets_tests.reference import assert_matches_reference

T = JANUARY_2001
MOVIES = [(1, "One", "Drama"), (5, "Five", "Comedy|Drama")]
USERS = [(1, "F", 25, 3, "02460")]


@pytest.fixture
def build(tmp_path):
    def build(ratings, movies=None, users=None, **recipe):
        return build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings, movies, users), **recipe)

    return build


def test_nine_and_ten_digit_times_are_in_numeric_order(build):
    (episode,) = build([(1, 1, 3, 1_000_000_001), (1, 5, 4, 999_999_999)])
    assert episode.movie_ids.tolist() == [5, 1]


def test_huge_movie_ids_give_small_actions_that_decode_back(build):
    episodes = build([(1, 9_000_000_000, 3, T), (1, 5, 4, T + 1), (1, 1, 4, T + 2)])
    (episode,) = episodes
    assert episode.actions.tolist() == [1, 2, 3]
    assert episodes.encoders.movie_encoder.decode(episode.actions).tolist() == [9_000_000_000, 5, 1]
    assert episodes.movies.movie_id.tolist() == [1, 5, 9_000_000_000]


@pytest.mark.parametrize("ratings", [[(1, 1, 4, T)], [(1, 1, 4, T), (1, 5, 4, T + 1)]])
def test_no_spread_gives_rewards_of_one(build, ratings):
    (episode,) = build(ratings)
    assert episode.rewards.tolist() == [1] * len(ratings)


def test_a_log_alone_has_the_constant_feature(build):
    episodes = build([(1, 1, 4, T)])
    assert episodes.observation_names == ["constant"]
    assert next(iter(episodes)).obs.tolist() == [[1], [1]]


@pytest.mark.parametrize("history_length", [10, 70_000])
def test_one_user_with_600_000_ratings(build, tmp_path, history_length):
    steps = np.arange(600_000)
    frame = pd.DataFrame(
        {"user_id": 1, "movie_id": 1 + 4 * (steps % 3 == 0), "rating": 1 + steps % 5, "timestamp": T + steps}
    )
    episodes = build(frame, MOVIES, USERS, history_length=history_length)
    assert len(episodes) == 1
    assert_matches_reference(episodes, tmp_path / "log", history_length=history_length)


def test_a_movie_rated_again_is_two_steps(build):
    (episode,) = build([(1, 1, 4, T), (1, 1, 2, T + DAY)])
    assert episode.actions.tolist() == [1, 1]


def test_the_very_same_rating_twice_is_one_step_and_counted(build, tmp_path):
    once = build([(1, 1, 4, T), (1, 5, 2, T)], ties="file")
    (tmp_path / "log" / "ratings-2.csv").write_text(f"user_id,movie_id,rating,timestamp\n1,1,4,{T}\n")
    twice = build_plain(tmp_path / "store", tmp_path / "log", ties="file")
    assert twice.version == once.version
    finding = checks.ratings_accounted_for(twice)
    assert (finding.facts["ratings_in"], finding.facts["dropped_duplicates"], finding.problem) == (3, 1, None)


def test_contradicting_ratings_are_refused(build, tmp_path):
    with pytest.raises(SourceError, match=f"User 7 gave movie 5 two different ratings, 4 and 2.*{T}"):
        build([(7, 5, 4, T), (7, 1, 3, T), (7, 5, 2, T)])
    assert BuildLog(Store(tmp_path / "store")).periods == []


@pytest.mark.parametrize(
    ("stranger", "message"),
    [
        ((1, 77, 3), r"2 rating\(s\) name 1 movie id.*: 77\."),
        ((88, 1, 3), r"2 rating\(s\) name 1 user id.*: 88\."),
    ],
)
def test_unknown_ids_are_refused_or_kept(build, tmp_path, stranger, message):
    ratings = [(1, 1, 4, T), (*stranger, T + 40 * DAY), (*stranger, T + 41 * DAY)]
    with pytest.raises(SourceError, match=f"{message}.*unknown_ids"):
        build(ratings, MOVIES, USERS)
    assert checks.ids_resolve(build(ratings, MOVIES, USERS, month="2001-01")).problem is None
    kept = build(ratings, MOVIES, USERS, unknown_ids="keep")
    assert_matches_reference(kept, tmp_path / "log")
    assert sum(checks.ids_resolve(kept).facts.values()) == 1
    assert checks.ids_resolve(kept).problem


def test_a_filter_that_leaves_nothing_names_its_key(build):
    with pytest.raises(RecipeError, match="min_user_ratings=3"):
        build([(1, 1, 4, T), (1, 5, 4, T)], min_user_ratings=3)


def test_ratings_outside_a_given_range_are_not_clipped_but_reported(build):
    episodes = build([(1, 1, 1, T), (1, 5, 5, T + 1)], rating_range=[1, 3])
    assert next(iter(episodes)).rewards.tolist() == [0, 2]
    assert checks.rewards_in_range(episodes).facts == {"steps_outside": 1}


def test_a_pause_of_exactly_the_gap_stays_in_the_session(build):
    episodes = build([(1, 1, 1, T), (1, 5, 5, T + 246), (1, 1, 2, T + 493)], session_gap_minutes=4.1)
    assert [len(episode) for episode in episodes] == [2, 1]


def test_rows_that_no_rating_names_leave_the_version_alone(build):
    before = build([(1, 1, 4, T)], MOVIES, USERS)
    after = build([(1, 1, 4, T)], [*MOVIES, (9, "Nine", "Drama")], [*USERS, (2, "F", 25, 3, "99999")])
    assert after.version == before.version
    assert after.movies.title.tolist() == ["One", "Five", "Nine"]
    assert build([(1, 1, 4, T)], [*MOVIES, (9, "Nine", "War")], USERS).version != before.version


def test_a_back_dated_rating_is_reported_and_extend_encoders_keeps_the_codes(build, tmp_path):
    first = build([(1, 1, 4, T + 9)], MOVIES)
    back_dated = [(1, 1, 4, T + 9), (1, 5, 3, T)]
    renumbered = build(back_dated, MOVIES)
    assert "movie code 1 was 1 and is now 5" in checks.codes_extend_previous(renumbered).problem
    kept = build(back_dated, [*MOVIES, (7, "Seven", "Action")], extend_encoders=first.version)
    assert next(iter(kept)).actions.tolist() == [2, 1]
    assert kept.observation_names == ["genre:Comedy", "genre:Drama", "genre:Action"]
    assert checks.codes_extend_previous(kept).problem is None
    assert load_episodes(tmp_path / "store", version=first.version).steps == 1
    with pytest.raises(RecipeError, match="extend_encoders names the version abc"):
        build(back_dated, MOVIES, extend_encoders="abc")
