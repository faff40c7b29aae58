"""What the encoders make of negative ratings, and of users' labels that come from the log."""

import pandas as pd
import pytest

from movielens_assets.encoders import RatingScaler
from movielens_assets.episodes import checks
from movielens_assets.store import digest
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain


def build(folder, rows, period=None, **keys):
    folder.mkdir(exist_ok=True)
    pd.DataFrame(rows).to_csv(folder / "ratings.csv", index=False)
    return build_plain(folder / "store", folder / "ratings.csv", period, **keys)


def history(column, values):
    steps = range(len(values))
    return {"user": 1, "item": steps, column: values, "timestamp": [JANUARY_2001 + step for step in steps]}


@pytest.mark.parametrize(
    ("ratings", "rewards"),
    [
        ([0, 100, -100, 0, 20], [0, 1, -1, 0, 0.2]),
        ([-200, 50, 0], [-1, 0.25, 0]),
        ([-1, 4], [-0.25, 1]),
        ([-4, -1], [-1, -0.25]),
        ([-3, -3], [-1, -1]),
        ([0, 0], [0, 0]),
    ],
)
def test_zero_stays_zero_among_negative_ratings(tmp_path, ratings, rewards):
    episodes = build(tmp_path, history("rating", ratings))
    (episode,) = episodes
    assert episode.rewards.tolist() == pytest.approx(rewards)
    assert episodes.encoders.rating_scaler.decode(episode.rewards).tolist() == pytest.approx(ratings)
    assert checks.rewards_in_range(episodes).problem is None


def test_zero_stays_zero_among_negative_events_that_have_not_happened_yet(tmp_path):
    events = {"refund": -8, "view": 0, "purchase": 4}
    episodes = build(tmp_path, history("event", ["view", "purchase"]), events=events)
    assert next(iter(episodes)).rewards.tolist() == [0, 0.5]
    assert episodes.encoders.rating_scaler.describe() == "-1 for a rating of -8, 0 for 0, and 1 for 8"


def test_a_given_range_still_names_the_rewards_0_and_1(tmp_path):
    episodes = build(tmp_path, history("rating", [-10, 0, 10, -20]), rating_range=[-10, 10])
    assert next(iter(episodes)).rewards.tolist() == [0, 0.5, 1, -0.5]
    assert episodes.manifest.rewards_out_of_range == 1


def test_a_stored_scaler_with_a_negative_end_keeps_its_meaning_and_version():
    scaler = RatingScaler.from_json('{"lowest": -100.0, "highest": 100.0}')
    assert scaler.encode([-100, 0, 20]).tolist() == pytest.approx([0, 0.5, 0.6])
    assert scaler.version == digest({"lowest": -100.0, "highest": 100.0})


def test_a_first_small_refund_changes_no_other_reward():
    before, after = RatingScaler.fit(0.0, 100.0), RatingScaler.fit(-20.0, 100.0)
    assert before == after and before.version != after.version
    assert (before.rating_range, after.rating_range) == ((0, 100), (-100, 100))


def test_later_users_change_no_earlier_code_or_spelling(tmp_path):
    def rows(people):
        frame = pd.DataFrame(people, columns=["user", "age", "gender", "city", "day"])
        return frame.assign(item=1, timestamp=JANUARY_2001 + frame.pop("day") * DAY)

    january = [(5, 35, "M", "paris", 0), (6, 25, "m", None, 1), (5, 18, "F", "Rome", 2)]
    february = [(user, 18, "F", "Paris", 40) for user in (1, 2, 3)] + [(4, 35, "m", "Oslo", 41)]
    keys = {"user_columns": ["age", "gender", "city"]}
    before = build(tmp_path / "before", rows(january), **keys)
    after = build(tmp_path / "after", rows(february + january), "2001-01", **keys)
    assert (after.version, as_lists(after)) == (before.version, as_lists(before))
    assert after.encoders.user_encoder.vocabularies == {
        "age": ["35", "25"],
        "gender": ["M"],
        "city": ["paris"],
    }
    assert build(tmp_path / "after", rows(february + january), **keys).encoders.user_encoder.vocabularies == {
        "age": ["35", "25", "18"],
        "gender": ["M", "F"],
        "city": ["paris", "Oslo"],
    }
