"""A policy carries its own encoders and its own rule on repeats to episodes that it wasn't trained on."""

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.common.errors import PolicyError
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, write_log
from movielens_assets_tests.policies.making import CHAIN, small, train

pytestmark = pytest.mark.slow

COLUMNS = ["user_id", "movie_id", "rating", "timestamp"]
GENRES = ["Drama", "War", "Comedy|War"]
MOVIES = [(movie, f"Film {movie}", GENRES[movie % 3]) for movie in range(40)]
USERS = [(user, "FM"[user % 2], 20 + user % 3 * 10, user % 4, "1") for user in range(60)]
# User n goes round the movies on day n of the year, so the later half come in February.
RATINGS = [
    (user, (7 * user + step) % 40, 1 + (user + step) % 5, JANUARY_2001 + user * DAY + step * (1 + user))
    for user in range(55)
    for step in range(12)
]


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """January, and January again after changes that renumber its movies, its genres and its ages."""
    folder = tmp_path_factory.mktemp("moved")
    before = small(folder, RATINGS, "2001-01", movies=MOVIES, users=USERS)
    for algorithm in ("bc", "sasrec"):
        train(before, algorithm=algorithm, updates=15, width=8, learning_rate=0.05)

    scores = evaluate(before).scores

    kept = [row for row in RATINGS if row[0] >= 3]
    movies = [*MOVIES, (99, "New", "Action")]
    users = [*USERS, (99, "F", 7, 0, "1")]
    added = (99, 99, 3, JANUARY_2001 + 3 * DAY - 1)
    after = small(folder, [added, *kept], "2001-01", movies=movies, users=users, shrank=True)
    changes = before.encoders.changes_in(after.encoders)
    assert {"movie", "genre", "age"} <= {change.name for change in changes if change.conflict}
    return before, after, scores


@pytest.mark.parametrize("name", ["bc", "sasrec"])
def test_moved_codes_change_no_list_and_no_score(moved, name):
    before, after, scores = moved
    users = list(range(3, 31))
    newcomer = {"history": [5, 6], "ratings": [1, 5], "profile": {"age": 30}}

    for request in ({"user_ids": users, "k": 100}, newcomer):
        lists = [episodes.policy(name).recommend(**request) for episodes in (before, after)]
        pd.testing.assert_frame_equal(*lists, rtol=1e-4)
    found = evaluate(after, [name]).scores[name]
    for metric in ("hr_at_10", "ndcg_at_10"):
        assert found[metric] == pytest.approx(scores[name][metric])


def test_what_the_policy_never_saw_counts_as_unknown_and_is_never_offered(moved):
    _, after, _ = moved
    policy = after.policy("bc")
    (new_movie,) = after.encoders.movie_encoder.encode([99])

    assert np.isneginf(policy(after.states())[:, new_movie]).all()
    new_age, no_age = (policy.recommend(history=[5], profile=profile) for profile in ({"age": 7}, {}))
    pd.testing.assert_frame_equal(new_age, no_age)


def test_the_simulator_runs_a_policy_whose_codes_moved(moved):
    before, after, _ = moved
    policy = before.policy("bc")
    ids = after.encoders.movie_encoder.decode(np.arange(after.action_space.n))
    own_actions = before.encoders.movie_encoder.encode(ids)

    def by_hand(batch):
        """The policy on its own episodes, where the same users have the same first state."""
        known = np.where(batch.user_ids == 99, 3, batch.user_ids)
        return np.where(own_actions > 0, policy(before.states(known))[:, own_actions], -np.inf)

    policies = {"translated": after.policy("bc"), "by_hand": by_hand}
    per_user = evaluate(after, policies, protocol="simulator", visits=200, max_steps=1).per_user
    returns = per_user.query("user_id != 99").pivot(index="user_id", columns="policy", values="return")
    assert returns.translated.tolist() == returns.by_hand.tolist()
    assert returns.translated.sum() > 0


def test_episodes_without_any_of_its_movies_are_refused(tmp_path):
    train(small(tmp_path, CHAIN), updates=1)
    renamed = small(tmp_path, [(user, movie + 50, *rest) for user, movie, *rest in CHAIN], shrank=True)
    with pytest.raises(PolicyError, match="knows none of the movies"):
        renamed.policy()


def seen_share(lists, ratings):
    rated = pd.DataFrame(ratings, columns=COLUMNS)[["user_id", "movie_id"]].drop_duplicates()
    return len(lists.merge(rated)) / len(lists)


def test_a_policy_keeps_its_rule_on_repeats_when_the_fitted_one_flips(tmp_path):
    repeated = [*RATINGS, *[(user, movie, 3, time + 999) for user, movie, _, time in RATINGS[::4]]]
    plain = small(tmp_path, RATINGS, "2001-01")
    train(plain, name="never", updates=1)
    flipped = small(tmp_path, repeated, "2001-01")
    train(flipped, name="again", updates=1)
    assert (plain.allows_repeats, flipped.allows_repeats) == (False, True)

    never = flipped.policy("never")
    assert seen_share(never.recommend(k=40), RATINGS) == 0
    states = flipped.states([1])
    assert np.flatnonzero(np.isneginf(never(states))).tolist() == sorted(set(states.histories[0]))
    assert seen_share(plain.policy("again").recommend(k=40), RATINGS) == pytest.approx(12 / 40)
    banned = small(tmp_path, repeated, "2001-01", repeats="exclude")
    assert seen_share(banned.policy("again").recommend(k=40), RATINGS) == 0


@pytest.mark.realdata
def test_a_few_re_ratings_dont_fill_ml_100ks_lists_with_rated_movies(real_data, tmp_path):
    original = build_plain(tmp_path / "original", real_data / "movielens" / "ml-100k")
    ratings = original.to_pandas()[COLUMNS]
    again = ratings.sample(1200, random_state=0).eval(f"timestamp = timestamp + {DAY}")
    episodes = build_plain(tmp_path / "store", write_log(tmp_path / "log", pd.concat([ratings, again])))
    assert episodes.allows_repeats

    train(episodes, updates=100, width=32, learning_rate=0.02)

    assert seen_share(episodes.policy().recommend(), ratings) < 0.1
