import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from movielens_assets.signals import final_scores, load_groups, rank
from movielens_assets.signals.headline import headline_signal, headline_signals
from movielens_assets.signals.names import better_end
from movielens_assets_tests.signals.logs import write_run
from movielens_assets_tests.signals.references import scipy_chance, scipy_iqm


def scores_of(folder, signal="y", **groups):
    for group, values in groups.items():
        for seed, value in enumerate(values):
            write_run(folder / group / f"{seed}.csv", [0, 1], [-1, value], f"steps,{signal}")
    return final_scores(load_groups([folder / group for group in groups]))


@pytest.mark.parametrize(("own", "other"), [(2, 3), (4, 4), (7, 5), (13, 8)])
def test_statistics_equal_scipys_with_ties_and_unequal_groups(tmp_path, own, other):
    random = np.random.default_rng(own)
    a, b = random.integers(0, 8, own), random.integers(0, 8, other)
    [standing] = [s for s in rank(scores_of(tmp_path, a=a, b=b), baseline="b") if s.score.group == "a"]
    assert_allclose([standing.score.iqm, standing.score.iqm_low, standing.score.iqm_high], scipy_iqm(a))
    assert_allclose(
        [standing.probability, standing.probability_low, standing.probability_high], scipy_chance(a, b)
    )


@pytest.mark.parametrize(
    ("signal", "order"), [("reward", ["steady", "lucky"]), ("val_loss", ["lucky", "steady"])]
)
def test_one_lucky_seed_does_not_decide(tmp_path, signal, order):
    best, second = rank(scores_of(tmp_path, signal, lucky=[1, 1, 1, 1000], steady=[5, 5, 5, 5]))
    assert ([best.score.group, second.score.group], second.versus) == (order, order[0])
    assert math.isnan(best.probability)
    assert second.probability == 0.25


def test_one_run_has_no_interval(tmp_path):
    _, single = rank(scores_of(tmp_path, single=[2], several=[1, 3, 9]))
    assert (single.score.iqm, single.probability) == (2, pytest.approx(1 / 3))
    assert np.isnan([single.score.iqm_low, single.probability_high]).all()


def test_a_name_tells_which_end_is_better():
    assert {better_end(name) for name in ["train/loss", "LossPi", "val_rmse", "TD Error", "reward_loss"]} == {
        "lower"
    }
    assert {better_end(name) for name in ["reward", "power", "neg_log_loss", "holdout/hr_at_10"]} == {
        "higher"
    }


def test_a_group_that_has_not_logged_the_reward_yet_adds_no_headline():
    assert headline_signals([["loss"], ["loss", "reward"], ["r", "l"], []]) == ["r", "reward"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train_loss val_loss val_acc", "val_acc"),
        ("loss eval_loss eval_f1 eval_runtime eval_samples_per_second", "eval_f1"),
        ("loss eval_runtime eval_steps_per_second eval_loss", "eval_loss"),
        ("accuracy loss val_accuracy val_loss", "val_accuracy"),
        ("train/accuracy train/f1_score validation/loss", "validation/loss"),
        ("test_acc val_loss train_acc", "val_loss"),
        ("TrainLoss TestError", "TestError"),
        ("loss val_spearman", "val_spearman"),
        ("eval_interval_steps value_loss loss", "loss"),
        ("train/reward eval/reward val_loss", "eval/reward"),
        ("reward_loss val_loss", "val_loss"),
    ],
)
def test_a_held_out_signal_is_the_headline(names, expected):
    assert headline_signal(names.split()) == headline_signal(reversed(names.split())) == expected


def test_the_mean_decides_between_equal_interquartile_means(tmp_path):
    standings = rank(scores_of(tmp_path, shaky=[9, 500, 500, 500], steady=[500] * 4))
    assert [standing.score.group for standing in standings] == ["steady", "shaky"]
