import pytest

from movielens_assets.signals import SignalsError, load_groups
from movielens_assets.signals.loading import Loader
from movielens_assets_tests.signals.logs import curves_of, points_of, write, write_run


def lay_out(folder, *names):
    for name in names:
        write_run(folder / name, [0, 1], [1, 2])


@pytest.mark.parametrize(
    ("files", "workers_by_run"),
    [
        ("10.csv 2.csv", {"2.csv": 1, "10.csv": 1}),
        ("a/1.csv a/2.csv b.csv", {"a": 2, "b.csv": 1}),
        ("a/w0/log.csv a/w1/log.csv b/w0/log.csv", {"a": 2, "b": 1}),
        (
            "exp/mon/worker_0.main.csv exp/mon/worker_1.main.csv exp/tue/worker_0.main.csv",
            {"exp/mon": 2, "exp/tue": 1},
        ),
        ("worker_0.main.csv worker_1.main.csv", {"group": 2}),
        ("bc/seed-0/log.csv bc/seed-1/log.csv", {"bc/seed-0": 1, "bc/seed-1": 1}),
        ("PPO/trial_a/progress.csv PPO/trial_b/progress.csv", {"PPO/trial_a": 1, "PPO/trial_b": 1}),
        (
            "default/version_0/metrics.csv default/version_1/metrics.csv",
            {"default/version_0": 1, "default/version_1": 1},
        ),
        ("x/a/log.csv x/a/params.json x/b/log.csv x/b/hparams.yaml", {"x/a": 1, "x/b": 1}),
        ("ppo/ppo_s0/progress.txt ppo/ppo_s10/progress.txt", {"ppo/ppo_s0": 1, "ppo/ppo_s10": 1}),
        ("a.csv .ipynb_checkpoints/a.csv ._a.csv notes.txt", {"a.csv": 1}),
    ],
)
def test_folders_nest(tmp_path, files, workers_by_run):
    lay_out(tmp_path / "group", *files.split())
    [group] = load_groups(tmp_path / "group")
    assert [(run.name, len(run.workers)) for run in group.runs] == list(workers_by_run.items())


@pytest.mark.parametrize(
    ("paths", "runs_by_group"),
    [
        (["old/ppo/a.csv"], {"ppo": 1}),
        (["old/ppo/", "old/ppo"], {"ppo": 2}),
        (["old/ppo/*.csv"], {"ppo": 2}),
        (["old/ppo", "new/ppo"], {"old/ppo": 2, "new/ppo": 1}),
        (["old/ppo/a*", "old/ppo/b.csv"], {"ppo/a*": 1, "ppo/b.csv": 1}),
        (["lr[1]", "lr[1]/../new/**/*.csv"], {"lr[1]": 1, "new": 1}),
        (["lr[1]/*.txt"], {"lr[1]": 1}),
    ],
)
def test_each_path_is_a_group_named_after_its_folder(tmp_path, monkeypatch, paths, runs_by_group):
    lay_out(tmp_path, "old/ppo/a.csv", "old/ppo/b.csv", "new/ppo/a.csv", "lr[1]/a.csv", "lr[1]/b.txt")
    monkeypatch.chdir(tmp_path)
    assert {group.name: len(group.runs) for group in load_groups(paths)} == runs_by_group


@pytest.mark.parametrize("name", ["{}.csv", "{}/log.csv"])
def test_training_and_evaluation_are_not_averaged(tmp_path, name):
    for seed in (0, 1):
        for phase, y in (("train", 1), ("eval", 9)):
            write_run(tmp_path / f"seed-{seed}" / name.format(phase), [0], [y + seed])
    found = {signal: (curve.mean[0], curve.n[0]) for signal, curve in curves_of(tmp_path).items()}
    assert found == {"train/y": (1.5, 2), "eval/y": (9.5, 2)}


@pytest.mark.parametrize(
    "text",
    [
        'steps,y,sizes\n0,12.345,"64,64"\n1,0.5,"64,64"\n',
        "steps\ty\tsizes\n0\t12.345\t256,256\n1\t0.5\t256,256\n",
    ],
)
def test_a_list_in_a_cell_is_no_decimal_comma(tmp_path, text):
    assert points_of(write(tmp_path / "run.csv", text)) == {0: 12.345, 1: 0.5}


@pytest.mark.parametrize(
    ("files", "hinted"),
    [
        ("ppo/seed-0/log.csv ppo/seed-1/log.csv dqn/seed-0/log.csv", True),
        ("ppo/0.csv ppo/1.csv dqn/0.csv dqn/1.csv", True),
        ("ppo/seed-0/log.csv ppo/seed-1/log.csv", False),
        ("run1/0.csv run1/1.csv run2/0.csv run2/1.csv", False),
        ("mon/worker_0.csv mon/worker_1.csv tue/worker_0.csv tue/worker_1.csv", False),
        ("mon/train.csv mon/eval.csv tue/train.csv tue/eval.csv", False),
    ],
)
def test_a_parent_of_several_experiments_gets_a_hint(tmp_path, files, hinted):
    lay_out(tmp_path / "logs", *files.split())
    hint = "logs: dqn, ppo are pooled as one group. To compare them, pass logs/* instead."
    assert load_groups(tmp_path / "logs")[0].warnings == [hint] * hinted


def test_a_linked_run_counts_once(tmp_path):
    lay_out(tmp_path, "monday/log.csv")
    (tmp_path / "latest").symlink_to("monday")
    (tmp_path / "monday/up").symlink_to("..")
    for path in (tmp_path, tmp_path / "*/log.csv"):
        assert [run.name for run in load_groups(path)[0].runs] == ["monday"]


def test_nothing_readable_is_an_error(tmp_path):
    with pytest.raises(SignalsError, match="No file or folder matches"):
        load_groups(tmp_path / "typo*")
    with pytest.raises(SignalsError, match="found no CSV"):
        load_groups(tmp_path)
    write(tmp_path / "a.csv", "")
    with pytest.raises(SignalsError, match=r"a\.csv: skipped, because it is empty"):
        load_groups(tmp_path)


def test_only_changed_files_are_read_again(tmp_path):
    lay_out(tmp_path, "a.csv", "b.csv", "c.csv")
    loader = Loader(tmp_path)
    untouched = loader.groups[0].tables[0]
    assert loader.refresh() == []
    write_run(tmp_path / "b.csv", range(3), range(3))
    (tmp_path / "c.csv").rename(tmp_path / "d.csv")
    assert {path.name for path in loader.refresh()} == {"b.csv", "c.csv", "d.csv"}
    assert [len(table.signals["y"]) for table in loader.groups[0].tables] == [2, 3, 2]
    assert loader.groups[0].tables[0] is untouched
