"""Logs as particular trainers write them."""

import json

import pytest

from movielens_assets.signals import available_axes, list_warnings, load_groups
from movielens_assets.signals.headline import headline_signal
from movielens_assets_tests.signals.logs import curves_of, points_of, write


@pytest.mark.parametrize(("times", "end"), [([1.0, 3.0, 2.9, 4.0], 4), ([1.0, 3.0, 0.5, 4.0], 7)])
def test_a_monitors_clock_may_jitter_or_start_again(tmp_path, times, end):
    write(tmp_path / "monitor.csv", '#{"t_start": 5}\nr,l,t\n' + "".join(f"1,10,{t}\n" for t in times))
    assert max(points_of(tmp_path, "r", "time")) == end
    assert list(points_of(tmp_path, "r")) == [10, 20, 30, 40]


def test_the_numbers_in_a_dict_cell_are_signals(tmp_path):
    infos = [
        "{}",
        "{'learner': {'loss': -0.5, 'kl': nan, 'w': array([1., 2.],\n dtype=float32)}, 'pid': 4242}",
        "{'learner': {'loss': np.float32(0.25), 'kl': 1e-05, 'policy': <a.Policy object at 0x7f>}}",
        "{'learner': {'loss'",
    ]
    rows = [f'{i},{i},"{{\'lr\': 0.1}}","{info}"\n' for i, info in enumerate(infos)]
    write(tmp_path / "progress.csv", "".join(["training_iteration,time_total_s,config,info\n", *rows]))
    assert list(curves_of(tmp_path)) == ["info/learner/loss", "info/learner/kl"]
    assert points_of(tmp_path, "info/learner/loss") == {1: -0.5, 2: 0.25}
    assert points_of(tmp_path, "info/learner/kl") == {2: 1e-5}
    [warning] = list_warnings(load_groups(tmp_path))
    assert "cells of 'info' that aren't whole dicts (1)" in warning


def test_a_measure_named_like_a_process_id_is_a_signal(tmp_path):
    write(
        tmp_path / "a.csv",
        "steps,reward/pid,gain_pid,pid,worker/pid\n1,200,0.5,4242,4243\n2,200,1,4242,4243\n",
    )
    assert list(curves_of(tmp_path)) == ["reward/pid", "gain_pid"]


def test_the_extremes_in_a_wandb_export_are_left_out(tmp_path):
    header = '"Step","fine-sun-1 - y","fine-sun-1 - y__MIN","fine-sun-1 - y__MAX","alone__MAX"'
    write(tmp_path / "export.csv", header + '\n"0","2","1","3","5"\n"1","4","3","5","5"')
    assert list(curves_of(tmp_path)) == ["fine-sun-1 - y", "alone__MAX"]
    assert points_of(tmp_path, "fine-sun-1 - y") == {0: 2, 1: 4}


def test_spinning_up(tmp_path):
    for seed in (0, 10):
        rows = f"0\t{seed}\t3.5\t4000\t2.5\n1\t{seed + 20}\t4.5\t8000\t5.5\n"
        write(
            tmp_path / f"ppo_s{seed}/progress.txt",
            "Epoch\tAverageEpRet\tLossV\tTotalEnvInteracts\tTime\n" + rows,
        )
    assert available_axes(load_groups(tmp_path)) == ["steps", "epochs", "time"]
    assert points_of(tmp_path, headline_signal(curves_of(tmp_path))) == {4000: 5, 8000: 25}


def test_mlflow(tmp_path):
    for index, (run, stage) in enumerate([("0a1b", "active"), ("2c3d", "active"), ("4e5f", "deleted")]):
        folder = tmp_path / "mlruns/0" / run
        write(folder / "meta.yaml", f"lifecycle_stage: {stage}\n")
        write(folder / "params/lr", "0.01")
        write(folder / "artifacts/predictions.csv", "steps,guess\n1,2\n")
        write(
            folder / "metrics/train/loss",
            f"1700000000000 {index} 10\n1700000002500 0.5 20\n1700000003000 0.4 3",
        )
        write(folder / "metrics/val/loss", "1700000001000 nan 10\n1700000002000 0.75 20 holdout 9f\n")
        write(folder / "metrics/metrics/mAP_0.5", "1700000001000 0.1 0\n1700000002000 0.2 0\n")
    for path in (tmp_path / "mlruns", tmp_path / "mlruns/0"):
        runs = {signal: curve.n.max() for signal, curve in curves_of(path).items()}
        assert (runs, list_warnings(load_groups(path))) == (
            {"metrics/mAP_0.5": 2, "train/loss": 2, "val/loss": 2},
            [],
        )
    assert points_of(tmp_path, "train/loss") == {10: 0.5, 20: 0.5}
    assert points_of(tmp_path, "val/loss", "time") == {2: 0.75}
    assert points_of(tmp_path, "metrics/mAP_0.5") == {0: 0.1, 1: 0.2}
    assert [(group.name, len(group.runs)) for group in load_groups(tmp_path, "lr")] == [("lr=0.01", 2)]
    for part in ("", "metrics", "metrics/train/loss"):
        assert points_of(tmp_path / "mlruns/0/0a1b" / part, "train/loss") == {10: 0, 20: 0.5}


def test_hugging_faces_checkpoints_are_one_run(tmp_path):
    history = [
        {"epoch": 0.5, "loss": 2.0, "step": 500},
        {"epoch": 1.0, "loss": 1.0, "step": 1000},
        {"epoch": 1.0, "eval_loss": 1.5, "step": 1000},
    ]
    for folder, entries in {
        "a/checkpoint-500": 1,
        "a/checkpoint-1000": 3,
        "b/checkpoint-500": 1,
        "b": 3,
    }.items():
        state = {"global_step": 1000, "log_history": history[:entries]}
        write(tmp_path / folder / "trainer_state.json", json.dumps(state, indent=2))
    found = {name: (c.x.tolist(), c.mean.tolist(), c.n.tolist()) for name, c in curves_of(tmp_path).items()}
    assert found == {"loss": ([500, 1000], [2, 1], [2, 2]), "eval_loss": ([1000], [1.5], [2])}
    assert points_of(tmp_path / "a", "loss", "epochs") == {0.5: 2, 1: 1}
    write(tmp_path / "b/trainer_state.json", '{"log_history": [')
    assert "isn't JSON with a `log_history`" in list_warnings(load_groups(tmp_path))[0]
