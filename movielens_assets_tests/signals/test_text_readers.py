import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from movielens_assets.signals import SignalsError, available_axes, final_scores, list_warnings, load_groups
from movielens_assets.signals.model import UnreadableLogError
from movielens_assets.signals.readers.csv_logs import read_csv_log
from movielens_assets_tests.signals.logs import curves_of, points_of, write

CLEAN = "steps,récompense\n1000,0.5\n2000,1.25\n"
OWN = "iteration,steps,seconds,train/loss,holdout/hr_at_10\n1,512,0.4,2.5,\n2,1024,0.9,2.25,0.125\n"
TUNE = "training_iteration,time_total_s,pid,hostname,node_ip,config,y\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN + "\0" * 50,
        "# " + CLEAN,
        "# lr 0.1\nMy run,\n,\n" + CLEAN + ",\n",
        "sep=;\nsteps;récompense\n1.000;0,5\n2.000;1,25\n",
        'steps,récompense\n"1,000",50%\n"2,000",125%\n',
        "steps,récompense\n\uff11000,\uff10\uff0e\uff15\n2000,\uff11\uff0e25\n",
        ",steps,récompense\n0,1000,0.5\n1,2000,1.25\n",
        "steps,récompense\n1000,0.5\nsteps,récompense\n2000,1.25\n",
        "steps,récompense\n1000,tensor(0.5)\n2000,\"tensor(1.25, device='cuda:0')\"\n",
        'steps,note,récompense\n1000,a 5" disk,0.5\n2000,b,1.25\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    path = write(tmp_path / "log.csv", content)
    assert list(curves_of(path)) == ["récompense"]
    assert points_of(path, "récompense") == {1000: 0.5, 2000: 1.25}
    assert list_warnings(load_groups(path)) == []


@pytest.mark.parametrize("content", ["step,y\n1,(0.5)\n2,(12)\n", "step;y\n1;(0,5)\n2;(12)\n"])
def test_a_number_in_brackets_is_negative(tmp_path, content):
    assert points_of(write(tmp_path / "log.csv", content)) == {1: -0.5, 2: -12}


def test_a_column_of_few_numbers_is_left_out_by_name(tmp_path):
    path = write(tmp_path / "log.csv", "step,y,z,phase\n1,1,5,warm\n2,2,#REF!,warm\n3,3,#REF!,hot\n")
    assert list(curves_of(path)) == ["y"]
    (warning,) = list_warnings(load_groups(path))
    assert "the column 'z'" in warning


def test_one_typographic_minus_is_read_as_utf8(tmp_path):
    assert points_of(write(tmp_path / "log.csv", "step,y,phase\n1,\u221212.75,warm\n")) == {1: -12.75}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("steps;y\n1;1,250\n2;2,500\n", "decimals or thousands"),
        ("steps,y,y\n1,2,3\n", "repeats the name of column 2"),
        ("steps,y\n1,2\n2,3\ny,steps\n4,3\n", "another order"),
        ("1,2\n3,4\n", "no header"),
        ("steps,y\n", "no whole row"),
        ("steps,y\n1,good\n2,bad\n", "no column of numbers"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, content, reason):
    with pytest.raises(SignalsError, match=reason):
        load_groups(write(tmp_path / "log.csv", content))


@pytest.mark.parametrize(
    ("row", "warning"), [("2,oops", "aren't numbers (1)"), ("2,inf", "infinite"), ("2,1,7", "2 cells (1)")]
)
def test_a_bad_row_is_left_out_with_a_warning(tmp_path, row, warning):
    path = write(tmp_path / "log.csv", f"steps,y\n1,1\n{row}\n3,3\n")
    assert points_of(path) == {1: 1, 3: 3}
    assert warning in list_warnings(load_groups(path))[0]


@pytest.mark.parametrize(
    ("name", "signal", "whole", "last"),
    [
        ("log.csv", "y", "steps,y\n10,0.125\n", "20,0.375"),
        ("log.csv", "train/loss", OWN, "3,1536,1.3,2.125,0.25\n"),
        ("y.csv", "y", "1,100,0.5\n", "2,200,0.375\n"),
        ("progress.csv", "y", TUNE + '1,1,7,h,a,"{a,\nb}",1\n', '2,2,7,h,a,"{a,\nb,\nc}",25\n'),
        ("0.monitor.csv", "r", '#{"t_start": 5}\nr,l,t\n1,10,0.5\n', "2,10,0.75\n"),
        ("result.json", "y", '{"steps": 1, "y": 1}\n', '{"steps": 2, "y": 25}'),
    ],
)
def test_a_last_row_cut_anywhere_is_ignored(tmp_path, name, signal, whole, last):
    before = points_of(write(tmp_path / name, whole), signal)
    for cut in range(len(last)):
        assert points_of(write(tmp_path / name, whole + last[:cut]), signal) == before, last[:cut]
    assert len(points_of(write(tmp_path / name, whole + last), signal)) == len(before) + 1


@pytest.mark.slow
@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*',;\t\n\n\r"#.-é0127 ', "steps", "y", "inf", "1e999", "r,l,t\n", OWN])).map(
        "".join
    )
)
def test_no_text_crashes_the_reader(tmp_path_factory, text):
    path = write(tmp_path_factory.getbasetemp() / "any.csv", text)
    with suppress(UnreadableLogError):
        for table in read_csv_log(path).tables:
            assert len({len(column) for column in [*table.signals.values(), *table.counters.values()]}) == 1


