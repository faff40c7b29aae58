"""Simulated logs, and off-policy estimates from them and from a real one."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from movielens_assets import MovieLensError, evaluate
from movielens_assets.config.recipe import Recipe
from movielens_assets.evaluation.acting import draw_columns, offer_probabilities
from movielens_assets.evaluation.biases import Biases
from movielens_assets.evaluation.bootstrap import Bootstrap
from movielens_assets.evaluation.off_policy import reward_estimates, weigh_steps
from movielens_assets.evaluation.options import Acting, SimulationOptions
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.exports.simulated_log import log_recipe, write_simulated_log
from movielens_assets.simulator.rollouts import Trial
from movielens_assets_tests.building import build_plain, write_log
from movielens_assets_tests.evaluation.invoking import invoke
from movielens_assets_tests.evaluation.plain import tangled_ratings


def ids_of(batch):
    return batch.space.encoders.movie_encoder.decode(np.arange(batch.action_count))


def low_ids(batch):
    """These two go by ids, and so mean the same in any store."""
    return np.tile(-ids_of(batch) / 200, (len(batch), 1))


def sequels(batch):
    ids = ids_of(batch)
    return 3.0 * (ids == ids[batch.observations["recent_actions"][:, -1:]] + 1)


@pytest.fixture(scope="module")
def trial(simulator):
    options = SimulationOptions(visits=7000, acceptance=0.5, max_steps=10, temperature=1, epsilon=0.1)
    return Trial(simulator, options, newcomers=True)


@pytest.fixture(scope="module")
def log(trial, tmp_path_factory):
    """The episodes of its first weeks. The rest is their holdout."""
    folder = tmp_path_factory.mktemp("simulated")
    write_simulated_log(trial, "low_ids", low_ids, folder / "log")
    return build_plain(folder / "store", folder / "log", "2022-12")


def test_a_built_log_has_the_environments_states(trial, log):
    by_user = {episode.user_id: episode for episode in log}
    ours, theirs = (each.encoders.movie_encoder for each in (trial.simulator.space, log))
    compared = 0
    for step in trial.roll_out(low_ids):
        if step.numbers[0] >= 20:
            break
        for row in np.flatnonzero(step.numbers < 20):
            episode, t = by_user[step.numbers[row] + 1], step.before.offers[row]
            seen, built = step.before.states[[row]].observations, log.observations(episode)
            assert (episode.rewards[t], episode.propensities[t]) == (
                step.answers.rewards[row],
                step.propensities[row],
            )
            assert (
                ours.decode(seen.pop("recent_actions")[0]).tolist()
                == theirs.decode(built["recent_actions"][t]).tolist()
            )
            for name, values in seen.items():
                np.testing.assert_array_equal(values[0], built[name][t])
            compared += 1
    assert compared == sum(len(by_user[user]) for user in range(1, 21))


def test_the_estimates_equal_a_plain_computation(log):
    result = evaluate(log, {"sequels": sequels}, until="2023-01", protocol="off-policy", temperature=1)
    ids, earlier = np.array(log.encoders.movie_encoder.movie_ids), sampled_histories(log.state_space)
    usual = Biases.fit(earlier, earlier.rows, len(ids) + 1).movies[1:]
    rows = pd.read_parquet(log.store.info().source + "/ratings.parquet")
    first, stop = (pd.Timestamp(month).timestamp() for month in ("2023-01", "2023-02"))
    terms = []
    for _, visit in rows[rows.timestamp < stop].groupby("user_id"):
        seen, left = [], 0
        for step in visit.itertuples():
            reward, offset = (step.rating - 1) / 4, left / (len(seen) + 5)
            (own,) = np.flatnonzero(ids == step.movie_id)
            if step.timestamp >= first:
                scores = 3.0 * np.isin(ids - 1, seen[-1:])
                chances = softmax(np.where(np.isin(ids, seen), -np.inf, scores))
                weight = chances[own] / step.propensity
                modelled = chances @ (usual + offset)
                terms.append((weight, reward, modelled + weight * (reward - usual[own] - offset)))
            seen.append(step.movie_id)
            left += reward - usual[own]
    weights, rewards, robust = np.transpose(terms)
    expected = {
        "ips": np.mean(weights * rewards),
        "snips": np.average(rewards, weights=weights),
        "dr": robust.mean(),
        "ess": weights.sum() ** 2 / (weights**2).sum(),
    }
    assert {name: result.scores["sequels"][name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_the_logging_policy_has_weights_of_one(log):
    scores = evaluate(
        log, {"own": low_ids}, until="2023-01", protocol="off-policy", temperature=1, epsilon=0.1
    ).scores["own"]
    assert scores["ess"] == pytest.approx(scores["steps"])
    assert scores["ips"] == pytest.approx(log.holdout("2023-01").to_pandas().reward.mean(), rel=1e-5)
    assert scores["logged_reward"] == pytest.approx(scores["ips"], rel=1e-5)
    assert scores["warning"] is None


def test_the_intervals_cover_the_true_value(trial, log):
    """Visits are independent, so forty disjoint sets of them are forty logs."""
    acting, random, truths = Acting(temperature=1), np.random.default_rng(0), []
    for step in trial.roll_out(low_ids):
        offers = draw_columns(
            offer_probabilities(sequels, step.before.states, acting), random.random(len(step.numbers))
        )
        truths.append(trial.simulator.expected_rewards(step.before, offers[:, None], trial.options))
    truth = np.concatenate(truths).mean()

    space, earlier = log.holdout().state_space, sampled_histories(log.state_space)
    biases = Biases.fit(earlier, earlier.rows, space.action_count)
    sums = np.vstack([weigh_steps(sequels, acting, space, steps, biases).sums for steps in space.histories()])
    logs = [reward_estimates(part, Bootstrap(len(part))) for part in np.array_split(sums, 40)]
    for metric in ("ips", "snips", "dr"):
        low, high = np.transpose([each["all", metric].interval for each in logs])
        assert ((low <= truth) & (truth <= high)).sum() >= 34
        assert low.mean() > 0.6 * truth


def test_a_small_effective_sample_is_said_to_be_too_small(log):
    result = evaluate(log, ["popularity"], until="2023-01", protocol="off-policy")
    assert result.scores["popularity"]["ess"] < 100
    assert "too small to conclude anything" in " ".join(result.text().split())
    assert "hold the logged states fixed" in result.description
    assert result.description.startswith("Synthetic data.")


def test_offers_that_the_logger_never_makes_are_noticed(simulator, tmp_path):
    def changes_its_range(batch):
        ids = ids_of(batch)
        return np.where((ids + batch.profiles[:, :1]) % 2, 0.0, -np.inf)

    trial = Trial(simulator, SimulationOptions(visits=1000, acceptance=0.6, max_steps=8), newcomers=True)
    write_simulated_log(trial, "half", changes_its_range, tmp_path / "log")
    result = evaluate(
        build_plain(tmp_path / "store", tmp_path / "log", "2023-04"), ["random"], protocol="off-policy"
    )
    assert re.match(r"Its weights average 0\.[45]", result.scores["random"]["warning"])


def test_the_command_writes_a_log_and_never_over_files(september, tmp_path):
    arguments = ["simulate", tmp_path / "log", "--episodes", 30, "--store", september.store.url]
    printed = invoke(*arguments)
    rows = pd.read_parquet(tmp_path / "log" / "ratings.parquet")
    assert rows.user_id.nunique() == 30
    left = september.action_space.n - 1 - rows.groupby("user_id").cumcount()
    np.testing.assert_allclose(rows.propensity, 1 / left)
    assert set(rows.rating[~rows.taken]) == {1}
    about = json.loads((tmp_path / "log" / "simulated.json").read_text())
    assert shlex.split(printed.splitlines()[-1])[-1:] == about["recipe"]
    assert Recipe().with_assignments(about["recipe"]).rating_range == [1, 5]
    with pytest.raises(MovieLensError, match="never replaces files"):
        invoke(*arguments)


def test_a_refusal_is_worth_zero_on_a_scale_with_negative_ratings(tmp_path):
    ratings = tangled_ratings().eval("rating = 2 * rating - 7")
    simulator = build_plain(tmp_path / "store", write_log(tmp_path / "real", ratings)).simulator()
    trial = Trial(simulator, SimulationOptions(visits=100, epsilon=1), newcomers=True)

    rows = write_simulated_log(trial, "low_ids", low_ids, tmp_path / "log").to_pandas()
    built = build_plain(tmp_path / "built", tmp_path / "log", rating_range=log_recipe(trial).rating_range)

    assert set(rows.rating[~rows.taken]) == {0}
    assert set(rows.rating[rows.taken]) == {-5, -3, -1, 1, 3}
    np.testing.assert_allclose(built.to_pandas().reward, rows.rating / 5)


@pytest.mark.realdata
def test_open_bandit_gives_the_known_estimates(real_data, tmp_path):
    source = real_data / "interaction-logs" / "open-bandit" / "bts" / "men.csv"
    episodes = build_plain(tmp_path, source, "2019-11-24", period="day", columns={"user": "none"})
    scores = evaluate(episodes, ["random"], protocol="off-policy").scores["random"]
    assert [scores["steps"], round(scores["ess"])] == [8163, 512]
    assert [scores["ips"], scores["snips"]] == pytest.approx([0.002610, 0.002766], abs=5e-7)
    assert "too few to conclude anything" in scores["warning"]
