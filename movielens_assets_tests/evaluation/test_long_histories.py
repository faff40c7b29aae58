"""A bot or a crawler neither decides the simulator, nor makes the work grow faster than the log."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.evaluation.baselines import Baselines
from movielens_assets.evaluation.ranking import top_actions
from movielens_assets.observations.batch import Batch
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain
from movielens_assets_tests.evaluation.plain import tangled_ratings

OUTLIER = 9999
CRAWLED = 40_000


def build_with(folder, movies, seconds_apart, first_day=0, **keys):
    """January's episodes of 300 ordinary users, and one who rates these movies at a steady pace."""
    times = JANUARY_2001 + first_day * DAY + np.arange(len(movies)) * seconds_apart
    outlier = pd.DataFrame({"user_id": OUTLIER, "movie_id": movies, "rating": 1, "timestamp": times})
    pd.concat([tangled_ratings(users=300), outlier]).to_parquet(folder / "ratings.parquet", index=False)
    return build_plain(folder / "store", folder / "ratings.parquet", "2001-01", **keys)


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    """The crawler goes through every ordinary movie first, and its last 3% are held out."""
    movies = np.arange(1, CRAWLED + 1)
    return build_with(tmp_path_factory.mktemp("crawled"), movies, 32 * DAY // CRAWLED, repeats="exclude")


def test_a_bot_with_a_long_history_changes_nothing_in_the_simulator(tmp_path_factory):
    """It comes on the last day, when every movie has its code."""
    with_bot, without = (
        build_with(tmp_path_factory.mktemp("bot"), np.arange(count) % 40 + 1, 1, 30, repeats="allow")
        for count in (20_000, 0)
    )
    scores = [evaluate(each, ["oracle"], protocol="simulator", visits=100) for each in (with_bot, without)]
    pd.testing.assert_frame_equal(scores[0].per_user, scores[1].per_user)


def test_a_bot_with_many_short_visits_makes_few_of_the_simulated_ones(tmp_path):
    simulator = build_with(tmp_path, np.arange(900) % 40 + 1, 2000).simulator()
    bot = simulator.find_user(OUTLIER)
    visits = simulator.logged.visits_of_user

    shares = np.bincount(simulator.draw_users(np.random.default_rng(0), 100_000)) / 100_000

    assert visits[bot] > visits.sum() / 2
    assert 0.01 < shares[bot] < 0.02
    assert shares[visits == 3].mean() == pytest.approx(5 * shares[visits == 1].mean(), rel=0.1)


def test_a_crawlers_movies_stay_out_of_the_user_model_and_have_the_least_appeal(crawled):
    simulator = crawled.simulator()
    visits = simulator.begin(np.arange(20), newcomers=True)
    known = simulator.movies.actions[1:]
    actions = np.tile([*known, crawled.action_space.n - 1], (20, 1))

    probabilities = simulator.taking_probabilities(visits, actions, 0.25)

    assert len(known) <= 60
    assert (probabilities[:, -1] > 0).all()
    assert (probabilities[:, -1] <= probabilities[:, :-1].min(axis=1)).all()


def test_a_crawlers_states_do_not_each_search_all_that_it_has_seen(crawled, monkeypatch):
    space = crawled.holdout().state_space
    (steps,) = space.histories()
    states = space.before(steps, steps.rows)
    policy = Baselines(crawled.state_space)["popularity"]
    asked = []
    allows = Batch.allows

    def counting(batch, actions, *rows):
        asked.append(actions.size)
        return allows(batch, actions, *rows)

    monkeypatch.setattr(Batch, "allows", counting)
    top_actions(policy, states, 10)

    assert (states.user_ids == OUTLIER).sum() > 1000
    assert sum(asked) < 200 * len(states)


def test_the_shortlists_of_long_histories_are_the_top_of_the_scores(crawled):
    (steps,) = crawled.histories()
    rows = np.concatenate([steps.rows[:5], steps.rows[-9000::300], steps.rows[-12:]])
    states = crawled.state_space.before(steps, rows)
    baselines = Baselines(crawled.state_space)
    for name in ("popularity", "markov", "knn"):
        policy = baselines[name]
        np.testing.assert_equal(top_actions(policy, states), top_actions(policy.__call__, states))


@pytest.mark.parametrize("options", [{}, {"protocol": "simulator", "visits": 500}])
def test_no_state_holds_a_score_for_each_of_a_crawlers_movies(crawled, options):
    crawled.simulator()
    tracemalloc.start()
    try:
        evaluate(crawled, ["popularity", "knn"], **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # The thread pool reserves 32 MB. A score for each movie would take 30 MB more for every hundred states.
    assert peak < 60e6
