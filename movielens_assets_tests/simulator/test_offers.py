"""The simulator on a log of offers, and with features, slates and credit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

from movielens_assets import evaluate
from movielens_assets.evaluation.options import Assumptions, SimulationOptions
from movielens_assets.exports.simulated_log import log_recipe, write_simulated_log
from movielens_assets.simulator import fidelity
from movielens_assets.simulator.fidelity import OWN_STARTS, REAL, SAME_STARTS, Fidelity
from movielens_assets.simulator.rollouts import Trial
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain
from movielens_assets_tests.observations.known import SNAPSHOT, build_shop, served_states
from movielens_assets_tests.shop import EVENTS, random_shop

MOVIES = 60
LEAVING = 0.2


def true_chances(movie_ids, on_tv):
    """Every sixth movie is good, and people buy twice as often on a television."""
    return np.where(movie_ids % 6 == 0, 0.3, 0.045) * np.where(on_tv, 2, 1)


@pytest.fixture(scope="module")
def offers(tmp_path_factory):
    """January of a log whose offers are uniform. A purchase is worth from a few cents to thousands."""
    random = np.random.default_rng(0)
    lengths = random.geometric(LEAVING, 3000)
    visit = np.repeat(np.arange(len(lengths)), lengths)
    place = np.arange(len(visit)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    on_tv = (random.random(len(lengths)) < 0.5)[visit]
    movie_ids = random.integers(1, MOVIES + 1, len(visit))
    is_bought = random.random(len(visit)) < true_chances(movie_ids, on_tv)
    log = pd.DataFrame(
        {
            "user_id": visit % 500,
            "movie_id": movie_ids,
            "rating": is_bought * random.lognormal(2, 2, len(visit)),
            "timestamp": JANUARY_2001 + visit * 45 * DAY // len(lengths) + 10 * place,
            "device": np.where(on_tv, "tv", "phone"),
        }
    )
    folder = tmp_path_factory.mktemp("offers")
    log.to_csv(folder / "ratings.csv", index=False)
    keys = {"log_kind": "offers", "rating_range": "raw", "context_columns": ["device"], "repeats": "allow"}
    return build_plain(tmp_path_factory.mktemp("store"), folder, "2001-01", **keys)


def test_the_chance_of_taking_is_the_logs_for_each_movie_and_device(offers):
    simulator = offers.simulator()
    visits = simulator.begin(np.arange(500))
    actions = np.tile(np.arange(1, MOVIES + 1), (500, 1))
    on_tv = visits.states.observations["device"] == offers.encoders.context_encoder.encode("device", ["tv"])
    truth = true_chances(offers.encoders.movie_encoder.decode(actions), on_tv[:, None])

    chances = simulator.taking_probabilities(visits, actions, None)

    assert chances[on_tv].mean() == pytest.approx(truth[on_tv].mean(), rel=0.15)
    assert chances[~on_tv].mean() == pytest.approx(truth[~on_tv].mean(), rel=0.15)
    assert chances[truth >= 0.3].mean() > 2.5 * chances[truth < 0.3].mean()
    generous = simulator.taking_probabilities(visits, actions, 0.5)
    np.testing.assert_array_equal(generous > 0.5, chances > (offers.to_pandas().reward > 0).mean())


def test_the_logging_policy_earns_what_the_log_shows(offers):
    steps = offers.to_pandas()
    result = evaluate(offers, ["random", "oracle"], protocol="simulator", visits=1500)
    scores = result.scores["random"]

    assert scores["taken_share"] == pytest.approx((steps.reward > 0).mean(), abs=0.02)
    # The largest purchases are rare, so the mean of a few thousand offers is rough.
    assert scores["return"] == pytest.approx(steps.reward.mean() / LEAVING, rel=0.4)
    assert scores["visit_length"] / scores["taken_share"] == pytest.approx(1 / LEAVING, rel=0.15)
    assert result.scores["oracle"]["taken_share"] > 2 * scores["taken_share"]
    assert "acceptance=fitted, patience=fitted" in result.description
    assert scores["show_refusals"]


def test_the_expected_reward_is_the_mean_of_the_answers(offers):
    simulator, assumed = offers.simulator(), Assumptions()
    visits, actions = simulator.begin(np.zeros(4000, int)), np.full(4000, 3)
    draws = np.column_stack([np.zeros(4000), (np.arange(4000) + 0.5) / 4000, np.ones(4000)])

    _, answers = simulator.step(visits, actions, draws, assumed)

    taking = simulator.taking_probabilities(visits[:1], actions[:1, None], None)
    expected = simulator.expected_rewards(visits[:1], actions[:1, None], assumed)
    assert (answers.rewards > 0).all()
    assert taking * answers.rewards.mean() == pytest.approx(expected, rel=0.05)


def test_the_fidelity_report_shows_the_taken_share_against_the_holdouts(offers, monkeypatch):
    monkeypatch.setattr(fidelity, "_OWN_VISITS", 1000)
    report = Fidelity.of(offers.simulator(), offers.holdout())
    real = (offers.holdout().to_pandas().reward > 0).mean()

    assert [each.value for each in report.taken_shares] == [
        pytest.approx(real, abs=0.02),
        pytest.approx(real),
    ]
    assert f"the real users took {real:.1%}" in repr(report)
    assert report.visits[REAL].rewarded.mean() == real
    for name in (SAME_STARTS, OWN_STARTS):
        assert report.visits[name].rewarded.mean() == pytest.approx(real, abs=0.025)
    own, constant = report.log_losses["taking", "constant rate"]
    assert (own - constant).interval[1] < 0


def test_a_simulated_logs_own_simulator_takes_what_that_log_shows(simulator, tmp_path):
    def uniform(batch):
        return np.zeros((len(batch), batch.action_count))

    trial = Trial(simulator, SimulationOptions(visits=1500, acceptance=0.5), newcomers=True)
    logged = write_simulated_log(trial, "uniform", uniform, tmp_path / "log").to_pandas()
    episodes = build_plain(tmp_path / "store", tmp_path / "log", **log_recipe(trial).to_dict())

    scores = evaluate(episodes, ["random"], protocol="simulator", visits=1000).scores["random"]

    assert scores["taken_share"] == pytest.approx((logged.rating > 1).mean(), rel=0.15)
    assert scores["return"] == pytest.approx(episodes.to_pandas().reward.sum() / 1500, rel=0.2)


@pytest.fixture(scope="module", params=["ratings", "credit and slates"])
def shop(request, tmp_path_factory):
    has_events = request.param != "ratings"
    shop = random_shop(2, events=has_events, requests=has_events)
    return shop, build_shop(tmp_path_factory.mktemp("shop"), shop, **{"events": EVENTS} if has_events else {})


def test_a_visit_starts_as_a_request_would_and_keeps_its_context(shop):
    shop, episodes = shop
    expected = served_states(shop, episodes, SNAPSHOT, {})
    env = episodes.make_env()
    for user_id, state in enumerate(expected, 1):
        observation, info = env.reset(seed=0, options={"user_id": user_id})
        assert info["action_mask"].tolist() == state["allowed"]
        for name in ("plan", "spend", "price", "recent_rewards"):
            np.testing.assert_array_equal(observation[name], np.float32(state["parts"][name]))

        sold_out = state["allowed"].index(False, 1)
        later, reward, *_, info = env.step(sold_out)

        assert (reward, info["taken"]) == (0, False)
        assert later in env.observation_space
        assert later["hour"] == observation["hour"] > 0
        np.testing.assert_array_equal(later["cart"], observation["cart"])


def test_the_environments_follow_gymnasiums_rules(shop):
    _, episodes = shop
    check_env(episodes.make_env(flat=True), skip_render_check=True)
    envs = episodes.make_env(num_envs=20, newcomers=True)
    observations, _ = envs.reset(seed=0)
    assert np.isnan(observations["price"]).all()
    assert observations in envs.observation_space
    assert Fidelity.of(episodes.simulator(), episodes.holdout()).log_losses


def test_todays_stock_doesnt_reach_the_environment(tmp_path):
    shop = random_shop(0, dated=False)
    episodes = build_shop(tmp_path, replace(shop, movies=shop.movies.assign(in_stock="no")))
    assert not episodes.states().allowed.any()
    assert episodes.make_env().reset(seed=0)[1]["action_mask"][1:].all()


def test_a_simulated_log_builds_into_the_environments_features(shop, tmp_path):
    _, episodes = shop
    trial = Trial(episodes.simulator(), SimulationOptions(visits=60, max_steps=4), newcomers=True)

    def policy(batch):
        return np.zeros((len(batch), batch.action_count))

    write_simulated_log(trial, "uniform", policy, tmp_path / "log")
    built = build_plain(tmp_path / "store", tmp_path / "log", **log_recipe(trial).to_dict())

    def readable(states):
        parts = states.observations
        columns = {name: parts[name][:, 0] for name in ("spend", "price", "cart")}
        for name, table in (("plan", "users"), ("device", "events"), ("hour", "events")):
            columns[name] = states.space.encoders.of_table(table).decode(name, parts[name])
        return pd.DataFrame(columns).assign(last_reward=parts["recent_rewards"][:, -1])

    rolled = [readable(step.before.states).set_index(step.numbers) for step in trial.roll_out(policy)]
    logged = [readable(built.state_space.before(steps, steps.rows)) for steps in built.histories()]
    pd.testing.assert_frame_equal(
        pd.concat(logged, ignore_index=True),
        pd.concat(rolled).sort_index(kind="stable", ignore_index=True),
        check_dtype=False,
    )
