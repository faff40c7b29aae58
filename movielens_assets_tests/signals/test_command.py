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
