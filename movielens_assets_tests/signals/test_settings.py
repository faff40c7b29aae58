import json

import pytest

from movielens_assets.signals import SignalsError, final_scores, list_warnings, load_groups
from movielens_assets.signals.loading import Loader
from movielens_assets_tests.signals.logs import write, write_run


def add_run(folder, settings, y=0):
    write_run(folder / "log.csv", [0], [y])
    if isinstance(settings, dict):
        write(folder / "params.json", json.dumps(settings))
    elif settings:
        write(folder / "hparams.yaml", settings)


def sizes(groups):
    return [(group.name, len(group.runs)) for group in groups]


def test_seeds_are_pooled_however_their_setting_is_spelled(tmp_path):
    add_run(tmp_path / "a", {"lr": 0.001, "seed": 0}, 1)
    add_run(tmp_path / "b", "lr: 1e-3\nseed: 1\nshape: !!python/tuple [1, 2]\n", 2)
    add_run(tmp_path / "c", {"optimizer": {"lr": "0.0010"}, "seed": 2}, 3)
    add_run(tmp_path / "d", {"lr": 5e-5, "seed": 0}, 9)
    for paths in (tmp_path, sorted(tmp_path.iterdir())):
        groups = load_groups(paths, group_by="lr")
        assert [(s.group, s.n, s.mean) for s in final_scores(groups)] == [
            ("lr=5e-05", 1, 9),
            ("lr=0.001", 3, 2),
        ]
        assert list_warnings(groups) == []


def test_runs_of_the_same_name_stay_apart_and_inherit_settings(tmp_path):
    for sweep in "ab":
        write(tmp_path / sweep / "params.json", '{"lr": 1}')
        add_run(tmp_path / sweep / "seed-0", None)
        add_run(tmp_path / sweep / "seed-1", {"lr": 2})
    for paths in (tmp_path, [tmp_path / "a", tmp_path / "b"]):
        assert [(s.group, s.n) for s in final_scores(load_groups(paths, "lr"))] == [("lr=1", 2), ("lr=2", 2)]


def test_runs_without_the_setting_and_other_swept_settings_are_named(tmp_path):
    for run, (lr, clip) in enumerate([(1, 1), (1, 2), (2, 1)]):
        add_run(tmp_path / str(run), {"lr": lr, "clip": clip, "name": f"trial {run}"})
    add_run(tmp_path / "broken", "lr: [")
    groups = load_groups({"g": tmp_path}, "lr")
    assert sizes(groups) == [("lr=1", 2), ("lr=2", 1), ("lr=?", 1)]
    assert list_warnings(groups) == [
        "g: broken/hparams.yaml: its settings can't be read.",
        "lr=1: its runs also differ in clip, so they aren't only seeds.",
        "lr=?: found no such setting for broken.",
    ]


@pytest.mark.parametrize(
    ("key", "message"), [("lr", "any of actor.lr, critic.lr"), ("rate", "differ are: actor.lr")]
)
def test_an_unknown_or_ambiguous_setting_is_refused(tmp_path, key, message):
    for lr in (1, 2):
        add_run(tmp_path / str(lr), {"actor": {"lr": lr}, "critic": {"lr": 5}})
    with pytest.raises(SignalsError, match=message):
        load_groups(tmp_path, key)
    assert sizes(load_groups(tmp_path, "actor/lr")) == [("actor/lr=1", 1), ("actor/lr=2", 1)]


def test_two_algorithms_with_the_same_setting_are_not_pooled_silently(tmp_path):
    for run in ("dqn/seed-0", "dqn/seed-1", "ppo/seed-0", "ppo/seed-1"):
        add_run(tmp_path / run, {"lr": 1})
    for paths in (tmp_path, sorted(tmp_path.iterdir())):
        [warning] = list_warnings(load_groups(paths, "lr"))
        assert warning.startswith("lr=1: pools the seeds of dqn, ppo")


def test_a_live_sweep_is_regrouped_as_its_settings_appear(tmp_path):
    loader = Loader(tmp_path, ["lr"], wait=True)
    add_run(tmp_path / "a", None)
    loader.refresh()
    assert "No run has a readable params.json" in loader.groups[0].warnings[0]
    write(tmp_path / "a/params.json", '{"lr": 1}')
    loader.refresh()
    assert sizes(loader.groups) == [("lr=1", 1)]


@pytest.mark.parametrize("name", ["run{}/metrics.csv", "{}.csv", "logs/{}.csv", "run{}/worker_0.csv"])
def test_the_seeds_below_one_file_of_settings_are_runs(tmp_path, name):
    for lr in (0.001, 0.01):
        write(tmp_path / f"lr{lr}/config.json", json.dumps({"lr": lr}))
        for seed in range(5):
            write_run(tmp_path / f"lr{lr}" / name.format(seed), [0], [seed])
    groups = load_groups(tmp_path, "lr")
    assert sizes(groups) == [("lr=0.001", 5), ("lr=0.01", 5)]
    assert [score.values for score in final_scores(groups)] == [(0, 1, 2, 3, 4)] * 2
    assert list_warnings(groups) == []


@pytest.mark.parametrize(
    "files",
    [
        {"metrics.csv": "y", "system/memory.csv": "bytes"},
        {"worker_0.csv": "y", "worker_1.csv": "y"},
        {"train.csv": "y", "eval.csv": "y"},
    ],
)
def test_the_parts_of_one_run_below_its_settings_stay_one_run(tmp_path, files):
    write(tmp_path / "a/config.json", '{"lr": 1}')
    for name, signal in files.items():
        write_run(tmp_path / "a" / name, [0], [1], f"steps,{signal}")
    assert sizes(load_groups(tmp_path, "lr")) == [("lr=1", 1)]
