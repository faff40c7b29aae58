"""Runs that end in NaN or infinity, and those in which NaN only means "not measured"."""

import json
import math

import pytest

from movielens_assets.signals import final_scores, list_warnings, load_groups, rank
from movielens_assets_tests.signals.logs import points_of, write, write_run
from movielens_assets_tests.signals.references import scipy_chance

NAN = math.nan
FORMATS = {
    "log.csv": lambda losses: "steps,loss\n" + "".join(f"{i},{y}\n" for i, y in enumerate(losses)),
    "unended.csv": lambda losses: "steps,loss" + "".join(f"\n{i},{y:.1f}" for i, y in enumerate(losses)),
    "tensors.csv": lambda losses: (
        "steps,loss\n" + "".join(f"{i},tensor({y})\n" for i, y in enumerate(losses))
    ),
    "loss.csv": lambda losses: "".join(f"{i},{i},{y}\n" for i, y in enumerate(losses)),
    "log.jsonl": lambda losses: "\n".join(json.dumps({"step": i, "loss": y}) for i, y in enumerate(losses)),
    "metrics/loss": lambda losses: "".join(f"{i} {y} {i}\n" for i, y in enumerate(losses)),
}


def diverged_counts(path):
    return {score.signal: score.diverged for score in final_scores(load_groups(path))}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("losses", [[0.2, 0.1, NAN], [0.1, math.inf, NAN], [0.2, 0.1, -math.inf], [NAN] * 3])
def test_a_group_whose_runs_all_diverged_is_named_and_last(tmp_path, name, losses):
    for seed in range(3):
        write(tmp_path / f"fast/seed-{seed}" / name, FORMATS[name](losses))
        write(tmp_path / f"slow/seed-{seed}" / name, FORMATS[name]([3.0, 2.0, 1.0]))
    groups = load_groups([tmp_path / "fast", tmp_path / "slow"])
    for better in ("lower", "higher"):
        best, last = rank(final_scores(groups), better=better)
        assert (best.score.group, best.score.n, best.score.diverged) == ("slow", 3, 0)
        assert (last.score.group, last.score.n, last.score.diverged, last.probability) == ("fast", 0, 3, 0)
    assert "fast: 3 of 3 runs diverged (seed-0, seed-1, seed-2): 'loss'" in list_warnings(groups)[-1]


@pytest.mark.parametrize("accuracy", ["0.99", ""])
def test_a_diverged_loss_voids_the_runs_other_signals(tmp_path, accuracy):
    write(tmp_path / "fast/log.csv", f"steps,loss,val_acc\n1,0.1,{accuracy}\n2,nan,\n")
    write(tmp_path / "slow/log.csv", "steps,loss,val_acc\n1,2,0.5\n2,1,\n")
    standings = rank(final_scores(load_groups([tmp_path / "fast", tmp_path / "slow"])))
    found = [(s.score.group, s.score.diverged) for s in standings if s.score.signal == "val_acc"]
    assert found == [("slow", 0), ("fast", 1)]


def test_another_signal_that_ends_in_nan_voids_only_itself(tmp_path):
    write(tmp_path / "log.csv", "steps,loss,explained_variance\n1,2,0.5\n2,1,nan\n")
    assert diverged_counts(tmp_path) == {"loss": 0, "explained_variance": 1}
    assert points_of(tmp_path, "explained_variance") == {1: 0.5}


@pytest.mark.parametrize(
    ("signal", "values", "diverged"),
    [
        ("val_loss", "nan nan 2 nan nan 1 nan nan", 0),
        ("val_loss", "nan nan 2 nan nan 1 nan nan nan", 1),
        ("val_loss", "nan nan 2 nan", 0),
        ("reward", "nan nan 5 6 nan", 0),
        ("loss", "3 inf 2 1", 0),
        ("loss", "nan nan nan 2 1 nan", 1),
        ("loss", "2 1 NA NA", 0),
    ],
)
def test_nan_for_a_value_that_was_not_measured_is_no_divergence(tmp_path, signal, values, diverged):
    write_run(tmp_path / "log.csv", range(len(values.split())), values.split(), f"steps,{signal}")
    assert diverged_counts(tmp_path) == {signal: diverged}


def test_a_loss_term_that_is_not_in_use_is_no_divergence(tmp_path):
    write(tmp_path / "log.csv", "steps,loss,kl_loss\n1,2,nan\n2,1,nan\n")
    assert (diverged_counts(tmp_path), list_warnings(load_groups(tmp_path))) == ({"loss": 0}, [])


def test_a_restart_from_before_the_divergence_undoes_it(tmp_path):
    write(tmp_path / "log.csv", "steps,loss,val_loss\n1,5,5\n2,4,4\n3,3,3\n4,nan,nan\n2,3,\n")
    assert diverged_counts(tmp_path) == {"loss": 0, "val_loss": 0}


def test_a_group_drops_behind_once_more_than_a_quarter_of_its_runs_diverged(tmp_path):
    endings = {"most": [1, NAN, NAN, NAN], "half": [2, 2, NAN, NAN], "none": [9] * 4, "one": [3, 4, 5, NAN]}
    for group, losses in endings.items():
        for seed, loss in enumerate(losses):
            write_run(tmp_path / group / f"{seed}.csv", [1, 2], [0, loss], "steps,loss")
    standings = rank(final_scores(load_groups([tmp_path / group for group in endings])))
    assert [(s.score.group, s.score.iqm) for s in standings] == [
        ("one", 4),
        ("none", 9),
        ("half", 2),
        ("most", 1),
    ]
    half = standings[2]
    assert (half.probability, half.probability_low, half.probability_high) == pytest.approx(
        scipy_chance([3, 4, 5, 1e9], [2, 2, 1e9, 1e9])
    )
