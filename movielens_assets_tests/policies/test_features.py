"""The networks learn from context, dated profiles and prices, and serve only what is available."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.observations.batch import Batch
from movielens_assets.policies.inputs import Inputs, StateReader
from movielens_assets.policies.recommendations import RecommendationOptions, recommend_to_everyone
from movielens_assets_tests.building import DAY, build_plain
from movielens_assets_tests.observations.known import SNAPSHOT, build_shop, served_states
from movielens_assets_tests.policies.making import invoke, train
from movielens_assets_tests.shop import EVENTS, SECOND, START, Shop, random_shop

torch = pytest.importorskip("torch", reason="needs the rllib extra")

DEVICES, PLANS = ["phone", "tv", "desk"], ["free", "pro", "team", "trial"]
MOVIES = 48
QUICK = {"updates": 120, "width": 16, "learning_rate": 0.02}
TRAINED_UNTIL = "2001-01-16"


def daily_steps(random, users=100, days=20):
    log = pd.MultiIndex.from_product([range(1, users + 1), range(days)], names=["user_id", "day"])
    log = log.to_frame(index=False)
    return log.assign(time=START + (log.day * DAY + 3600) * SECOND, rating=random.integers(1, 6, len(log)))


def shop_of_devices_and_plans():
    """A user's plan changes every other day. With the device, it picks four movies to choose from."""
    random = np.random.default_rng(0)
    log = daily_steps(random)
    plans = random.integers(len(PLANS), size=(len(log) // 2))
    devices = random.integers(len(DEVICES), size=len(log))
    group = np.repeat(plans, 2) * len(DEVICES) + devices
    log = log.assign(
        movie_id=1 + 4 * group + random.integers(4, size=len(log)), device=np.take(DEVICES, devices)
    )
    users = pd.DataFrame(
        {"user_id": log.user_id[::2], "valid_from": log.time[::2] - SECOND, "plan": np.take(PLANS, plans)}
    )
    return Shop(
        log.drop(columns="day"), users, pd.DataFrame({"movie_id": range(1, MOVIES + 1), "title": "A"})
    )


def build_daily(folder, shop, day=TRAINED_UNTIL, **keys):
    return build_plain(
        folder / "store", shop.write(folder / "log"), day, period="day", repeats="allow", **keys
    )


def hit_rate(episodes, name):
    return evaluate(episodes, [name], k=[4]).scores[name]["hr_at_4"]


@pytest.fixture(scope="module")
def with_features(tmp_path_factory):
    keys = {"user_columns": ["plan"], "context_columns": ["device"]}
    episodes = build_daily(tmp_path_factory.mktemp("plans"), shop_of_devices_and_plans(), **keys)
    train(episodes, algorithm="bc", **QUICK)
    return episodes


def test_bc_with_the_device_and_the_current_plan_clearly_beats_bc_without(with_features, tmp_path):
    without = build_daily(tmp_path, shop_of_devices_and_plans())
    train(without, algorithm="bc", **QUICK)
    assert hit_rate(with_features, "bc") > 0.95
    assert hit_rate(without, "bc") < 0.3


def test_rewards_in_money_dont_drown_the_features(tmp_path):
    shop = shop_of_devices_and_plans()
    shop.log["rating"] = np.random.default_rng(0).lognormal(5, 2, len(shop.log))
    episodes = build_daily(
        tmp_path, shop, user_columns=["plan"], context_columns=["device"], rating_range="raw"
    )
    train(episodes, algorithm="bc", **QUICK)
    assert hit_rate(episodes, "bc") > 0.95

    states, reader = episodes.states(), episodes.policy("bc")._reader
    assert np.abs(states.flat).max() <= 4
    inputs = reader.read(states)
    from_flat = Inputs.of_flat(inputs.obs, reader.preprocessor, reads_time=True)
    np.testing.assert_allclose(from_flat.last_rewards(10), states.observations["recent_rewards"], rtol=1e-3)


def test_a_request_is_served_by_its_context(with_features):
    policy = with_features.policy("bc")

    def groups(context):
        lists = policy.recommend(history=[], k=12, profile={"plan": "pro"}, context=context)
        return ((lists.movie_id - 1) // 4).tolist()

    assert groups({"device": "TV"})[:4] == [4] * 4
    assert groups({"device": "phone"})[:4] == [3] * 4
    assert groups({"device": "watch"}) == groups(None)
    assert sorted(groups(None)) == [3] * 4 + [4] * 4 + [5] * 4

    flags = ["--store", with_features.store.url, "--policy", "bc", "--json", "--context", "device=tv"]
    printed = invoke("recommend", 7, *flags).stdout
    assert str(policy.recommend(7, context={"device": "tv"}).score[0]) in printed


def shop_of_sales():
    """Each day four other movies are on sale, and every user buys one of them."""
    random = np.random.default_rng(0)
    log = daily_steps(random, users=30, days=60)
    on_sale = np.array([random.permutation(MOVIES)[:4] for _ in range(60)])
    log["movie_id"] = 1 + on_sale[log.day, random.integers(4, size=len(log))]
    prices = random.lognormal(5, 2, (60, MOVIES)) + 10
    np.put_along_axis(prices, on_sale, 1, axis=1)
    days, movies = np.indices(prices.shape).reshape(2, -1)
    table = pd.DataFrame(
        {"movie_id": movies + 1, "valid_from": START + days * DAY * SECOND, "price": prices.ravel()}
    )
    return Shop(
        log.drop(columns="day"), pd.DataFrame({"user_id": range(1, 31), "gender": "F"}), table
    ), on_sale + 1


@pytest.mark.parametrize("algorithm", ["bc", "sasrec"])
def test_the_networks_follow_prices_that_change_after_training(tmp_path, algorithm):
    shop, on_sale = shop_of_sales()
    episodes = build_daily(tmp_path, shop, "2001-02-22", movie_columns=["price:number"])
    train(episodes, algorithm=algorithm, **QUICK | {"updates": 40})
    assert hit_rate(episodes, algorithm) > 0.8

    latest = build_daily(tmp_path, shop, "2001-03-01", movie_columns=["price:number"])
    policy = latest.policy(algorithm, trained_on="2001-02-22")
    assert set(policy.recommend(1, k=4).movie_id) == set(on_sale[-1])


def random_scorer(episodes, algorithm):
    """A network whose weights are random, so that every input matters."""
    from movielens_assets.policies.learner import NETWORKS
    from movielens_assets.policies.scorer import Scorer

    space = episodes.state_space
    reader = StateReader(space.layout, space.encoders, reads_time=True)
    torch.manual_seed(0)
    network = NETWORKS[algorithm](reader.preprocessor, space.action_count, 8)
    network.add_movie_numbers(reader.movie_numbers(space.catalogue).latest)
    for weights in network.eval().requires_grad_(False).parameters():
        weights.normal_(std=0.4)
    return Scorer(network, reader, repeats=True)


@pytest.mark.parametrize("algorithm", ["bc", "sasrec", "q"])
def test_scores_are_those_of_each_state_alone_with_only_what_it_knew(tmp_path, algorithm):
    episodes = build_shop(tmp_path, random_shop(0, events=True, requests=True), events=EVENTS)
    scorer = random_scorer(episodes, algorithm)
    for steps in episodes.histories():
        states = episodes.state_space.before(steps, steps.rows)
        # A copy of one state holds no feedback from its future, as the tests of observations show.
        alone = np.vstack([scorer(Batch.concatenate([states[row]])) for row in range(len(states))])

        np.testing.assert_allclose(scorer(states), alone, atol=1e-4)
        own_scores = alone[steps.rows, steps.actions]
        np.testing.assert_allclose(scorer.score_offers(states, steps.actions), own_scores, atol=1e-4)


def test_moved_codes_and_missing_features_are_translated(tmp_path):
    shop = random_shop(1)
    episodes = build_shop(tmp_path / "own", shop)
    scorer = random_scorer(episodes, "bc")
    early = {"user_id": 9, "movie_id": 7, "time": START, "rating": 1, "device": "watch", "cart": 3}
    plan = {"user_id": 9, "valid_from": START, "plan": "trial", "spend": 1}
    grown = Shop(
        pd.concat([shop.log, pd.DataFrame([early])]),
        pd.concat([shop.users, pd.DataFrame([plan])]),
        shop.movies,
    )
    moved = build_shop(tmp_path / "moved", grown)
    assert {"device", "plan"} <= {
        each.name for each in episodes.encoders.changes_in(moved.encoders) if each.conflict
    }

    def scores(states):
        return scorer(states)[:, states.space.encoders.movie_encoder.encode(range(1, 8))]

    users, context = range(1, 7), {"device": "tv", "cart": 5}
    own = scores(episodes.states(users).with_context(context))
    np.testing.assert_allclose(scores(moved.states(users).with_context(context)), own, atol=1e-5)
    unknown = scores(episodes.states(users))
    assert np.abs(own - unknown).max() > 0.01
    np.testing.assert_allclose(
        scores(moved.states(users).with_context({"device": "watch"})), unknown, atol=1e-5
    )
    bare = build_shop(tmp_path / "bare", shop, context_columns=[])
    np.testing.assert_allclose(scores(bare.states(users)), unknown, atol=1e-5)


@pytest.mark.parametrize("dated", [True, False])
def test_recommend_feeds_the_network_the_latest_state_and_lists_what_is_in_stock(
    tmp_path, monkeypatch, dated
):
    shop = random_shop(2, dated=dated, events=True, requests=True)
    episodes = build_shop(tmp_path, shop, events=EVENTS)
    train(episodes, algorithm="bc", updates=2, width=8)
    policy = episodes.policy("bc")
    fed, encode = [], policy.network.encode
    monkeypatch.setattr(policy.network, "encode", lambda inputs: fed.append(inputs.obs) or encode(inputs))
    context = {"device": "tv", "cart": 12.5}
    expected = served_states(shop, episodes, SNAPSHOT, context)
    parts = {name: np.array([state["parts"][name] for state in expected]) for name in expected[0]["parts"]}
    in_stock = [
        set(episodes.encoders.movie_encoder.decode(np.flatnonzero(each["allowed"]))) for each in expected
    ]

    for users in (None, range(1, 7)):
        fed.clear()
        lists = policy.recommend(users, context=context)
        np.testing.assert_array_equal(np.vstack(fed), policy.preprocessor.transform_batch(parts))
        assert lists.groupby("user_id").movie_id.agg(set).tolist() == in_stock
    assert set(policy.recommend(history=[1]).movie_id) == in_stock[0] < set(range(1, 8))


def test_todays_stock_changes_the_lists_and_nothing_else(tmp_path):
    shop = random_shop(0, dated=False)
    before = build_shop(tmp_path, replace(shop, movies=shop.movies.assign(in_stock="yes")))
    train(before, algorithm="bc", updates=2, width=8)
    options = RecommendationOptions(policy="bc")
    listed = recommend_to_everyone(before, options).table()
    scores = evaluate(before, ["bc"]).scores

    after = build_shop(tmp_path, replace(shop, movies=shop.movies.assign(in_stock=["no"] + ["yes"] * 6)))

    assert (after.version, after.holdout().version) == (before.version, before.holdout().version)
    assert evaluate(after, ["bc"]).scores == scores
    assert 1 in listed["movie_id"].to_pylist()
    assert set(recommend_to_everyone(after, options).table()["movie_id"].to_pylist()) == set(range(2, 8))


def test_training_ranks_a_steps_own_movie_against_those_that_were_in_stock(tmp_path):
    from movielens_assets.policies.losses import SampledSoftmax

    episodes = build_shop(tmp_path, random_shop(0))
    space, steps = episodes.state_space, next(episodes.histories())
    states = space.before(steps, steps.rows)
    scorer = random_scorer(episodes, "bc")
    network, reader = scorer._network, scorer._reader
    softmax = SampledSoftmax(np.ones(space.action_count), space.offered, np.random.default_rng(0))
    encoded = network.encode(reader.read(states))

    found = softmax.log_probabilities(
        network, encoded, states, steps.actions, reader.movie_numbers(space.catalogue)
    )

    is_open = states.allowed.copy()
    assert not is_open[steps.rows, steps.actions].all()
    is_open[steps.rows, steps.actions] = True
    exact = torch.from_numpy(np.where(is_open, scorer(states), -np.inf)).log_softmax(1)
    torch.testing.assert_close(found, exact[steps.rows, steps.actions.tolist()], atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_an_rl_module_scales_numbers_as_the_policy_does(tmp_path):
    episodes = build_shop(tmp_path, random_shop(0))
    train(episodes, algorithm="bc", updates=5, width=8)
    policy = episodes.policy("bc")
    observations = episodes.observations(episodes[0])
    flat = torch.from_numpy(policy.preprocessor.transform_batch(observations))

    logits = policy.to_rl_module().forward_inference({"obs": flat})["action_dist_inputs"]

    np.testing.assert_allclose(logits.detach(), policy.score(observations), atol=1e-4)
    assert policy.network.by_number.weight.abs().sum() > 0
