"""`q` learns what an offer earns, on logs in which that is known."""

import json

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.policies.options import TrainingOptions
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain
from movielens_assets_tests.policies.making import invoke, train

torch = pytest.importorskip("torch", reason="needs the rllib extra")


def built(folder, log, as_of=None, **keys):
    folder.mkdir(exist_ok=True)
    log.to_csv(folder / "log.csv", index=False)
    return build_plain(folder / "store", folder / "log.csv", as_of, **keys)


def single_offers(products, ratings, **columns):
    """Each offer goes to a user of its own."""
    users = np.arange(len(products))
    ids = {"user_id": users, "movie_id": products, "timestamp": JANUARY_2001 + users}
    return pd.DataFrame({**ids, "rating": ratings, **columns})


def values_for_a_newcomer(policy, **request):
    return policy.recommend(history=[], **request).set_index("movie_id")["score"].to_dict()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Everyone is shown the banner and nobody buys it. Every fifth is shown the kettle, and buys it."""
    events = []
    for user in range(400):
        time = JANUARY_2001 + user * DAY // 8
        events.append((user, "banner", "impression", time))
        if user % 5 == 0:
            events += [(user, "kettle", "impression", time + 60), (user, "kettle", "purchase", time + 90)]
        events.append((user, f"other-{user % 7}", "impression", time + 120))
    log = pd.DataFrame(events, columns=["user_id", "item_id", "event", "timestamp"])
    return built(tmp_path_factory.mktemp("shop"), log, "2001-01", events={"impression": 0, "purchase": 1})


def test_the_product_that_is_bought_wins_evaluate(shop):
    def always(product):
        action = shop.encoders.movie_encoder.encode([product])
        return lambda batch: np.tile(np.arange(batch.action_count) == action, (len(batch), 1))

    result = evaluate(shop, {name: always(name) for name in ("banner", "kettle")}, k=1)

    assert result.verdict.startswith("AUC: kettle (1.0000)")
    assert [result.scores[name]["hr_at_1"] for name in ("banner", "kettle")] == [0, 1]


@pytest.mark.slow
def test_the_command_trains_q_by_default_and_recommends_the_product_that_is_bought(shop):
    where = ["--store", shop.store.url]
    printed = invoke("train", *where).output
    assert "Trained q on" in printed
    assert "AUC 1.000" in printed

    best, *others = json.loads(invoke("recommend", "--history", "other-1", "--json", *where).output)
    assert best["movie_id"] == "kettle"
    assert "banner" in [each["movie_id"] for each in others]
    assert best["score"] > 2 * max(each["score"] for each in others)


def test_the_product_gets_the_credit_if_it_always_had_the_same_place_in_a_visit(tmp_path):
    visit = [("banner", 0), ("poster", 0), ("kettle", 1)]
    offers = [
        (user, *offer, JANUARY_2001 + place) for user in range(300) for place, offer in enumerate(visit)
    ]
    episodes = built(tmp_path, pd.DataFrame(offers, columns=["user_id", "item_id", "rating", "timestamp"]))

    train(episodes)

    values = values_for_a_newcomer(episodes.policy("q"))
    assert values["kettle"] > 0.7 > 0.1 > values["banner"]


def test_the_default_algorithm_follows_the_kind_of_log():
    assert TrainingOptions().for_log("offers").of_one_seed().flags() == "--algorithm q"
    assert TrainingOptions().for_log("choices").of_one_seed().flags() == "--algorithm bc"
    assert TrainingOptions(algorithm="bc").for_log("offers").algorithm == "bc"
    assert TrainingOptions(algorithm="q", gamma=0.9).flags() == "--algorithm q --gamma 0.9"


def test_scores_are_chances_of_a_click_that_compare_across_contexts(tmp_path):
    chances = {("phone", 1): 0.6, ("phone", 2): 0.3, ("desk", 1): 0.05, ("desk", 2): 0.2}
    random = np.random.default_rng(0)
    devices, products = random.choice(["phone", "desk"], 8000), random.integers(1, 3, 8000)
    clicks = random.random(8000) < [chances[pair] for pair in zip(devices, products, strict=True)]
    episodes = built(
        tmp_path, single_offers(products, clicks.astype(int), device=devices), context_columns=["device"]
    )

    train(episodes)

    policy = episodes.policy("q")
    for (device, product), chance in chances.items():
        assert values_for_a_newcomer(policy, context={"device": device})[product] == pytest.approx(
            chance, abs=0.04
        )
    assert values_for_a_newcomer(policy) == pytest.approx({1: 0.325, 2: 0.25}, abs=0.06)


@pytest.mark.parametrize("unit", [1, 1000])
def test_scores_are_money_net_of_refunds_in_any_currency(tmp_path, unit):
    """Product 1 sells most often, 2 earns most, 3 loses more in refunds than it earns, and 4 never sells."""
    outcomes = {1: [5] * 6, 2: [80] * 2, 3: [60, -70, -70], 4: []}
    offers = [(product, each) for product, some in outcomes.items() for each in some + [0] * (20 - len(some))]
    products, amounts = np.transpose(offers * 100)
    episodes = built(tmp_path, single_offers(products, amounts * unit), log_kind="offers", rating_range="raw")

    train(episodes)

    values = values_for_a_newcomer(episodes.policy("q"))
    assert values == pytest.approx({1: 1.5 * unit, 2: 8 * unit, 3: -4 * unit, 4: 0}, abs=1.3 * unit)


def test_a_price_that_changes_after_training_changes_the_value(tmp_path):
    """Each day, one of four products is on sale, and only that one sells."""
    days, products = np.indices((40, 4)).reshape(2, -1)
    prices = pd.DataFrame({"movie_id": products, "valid_from": JANUARY_2001 + days * DAY})
    prices["price"] = np.where(products == days % 4, 5, 20)
    offers = prices.loc[prices.index.repeat(10)].reset_index(drop=True)
    offers = offers.assign(timestamp=offers.valid_from + 60, rating=(offers.price == 5).astype(int))
    (tmp_path / "log").mkdir()
    prices.to_csv(tmp_path / "log" / "movies.csv", index=False)
    offers[["movie_id", "timestamp", "rating"]].to_csv(
        tmp_path / "log" / "ratings.csv", index_label="user_id"
    )
    episodes = build_plain(tmp_path / "store", tmp_path / "log", "2001-01", movie_columns=["price:number"])

    train(episodes)

    assert evaluate(episodes, ["q"]).scores["q"]["auc"] == 1


def test_a_product_with_a_few_lucky_offers_ranks_below_a_proven_one(tmp_path):
    """Products 1 to 3 have 500 offers each. Of the 200 others, with three offers each, some always sold."""
    random = np.random.default_rng(0)
    products = np.append(np.repeat([1, 2, 3], 500), np.repeat(np.arange(4, 204), 3))
    log = single_offers(
        products, (random.random(len(products)) < np.where(products == 1, 0.45, 0.3)).astype(int)
    )
    assert log.groupby("movie_id").rating.mean().max() == 1
    episodes = built(tmp_path, log)

    train(episodes)

    assert list(values_for_a_newcomer(episodes.policy("q"), k=1)) == [1]


def test_a_discount_credits_an_offer_with_what_follows_it(tmp_path):
    """The bait sells half the time and ends the visit. The sample never sells, but leads to a sure sale."""
    offers = []
    for user in range(1200):
        if user % 2:
            offers.append((user, "bait", user // 2 % 2, JANUARY_2001))
        else:
            offers += [(user, "sample", 0, JANUARY_2001), (user, "bait", 1, JANUARY_2001 + 60)]
    episodes = built(tmp_path, pd.DataFrame(offers, columns=["user_id", "item_id", "rating", "timestamp"]))

    train(episodes)
    train(episodes, name="patient", gamma=0.8)

    assert values_for_a_newcomer(episodes.policy("q")) == pytest.approx({"bait": 0.5, "sample": 0}, abs=0.06)
    assert values_for_a_newcomer(episodes.policy("patient")) == pytest.approx(
        {"bait": 0.5, "sample": 0.8}, abs=0.06
    )


def test_a_stored_seed_scores_as_it_did_in_training_by_every_way_of_asking(shop):
    train(shop, seeds=2, name="short", updates=20)
    first, second = (shop.policy("short", seed) for seed in range(2))
    assert first.manifest.score == pytest.approx(evaluate(shop, {"it": first}).scores["it"]["auc"])

    states = shop.states([1, 2])
    scores = first(states)
    assert not np.allclose(scores, second(states))
    actions, best = first.shortlist(states, 3)
    np.testing.assert_allclose(best, np.take_along_axis(scores, actions, axis=1), rtol=1e-5)
    np.testing.assert_allclose(first.score_offers(states, actions[:, 0]), best[:, 0], rtol=1e-4)

    obs = torch.from_numpy(first.preprocessor.transform_batch(states.observations))
    logits = first.to_rl_module().forward_inference({"obs": obs})["action_dist_inputs"]
    np.testing.assert_allclose(logits.detach(), first.score(states.observations), atol=1e-4)


@pytest.mark.parametrize("rewards", [[0, 0, 1], [0, 0, 0, 30, -8], [-1, -3], [0, 0], [1, 1]])
def test_the_links_loss_is_least_at_the_mean_reward(rewards):
    from movielens_assets.policies.value_network import RewardLink

    link = RewardLink()
    link.fit(np.array(rewards, np.float32))
    logits = torch.linspace(-2, 2, len(rewards), requires_grad=True)
    link.losses(logits, torch.tensor(rewards)).sum().backward()

    np.testing.assert_allclose(logits.grad, link.values(logits.numpy(force=True)) - rewards, atol=1e-5)
    assert link.values(np.array([0, -np.inf])).tolist() == pytest.approx(
        [np.mean(rewards), -np.inf], abs=1e-5
    )


@pytest.mark.parametrize("rating", [0, 1])
def test_a_log_in_which_every_offer_earned_the_same_gives_that_value(tmp_path, rating):
    episodes = built(tmp_path, single_offers([1, 2] * 10, rating), log_kind="offers")
    train(episodes, updates=10)
    assert values_for_a_newcomer(episodes.policy("q")) == pytest.approx({1: rating, 2: rating}, abs=0.01)
