"""Logs as particular trainers write them."""

import json
import sqlite3
from contextlib import closing

import pytest

from movielens_assets.signals import SignalsError, available_axes, final_scores, list_warnings, load_groups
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
    assert list(curves_of(tmp_path)) == ["y", "alone__MAX"]
    assert points_of(tmp_path, "y") == {0: 2, 1: 4}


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


@pytest.mark.parametrize(
    ("steps", "seconds", "expected"),
    [
        ([1, 2, 3, 4, 5], [10, 20, 30, 8, 18], {10: 0, 20: 1, 30: 2, 38: 3, 48: 4}),
        ([1, 2, 3, 4], [10, 20, 12, 22], {10: 0, 20: 1, 32: 2, 42: 3}),
        (range(9), [1, 2, 3] * 3, {second + 1: second for second in range(9)}),
        # These runs go back to a checkpoint, with a new clock or the checkpoint's. The last begins anew.
        ([1, 2, 3, 4, 3, 4], [10, 20, 30, 40, 9, 19], {10: 0, 20: 1, 29: 4, 39: 5}),
        ([1, 2, 3, 4, 3, 4], [10, 20, 30, 40, 29, 39], {10: 0, 20: 1, 29: 4, 39: 5}),
        ([1, 2, 3, 1, 2], [10, 20, 30, 9, 19], {9: 3, 19: 4}),
    ],
)
def test_a_clock_that_starts_again_on_a_resume_is_continued(tmp_path, steps, seconds, expected):
    rows = [f"{step},{second},{y}\n" for y, (step, second) in enumerate(zip(steps, seconds, strict=True))]
    write(tmp_path / "progress.csv", "".join(["time/total_timesteps,time/time_elapsed,y\n", *rows]))
    assert points_of(tmp_path, x="time") == expected


def test_iterations_and_a_clock_of_any_name_are_continued_too(tmp_path):
    rows = [f"{step},{step % 5 + 1},{step % 5 + 1},{step}\n" for step in range(15)]
    write(tmp_path / "log.csv", "".join(["steps,iterations,elapsed,y\n", *rows]))
    for axis in ("iterations", "time"):
        assert points_of(tmp_path, x=axis) == {step + 1: step for step in range(15)}
        assert list_warnings(load_groups(tmp_path), axis) == []


def test_the_models_of_mlflow_3_are_not_runs(tmp_path):
    experiment = tmp_path / "mlruns/1"
    for run, accuracy in enumerate([90, 91, 92]):
        model = experiment / f"models/m-{run:032x}"
        for folder in (experiment / f"{run:032x}", model):
            write(folder / "meta.yaml", "experiment_id: '1'\n")
        write(experiment / f"{run:032x}/metrics/accuracy", f"1000 1 0\n2000 {accuracy} 9\n")
        write(model / "metrics/accuracy", f"1000 1 0 {run:032x}\n")
        write(model / "artifacts/example.csv", "accuracy\n0\n")
    for path in (tmp_path, experiment, experiment / "*", tmp_path / "**/metrics/*"):
        assert [(score.n, score.mean) for score in final_scores(load_groups(path))] == [(3, 91)]


def test_mlflows_database_is_refused_with_the_way_to_export_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        database.execute("CREATE TABLE metrics (key, value)")
    for path in (tmp_path, tmp_path / "mlflow.db"):
        with pytest.raises(SignalsError, match=r"mlflow\.db: .* export each run's .*get_metric_history"):
            load_groups(path)


@pytest.mark.parametrize("suffixes", [[""], ["", "__MIN", "__MAX"]])
@pytest.mark.parametrize(("x", "signals"), [("Step", ["reward"]), ("global_step", ["_step", "reward"])])
def test_a_wandb_export_holds_several_runs(tmp_path, suffixes, x, signals):
    runs = {"run-a": ["1", "3", ""], "PPO - b": ["3", "", "7"], "crashed": ["", "", ""]}
    columns = {x: ["0", "1", "2"]}
    columns |= {f"{run} - {y}{end}": runs[run] for run in runs for y in signals for end in suffixes}
    rows = [columns, *zip(*columns.values(), strict=True)]
    write(tmp_path / "export.csv", "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows))
    [group] = load_groups(tmp_path)
    assert ([run.name for run in group.runs], group.warnings) == (["run-a", "PPO - b"], [])
    assert [(score.signal, score.values) for score in final_scores([group])] == [("reward", (3, 7))]
    assert points_of(tmp_path, "reward") == {0: 2, 1: 4, 2: 7}


def test_wandb_exports_of_two_charts_hold_the_same_runs(tmp_path):
    for signal in ("reward", "loss"):
        write(tmp_path / f"{signal}.csv", f"a - {signal},Step,note,b - {signal}\n1,0,fine,3\n")
    [group] = load_groups(tmp_path)
    assert len(group.runs) == 2
    assert {score.signal: score.values for score in final_scores([group])} == {
        "loss": (1, 3),
        "reward": (1, 3),
    }


@pytest.mark.parametrize("names", [["train - loss", "val - loss"], ["actor - loss", "critic - value"]])
def test_a_dash_in_a_name_does_not_make_a_wandb_export(tmp_path, names):
    assert list(curves_of(write(tmp_path / "log.csv", f"step,{','.join(names)}\n0,1,3\n"))) == names
