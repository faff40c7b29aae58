import ast
import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from movielens_assets.signals import aggregate, available_axes, final_scores, list_warnings, load_groups, rank
from movielens_assets.signals.page_data import page_data
from movielens_assets_tests.signals.logs import curves_of
from movielens_assets_tests.signals.references import scipy_chance, scipy_iqm

pytestmark = pytest.mark.realdata


@pytest.fixture
def logs(real_data):
    return real_data / "training-logs"


@pytest.mark.parametrize(
    ("folder", "runs", "signal"),
    [
        ("coach/cartpole", 7, "Training Reward"),
        ("rllib/pong_impala", 3, "episode_reward_mean"),
        ("sb3/monitor_cartpole", 3, "r"),
        ("sb3/jobshop", 1, "rollout/ep_rew_mean"),
        ("tensorboard/jobshop", 1, "rollout/ep_rew_mean"),
        ("d3rlpy/DiscreteBCQ_breakout", 10, "environment"),
        ("d3rlpy/DiscreteCQL_breakout", 10, "environment"),
    ],
)
def test_every_folder_loads_on_each_of_its_axes(logs, folder, runs, signal):
    groups = load_groups(logs / folder)
    for axis in available_axes(groups):
        assert list_warnings(groups, axis) == []
        assert [curve.n.max() for curve in aggregate(groups, axis) if curve.signal == signal] == [runs]
    assert [score.signal for score in final_scores(groups) if score.diverged] == []
    data = page_data(groups, "steps")
    assert json.loads(data)["headlines"] == [signal]
    assert not [secret for secret in ("trainer-1", '"pid"', "node_ip") if secret in data]


@pytest.mark.parametrize("folder", ["DiscreteBCQ_breakout", "DiscreteCQL_breakout"])
def test_d3rlpy_seeds_equal_plain_pandas(logs, folder):
    curves = curves_of(logs / "d3rlpy" / folder, "step")
    assert len(curves) >= 5
    for signal, curve in curves.items():
        paths = (logs / "d3rlpy" / folder).glob(f"*/{signal}.csv")
        rows = pd.concat(pd.read_csv(path, names=["epoch", "step", "value"]) for path in paths)
        expected = rows.groupby("step")["value"].agg(["mean", "std", "min", "max", "median", "count"])
        ours = [curve.x, curve.mean, curve.std, curve.min, curve.max, curve.median, curve.n]
        assert_allclose(ours, expected.reset_index().to_numpy().T, rtol=1e-9)


def test_a_runs_event_file_agrees_with_its_csv(logs):
    events, text = curves_of(logs / "tensorboard/jobshop"), curves_of(logs / "sb3/jobshop")
    assert len(events) == 12
    for signal, curve in events.items():
        assert_allclose([curve.x, curve.mean], [text[signal].x, text[signal].mean], rtol=1e-6)


def test_monitors_equal_a_merge_in_pandas(logs):
    frames = []
    for path in sorted((logs / "sb3/monitor_cartpole/ppo").iterdir()):
        start = json.loads(path.read_text().splitlines()[0][1:])["t_start"]
        frames.append(pd.read_csv(path, skiprows=1).eval(f"t = t + {start}"))
    episodes = pd.concat(frames).sort_values("t")
    curve = curves_of(logs / "sb3/monitor_cartpole/ppo")["r"]
    assert_allclose([curve.x, curve.mean], [episodes["l"].cumsum(), episodes["r"]])


def test_final_statistics_of_the_d3rlpy_seeds_equal_scipys(logs):
    folders = sorted((logs / "d3rlpy").iterdir())
    standings = rank(final_scores(load_groups(folders)))
    assert len(standings) == 10
    for standing in standings:
        score = standing.score
        own, other = (
            [
                pd.read_csv(path, header=None).iloc[-1, 2]
                for path in (logs / "d3rlpy" / group).glob(f"*/{score.signal}.csv")
            ]
            for group in (score.group, standing.versus)
        )
        assert_allclose([score.iqm, score.iqm_low, score.iqm_high], scipy_iqm(own), rtol=1e-9)
        if standing.versus != score.group:
            expected = scipy_chance(other, own) if score.signal == "loss" else scipy_chance(own, other)
            assert_allclose(
                [standing.probability, standing.probability_low, standing.probability_high], expected
            )


def test_the_d3rlpy_seeds_group_by_their_params(logs):
    groups = load_groups(logs / "d3rlpy", group_by="algorithm")
    assert {group.name: len(group.runs) for group in groups} == {
        "algorithm=DiscreteBCQ": 10,
        "algorithm=DiscreteCQL": 10,
    }
    assert "pass d3rlpy/* instead" in list_warnings(load_groups(logs / "d3rlpy"))[0]


def test_the_info_cells_of_rllib_equal_pythons_reading(logs):
    path = logs / "rllib/pong_impala/workers_32/progress.csv"
    expected = [ast.literal_eval(cell)["learner"]["policy_loss"] for cell in pd.read_csv(path)["info"][3:]]
    assert curves_of(path)["info/learner/policy_loss"].mean[-len(expected) :].tolist() == expected
