import csv
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from movielens_assets.cli.main import main
from movielens_assets_tests.signals.logs import write, write_run


@pytest.fixture(autouse=True)
def ppo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(Path("ppo/a.csv"), [0, 1], [-1, 5])
    write_run(Path("ppo/b.csv"), [0], [-3])


def signals(*arguments):
    return CliRunner().invoke(main, ["signals", *arguments])


def rows_of(path):
    return list(csv.reader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_by_default_it_writes_the_page_and_prints_final_scores_and_warnings():
    write(Path("ppo/c\x1b[2J.csv"), b"\0\1\2")
    result = signals("ppo")
    assert result.stderr == "Warning: ppo: c [2J.csv: skipped, because it isn't text.\n"
    assert result.stdout.splitlines()[1].split()[:5] == ["ppo", "y", "2", "1", "5.657"]
    assert Path("signals.html").read_text(encoding="utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize("option", ["--csv", "--html"])
def test_a_glob_after_an_output_option_costs_no_log(option):
    before = Path("ppo/a.csv").read_bytes()
    assert "didn't write it" in signals(option, "ppo/a.csv", "ppo/b.csv").stderr
    assert Path("ppo/a.csv").read_bytes() == before


def test_the_csv_holds_the_statistics_and_is_never_read_as_a_log():
    for _ in range(2):
        assert signals("ppo", "--csv", "ppo/out.csv").stderr == ""
        assert [row[:8] for row in rows_of("ppo/out.csv")] == [
            ["group", "signal", "x", "mean", "std", "min", "max", "n"],
            ["ppo", "y", "0", "-2", repr(2**0.5), "-3", "-1", "2"],
            ["ppo", "y", "1", "5", "", "5", "5", "1"],
        ]
    assert not Path("signals.html").exists()


def test_names_in_the_csv_are_no_formulas():
    write_run(Path("@sum/a.csv"), [0], [1], 'steps,"=1+""1"""')
    signals("@sum", "--csv", "out.csv")
    assert rows_of("out.csv")[1][:2] == ["'@sum", '\'=1+"1"']


def test_no_output_identifies_a_machine():
    header = "steps,hostname,node_ip,pid,worker_pid,node:10.1.2.3,y\n"
    write(Path("hosts/10.1.2.3/log.csv"), header + "1,gpu-box,10.1.2.3,987654,987655,1,5\n")
    write(Path("hosts/10.1.2.3/bad.csv"), header + "1,gpu-box,10.1.2.3,987654\n")
    result = signals("hosts", "--csv", "out.csv", "--html", "out.html")
    assert [row[1] for row in rows_of("out.csv")[1:]] == ["y"]
    for output in (result.output, Path("out.html").read_text(encoding="utf-8")):
        assert "bad.csv" in output
        assert not [secret for secret in ("gpu-box", "10.1.2.3", "worker_pid") if secret in output]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pop"], "No file or folder matches pop"),
        (["ppo", "--x", "epochs"], "The axes are steps"),
        (["ppo", "--csv", "ppo/a.csv"], "is one of the logs"),
        (["ppo", "--csv", "out", "--html", "out"], "the same file"),
        (["ppo", "--scores", "ppo/a.csv"], "is one of the logs"),
        (["ppo", "--signal", "z"], "The nearest are 'y'"),
        (["ppo", "--baseline", "dqn"], "The groups are 'ppo'"),
        (["ppo", "--group-by", "lr"], "No run has a readable params.json"),
        (["pop", "--serve", "--csv", "out.csv"], "No file or folder matches pop"),
        (["ppo", "--port", "9000"], "--port needs --serve"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(arguments, message):
    result = signals(*arguments)
    assert result.exit_code != 0
    assert message in result.stderr
    assert rows_of("ppo/a.csv") == [["steps", "y"], ["0", "-1"], ["1", "5"]]
    assert list(Path().iterdir()) == [Path("ppo")]


@pytest.mark.slow
def test_it_imports_neither_dagster_nor_ray():
    script = """
import sys
from movielens_assets.cli.main import main
main(["signals", "ppo", "--csv", "out.csv", "--html", "out.html"], standalone_mode=False)
print(sorted({"dagster", "ray", "plotly"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("['plotly']\n")


def test_it_prints_and_saves_the_ranking():
    for seed, y in enumerate([0, 6, 7, 100]):
        write_run(Path(f"=dqn/{seed}.csv"), [1], [y])
    for _ in range(2):
        result = signals("ppo", "=dqn", "--scores", "ppo/scores.csv")
        header, first, second = (" ".join(line.split()) for line in result.stdout.splitlines()[:3])
        assert (result.stderr, header) == ("", "group signal runs mean std IQM [95%] P(beats best) [95%]")
        assert first == "=dqn y 4 28.25 47.93 6.5 [0, 100] best (higher wins)"
        assert second == "ppo y 2 1 5.657 1 [-3, 5] 0.12 [0.00, 0.50]"
    saved = pd.read_csv("ppo/scores.csv")[["group", "iqm", "versus", "probability"]].fillna(-1)
    assert saved.values.tolist() == [["'=dqn", 6.5, "'=dqn", -1], ["ppo", 1, "'=dqn", 0.125]]
    assert not Path("signals.html").exists()
    lines = signals(
        "ppo", "=dqn", "--signal", "y", "--better", "lower", "--baseline", "=dqn"
    ).stdout.splitlines()
    assert (lines[1].split()[0], lines[1].split()[-3], lines[2].split()[-1]) == ("ppo", "0.88", "baseline")


def test_group_by_takes_several_settings():
    for run, (lr, clip) in enumerate([(1, 2), (1, 2), (1, 3)]):
        write_run(Path(f"sweep/{run}/log.csv"), [0], [-run])
        write(Path(f"sweep/{run}/hparams.yaml"), f"lr: {lr}\nclip: {clip}\n")
    for options in (["--group-by", "lr,clip"], ["--group-by", "lr", "--group-by", "clip"]):
        signals("sweep", *options, "--scores", "out.csv")
        assert [row[:3] for row in rows_of("out.csv")[1:]] == [
            ["lr=1, clip=2", "y", "2"],
            ["lr=1, clip=3", "y", "1"],
        ]


@pytest.mark.parametrize("content", ['<!doctype html>\n<html lang="en">\n<head>\n<title>Mine', "<!doctype"])
def test_a_page_that_the_user_wrote_is_not_replaced(content):
    write(Path("report.html"), content)
    result = signals("ppo", "--html", "report.html")
    assert (result.exit_code, Path("report.html").read_text()) == (1, content)
    assert "report.html exists, and this command didn't write it" in result.stderr


def test_its_own_page_and_an_empty_file_are_replaced():
    write(Path("report.html"), "")
    for _ in range(2):
        assert signals("ppo", "--html", "report.html").stdout.endswith("Wrote report.html\n")


def ranking_of(**logs):
    for group, text in logs.items():
        write(Path(group, "log.csv"), text)
    result = signals(*logs, "--scores", "scores.csv")
    return [" ".join(line.split()) for line in result.stdout.splitlines()[1:-1]], result.stderr


def test_the_group_that_overfits_does_not_win():
    header = "epoch,train_loss,val_loss,val_acc\n"
    rows, _ = ranking_of(overfit=header + "1,0.01,2,0.6\n", sound=header + "1,0.3,0.4,0.9\n")
    assert rows == ["sound val_acc 1 0.9 0.9 best (higher wins)", "overfit val_acc 1 0.6 0.6 0.00"]


def test_a_diverged_group_is_printed_and_saved_last():
    diverged = "steps,loss\n1,0.1\n2,nan\n"
    rows, warnings = ranking_of(fast=diverged, slow="steps,loss\n1,2\n2,1\n")
    assert rows == ["slow loss 1 1 1 best (lower wins)", "fast loss 1 (1 diverged) 0.00"]
    assert "fast: 1 of 1 runs diverged" in warnings
    assert pd.read_csv("scores.csv")[["group", "n", "diverged"]].values.tolist() == [
        ["slow", 1, 0],
        ["fast", 0, 1],
    ]
    rows, _ = ranking_of(fast=diverged, slow=diverged)
    assert rows == ["fast loss 1 (1 diverged) diverged", "slow loss 1 (1 diverged) 0.50"]


def test_a_group_without_rivals_on_its_signal_is_not_called_best():
    reward = "steps,loss,reward\n1,1,{}\n"
    rows, warnings = ranking_of(
        a=reward.format(1), b=reward.format(2), late="steps,loss\n1,1\n", other="steps,z\n1,1\n"
    )
    assert rows == ["b reward 1 2 2 best (higher wins)", "a reward 1 1 1 0.00", "other z 1 1 1 only group"]
    assert warnings == "Warning: late: not ranked, for lack of 'reward' or 'z'.\n"


def test_close_scores_are_printed_with_enough_digits():
    rows, _ = ranking_of(a="steps,y\n1,1000.2\n", b="steps,y\n1,1000.4\n")
    assert rows == ["b y 1 1000.4 1000.4 best (higher wins)", "a y 1 1000.2 1000.2 0.00"]