@pytest.mark.parametrize(
    ("note", "ending"), [(b"ok", b""), (b"ok", b"50000,ok,5"), (b"caf\xe9", b"50000,"), (b'"a\nb"', b"\0\0")]
)
def test_a_long_file_is_read_whole_whatever_its_middle_and_end(tmp_path, note, ending):
    rows = [b"%d,%s,%d\n" % (i, note if i == 25_000 else b"ok", i) for i in range(50_000)]
    [table] = read_csv_log(write(tmp_path / "log.csv", b"".join([b"steps,note,y\n", *rows, ending]))).tables
    assert table.signals["y"].tolist() == table.counters["steps"].tolist() == list(range(50_000))


@pytest.mark.parametrize(
    ("above", "cut", "whole"),
    [("98", "12", "122"), ("9", "12", "12.5"), ("0.25", "0.1", "0.125"), ("2.5e-05", "1.25", "1.25e-05")],
)
def test_a_last_cell_that_may_still_grow_waits_for_its_line_end(tmp_path, above, cut, whole):
    start = f"steps,episodes,y\n5000,37,1\n6000,38,{above}\n6100,39,"
    path = write(tmp_path / "log.csv", start + cut)
    assert list(points_of(path)) == [5000, 6000]
    assert final_scores(load_groups(path))[0].mean == float(above)
    assert "add a line end" in list_warnings(load_groups(path))[0]
    assert points_of(write(path, f"{start}{whole}\n"))[6100] == float(whole)


@pytest.mark.parametrize("text", ['steps,y\n1,"1"\n2,"12"', "steps,y,phase\n1,1,warm\n2,12,hot"])
def test_a_last_row_without_a_line_end_counts_if_its_numbers_are_whole(tmp_path, text):
    assert points_of(write(tmp_path / "log.csv", text)) == {1: 1, 2: 12}


def test_own_logs(tmp_path):
    write(tmp_path / "seed-0/log.csv", OWN)
    assert available_axes(load_groups(tmp_path)) == ["steps", "iterations", "time"]
    assert list(curves_of(tmp_path)) == ["train/loss", "holdout/hr_at_10"]
    assert points_of(tmp_path, "holdout/hr_at_10", "time") == {0.9: 0.125}


def test_coachs_mean_is_the_signal(tmp_path):
    write(tmp_path / "a.csv", "Episode #,Loss/Mean,Loss/Min,Loss/Minibatch,Q/Max\n1,2,1,64,5\n")
    means = {name: curve.mean[0] for name, curve in curves_of(tmp_path).items()}
    assert means == {"Loss/Mean": 2, "Loss/Minibatch": 64, "Q/Max": 5}


def test_parallel_monitors_merge_by_time(tmp_path):
    write(tmp_path / "0.monitor.csv", '#{"t_start": 100.0, "env_id": "E"}\nr,l,t\r\n1,10,1\r\n3,30,9\r\n')
    write(tmp_path / "1.monitor.csv", '#{"t_start": 105.0, "env_id": "E"}\nr,l,t\r\n2,20,0.5\r\n')
    assert points_of(tmp_path, "r") == {10: 1, 30: 2, 60: 3}
    assert points_of(tmp_path, "r", "time") == {1: 1, 5.5: 2, 9: 3}


def test_an_evaluation_monitor_is_not_mixed_with_training(tmp_path):
    write(tmp_path / "run/monitor.csv", '#{"t_start": 1}\nr,l,t\n1,10,1\n')
    write(tmp_path / "run/eval/monitor.csv", '#{"t_start": 1}\nr,l,t\n9,10,1\n')
    assert (points_of(tmp_path, "r"), points_of(tmp_path, "eval/r")) == ({10: 1}, {10: 9})


def test_a_d3rlpy_folder_is_one_run_with_a_signal_for_each_file(tmp_path):
    write(tmp_path / "loss.csv", "1,100,0.5\n2,200,0.25\n")
    write(tmp_path / "environment.csv", "2,200,7\n")
    write(tmp_path / "params.json", "{}")
    assert len(load_groups(tmp_path)[0].runs) == 1
    assert points_of(tmp_path, "loss", "step") == {100: 0.5, 200: 0.25}
    assert points_of(tmp_path, "environment", "epochs") == {2: 7}


def test_tunes_json_is_preferred_unless_it_is_corrupt(tmp_path):
    common = {"time_total_s": 1, "pid": 4242, "done": False, "config": {"lr": 0.1}, "y": 1}
    results = [
        common | {"training_iteration": 1},
        common | {"training_iteration": 2, "time_total_s": 2, "late": {"score": 5}},
    ]
    write(tmp_path / "result.json", "".join(json.dumps(result) + "\n" for result in results))
    write(tmp_path / "progress.csv", TUNE + "1,1,4242,h,a,{},3\n")
    assert {name: curve.mean[0] for name, curve in curves_of(tmp_path).items()} == {"y": 1, "late/score": 5}
    write(tmp_path / "result.json", "not json\n")
    assert points_of(tmp_path) == {1: 3}


def test_a_column_with_another_decimal_mark_is_left_out_by_name(tmp_path):
    path = write(tmp_path / "log.csv", "step;val_acc;loss;sizes\n1;0,25;2.5;64,64\n2;0,5;0.5;64,64\n")
    (warning,) = list_warnings(load_groups(path))
    assert "the column 'val_acc', which has decimal commas" in warning
