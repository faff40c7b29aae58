"""On a log of offers the gate goes by AUC, and keeps watch on NDCG."""

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.policies.comparison import LateSteps, compare
from movielens_assets.policies.gate import judge
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain
from movielens_assets_tests.policies.making import train_and_gate

pytestmark = pytest.mark.slow

PRODUCTS = 30
GOOD = {"updates": 60, "width": 8, "learning_rate": 0.02}
POOR = {"updates": 1, "width": 2}


@pytest.fixture
def days(tmp_path):
    """Two days of offers. Most clicks are on the front page, and the first ten products earn more."""
    random, count = np.random.default_rng(0), 4000
    products = random.integers(PRODUCTS, size=count)
    is_front = random.random(count) < 0.5
    chances = np.where(is_front, 0.5, 0.02) * np.where(products < 10, 1.8, 0.8)
    log = {
        "user_id": np.arange(count) // 10,
        "movie_id": products,
        "rating": (random.random(count) < chances).astype(int),
        "timestamp": JANUARY_2001 + np.arange(count) * 2 * DAY // count,
        "page": np.where(is_front, "front", "search"),
    }
    source = tmp_path / "ratings.csv"
    pd.DataFrame(log).to_csv(source, index=False)
    recipe = {"context_columns": ["page"], "repeats": "allow"}
    return [
        build_plain(tmp_path / "store", source, day, period="day", **recipe)
        for day in ("2001-01-01", "2001-01-02")
    ]


def test_q_is_promoted_by_its_auc_and_its_refit_by_beating_the_mean_reward(days):
    first, newest = days
    train_and_gate(first, name="weak", **POOR)

    better = train_and_gate(first, **GOOD)

    assert better.outcome == "promoted", better.reason
    differences = evaluate(first, ["q", "weak"]).difference("q", "weak").query("slice == 'all'")
    expected = differences.set_index("metric").loc[["auc", "ndcg_at_10"], ["value", "low", "high"]]
    found = [[metric.difference, *metric.interval] for metric in better.comparison.metrics]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert train_and_gate(first, name="weak", **POOR).outcome == "worse"
    refit = train_and_gate(newest, **GOOD)
    assert (refit.outcome, refit.comparison.rival) == ("promoted", "the baseline mean_reward")


def test_a_higher_auc_that_ranks_nothing_is_refused(days):
    holdout = days[0].holdout()
    is_good = holdout.encoders.movie_encoder.decode(np.arange(PRODUCTS + 1)) < 10
    (front,) = holdout.encoders.context_encoder.encode("page", ["front"])
    tie_breaker = np.arange(PRODUCTS + 1) * 1e-4

    def knows_the_products(batch):
        return np.tile(is_good + tie_breaker, (len(batch), 1))

    def knows_the_page(batch):
        return (batch.context == front) + tie_breaker

    comparison = compare(
        LateSteps(holdout, 0, "held out"), [knows_the_page], [knows_the_products], "its rival"
    )

    outcome, reason = judge(comparison)
    assert comparison.metrics[0].interval[0] > 0
    assert outcome == "worse"
    assert "ranks clearly worse" in reason
