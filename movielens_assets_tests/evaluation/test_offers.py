"""On a log of offers, the metrics reward what earned something, and not what was shown."""

import numpy as np
import pytest

from movielens_assets import evaluate
from movielens_assets.common.errors import PolicyError
from movielens_assets.evaluation.auc import estimate_auc
from movielens_assets.evaluation.baselines import Baselines
from movielens_assets.evaluation.bootstrap import Bootstrap
from movielens_assets.observations.state import StateSpace
from movielens_assets_tests.building import build_plain, write_log
from movielens_assets_tests.evaluation.plain import (
    FEBRUARY,
    SLICES,
    plain_baselines,
    plain_metrics,
    plain_steps,
    tangled_ratings,
)
from movielens_assets_tests.policies.making import invoke, train


@pytest.fixture(scope="module")
def offers(tmp_path_factory):
    """January's episodes and the whole log's. The rewards are money: mostly none, and some refunds."""
    folder = tmp_path_factory.mktemp("offers")
    log = tangled_ratings()
    log["rating"] = log["rating"].map({1: -5.0, 2: 0.0, 3: 0.0, 4: 4.0, 5: 20.0})
    source = write_log(folder / "log", log)
    keys = {"log_kind": "offers", "rating_range": "raw", "repeats": "allow"}
    return [build_plain(folder / "store", source, month, 300, **keys) for month in ("2001-01", None)]


def plain_auc(scores, rewarded, weights=None):
    """Go through every pair of a rewarded offer and another."""
    scores, rewarded = np.asarray(scores), np.asarray(rewarded)
    weights = np.ones(len(scores)) if weights is None else weights
    wins = (np.sign(scores[rewarded, None] - scores[~rewarded]) + 1) / 2
    return np.average(wins, weights=np.outer(weights[rewarded], weights[~rewarded]))


def test_only_rewarded_steps_are_ranked(offers):
    snapshot, whole = offers
    movies, steps = snapshot.encoders.movie_encoder.movie_ids, list(plain_steps(whole, FEBRUARY))
    rewarded = [step for step in steps if step.stars > 0]
    histories = [list(zip(each.movie_ids, each.timestamps.tolist(), strict=True)) for each in snapshot]
    plain = plain_baselines(histories, movies)

    result = evaluate(snapshot)

    assert list(result.scores) == ["mean_reward", "popularity", "markov"]
    assert result.verdict.startswith("AUC: ")
    assert result.scores["markov"]["steps"] == len(steps)
    assert result.scores["markov"]["rewarded_steps"] == len(rewarded)
    for name in ("popularity", "markov"):
        rows = result.table.query("policy == @name and metric != 'auc'")
        found = rows.set_index(["slice", "metric"])["value"].to_dict()
        assert found == pytest.approx(plain_metrics(rewarded, plain[name], movies, [10], repeats=True))


def test_the_auc_of_each_slice_counts_all_pairs_of_offers_and_ties_by_half(offers):
    snapshot, whole = offers
    steps = list(plain_steps(whole, FEBRUARY))

    def policy(batch):
        return (np.arange(batch.action_count) + (batch.stop - batch.start)[:, None]) % 7

    slices = evaluate(snapshot, {"mine": policy}).scores["mine"]["slices"]

    for name, holds in SLICES.items():
        own = [step for step in steps if holds(step)]
        actions = snapshot.encoders.movie_encoder.encode([step.movie for step in own])
        scores = (actions + [len(step.known) for step in own]) % 7
        assert slices[name]["auc"] == pytest.approx(plain_auc(scores, [step.stars > 0 for step in own]))


def test_the_aucs_resamples_are_close_to_those_of_counting_the_pairs_again():
    random = np.random.default_rng(0)
    users = random.integers(120, size=700)
    appetite = random.normal(size=120)[users]
    scores = np.round(appetite + random.normal(size=700), 1)
    rewarded = appetite + random.normal(size=700) > 1
    bootstrap = Bootstrap(120)
    times_drawn = bootstrap.resampled_sums(np.eye(120))

    estimate = estimate_auc(scores, rewarded, users, bootstrap)

    exact = np.array([plain_auc(scores, rewarded, times_drawn[users, draw]) for draw in range(100)])
    assert np.std(estimate.draws[:100] - exact) < 0.15 * np.std(exact)
    assert not estimate_auc(scores, rewarded, users % 49, bootstrap).has_interval


def test_mean_reward_ranks_by_shrunk_means_and_puts_an_unknown_movie_at_the_overall_mean(offers):
    steps = offers[0].to_pandas()
    by_action = steps.groupby("action")["reward"]
    means = (by_action.sum() + 20 * steps["reward"].mean()) / (by_action.size() + 20)
    means[0] = steps["reward"].mean()

    order = Baselines(StateSpace(offers[0])).mean_reward.order

    np.testing.assert_allclose(means[order], sorted(means, reverse=True), rtol=1e-5)


def test_scoring_only_the_offers_gives_the_auc_of_scoring_every_movie(offers):
    snapshot = offers[0]
    train(snapshot, algorithm="bc", updates=5)
    baselines = Baselines(StateSpace(snapshot))
    for policy in (baselines.mean_reward, baselines.markov, baselines.knn, snapshot.policy("bc")):
        scores = evaluate(snapshot, {"quick": policy, "dense": policy.__call__}).scores
        assert scores["quick"]["auc"] == pytest.approx(scores["dense"]["auc"], abs=1e-4)


def test_a_trained_policys_score_is_its_auc(offers):
    snapshot = offers[0]
    (seed,) = train(snapshot, algorithm="bc", updates=5).records("bc")
    assert (seed.metric, seed.score) == ("auc", pytest.approx(evaluate(snapshot).scores["bc"]["auc"]))

    listing = invoke("list", "--store", snapshot.store.url).output
    assert "AUC" in listing
    assert f"{seed.score:.3f}" in listing


def test_a_holdout_without_any_reward_is_refused_and_one_with_only_rewards_is_ranked(tmp_path):
    january = [(user, user % 3, user % 2, FEBRUARY - 9) for user in range(9)]

    def built(name, reward):
        log = write_log(tmp_path / name, [*january, (20, 1, reward, FEBRUARY + 9)])
        return build_plain(tmp_path / f"{name}-store", log, "2001-01")

    with pytest.raises(PolicyError, match="None of the 1 offers to test on earned a reward"):
        evaluate(built("none", 0))
    assert evaluate(built("all", 1)).verdict.startswith("HR@10: ")
