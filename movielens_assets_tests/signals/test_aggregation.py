import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from movielens_assets.signals import SignalsError, available_axes, final_scores, list_warnings, load_groups
from movielens_assets_tests.signals.logs import curves_of, points_of, write, write_run

STATISTICS = ["x", "mean", "std", "min", "max", "n", "median", "ci_low", "ci_high"]


def test_the_last_point_is_kept(tmp_path):
    write_run(tmp_path / "a.csv", range(4), [0, 1, 2, 100])
    assert points_of(tmp_path) == {0: 0, 1: 1, 2: 2, 3: 100}


def test_a_sparse_run_is_interpolated(tmp_path):
    write_run(tmp_path / "a.csv", [0, 4], [0, 8])
    write_run(tmp_path / "b.csv", range(5), [0] * 5)
    curve = curves_of(tmp_path)["y"]
    assert (curve.max.tolist(), curve.n.tolist()) == ([0, 2, 4, 6, 8], [2] * 5)


@pytest.mark.parametrize(
    ("xs", "ys", "n"),
    [([3, 4], [10, 10], [1, 1, 1, 2, 2]), (range(5), ["", "", 10, 10, ""], [1, 1, 2, 2, 1])],
)
def test_a_run_has_no_value_outside_what_it_logged(tmp_path, xs, ys, n):
    write_run(tmp_path / "a.csv", xs, ys)
    write_run(tmp_path / "b.csv", range(5), [20] * 5)
    curve = curves_of(tmp_path)["y"]
    assert curve.n.tolist() == n
    assert curve.mean.tolist() == [{1: 20, 2: 15}[count] for count in n]


def test_x_may_be_fractional(tmp_path):
    write_run(tmp_path / "a.csv", [0.5, 1.5, 2.5], [1, 2, 3], "x,y")
    assert points_of(tmp_path) == {0.5: 1, 1.5: 2, 2.5: 3}


def test_corrupt_files_are_skipped_and_named(tmp_path):
    write_run(tmp_path / "a.csv", [0], [1])
    write(tmp_path / "b.csv", bytes(range(256)))
    write(tmp_path / "c.csv", "steps,y\n1,2,3,4\n5\n")
    write_run(tmp_path / "d.csv", [0], [3])
    curve = curves_of(tmp_path)["y"]
    assert (curve.mean.tolist(), curve.n.tolist()) == ([2], [2])
    first, second = list_warnings(load_groups(tmp_path))
    assert "b.csv: skipped" in first
    assert "c.csv: skipped" in second


def test_the_order_of_a_short_and_a_long_run_is_immaterial(tmp_path):
    for group, short, long in ["1ab", "2ba"]:
        write_run(tmp_path / group / f"{short}.csv", range(2), [0.1, 0.2])
        write_run(tmp_path / group / f"{long}.csv", range(4), [0.7] * 4)
    one, other = curves_of(tmp_path / "1")["y"], curves_of(tmp_path / "2")["y"]
    assert one.n.tolist() == [2, 2, 1, 1]
    for name in STATISTICS:
        assert_array_equal(getattr(one, name), getattr(other, name))


def test_a_repeated_x_is_averaged(tmp_path):
    write_run(tmp_path / "a.csv", [1, 1], [1, 9])
    assert points_of(tmp_path) == {1: 5}
    assert list_warnings(load_groups(tmp_path)) == []


def test_later_rows_replace_the_overlap_after_a_restart(tmp_path):
    write_run(tmp_path / "a.csv", [1, 2, 3, 4, 3, 5], [1, 1, 1, 1, 7, 9])
    assert points_of(tmp_path) == {1: 1, 2: 1, 3: 7, 5: 9}
    [warning] = list_warnings(load_groups(tmp_path))
    assert "a.csv: steps goes back to 3, as after a restart" in warning


def test_a_restart_also_drops_the_abandoned_evaluation(tmp_path):
    write(tmp_path / "a.csv", "steps,loss,y\n1,5,1\n2,5,\n3,5,99\n2,4,\n3,4,\n4,4,2\n")
    assert points_of(tmp_path) == {1: 1, 4: 2}


@pytest.mark.parametrize("rate", ["", "0.1"])
def test_a_restart_is_judged_for_each_signal(tmp_path, rate):
    rows = ["49,0.9,", "0,,0.8", "99,0.5,", "1,,0.6"]
    write(tmp_path / "a.csv", "step,train_loss,valid_loss,lr\n" + "".join(f"{row},{rate}\n" for row in rows))
    assert points_of(tmp_path, "train_loss") == {49: 0.9, 99: 0.5}
    assert points_of(tmp_path, "valid_loss") == {0: 0.8, 1: 0.6}
    assert [text.endswith("overlap in lr.") for text in list_warnings(load_groups(tmp_path))] == [
        True
    ] * bool(rate)


def test_signals_that_count_steps_differently_still_restart(tmp_path):
    write(tmp_path / "a.csv", "step,y,z\n49,1,\n0,,1\n99,2,\n1,,2\n149,3,\n99,7,\n2,,3\n")
    assert (points_of(tmp_path), points_of(tmp_path, "z")) == ({49: 1, 99: 7}, {0: 1, 1: 2, 2: 3})


def test_rows_sorted_newest_first_are_no_restarts(tmp_path):
    write_run(tmp_path / "a.csv", [3, 2, 1], [30, 20, 10])
    assert points_of(tmp_path) == {1: 10, 2: 20, 3: 30}


def test_buckets_keep_spikes_whatever_the_size_of_x(tmp_path):
    ys = np.zeros(100_000)
    ys[54_321], ys[777] = 1000, -5
    write_run(tmp_path / "a.csv", np.arange(100_000) * 10**10, ys)
    curve = curves_of(tmp_path)["y"]
    assert 4900 < len(curve.x) <= 5000
    assert (curve.max.max(), curve.min.min()) == (1000, -5)
    assert curve.x[curve.max.argmax()] == pytest.approx(54_321e10, abs=11e10)
    assert curve.x[[0, -1]].tolist() == [0, 99_999e10]


def test_buckets_neither_lose_nor_stretch_a_short_run(tmp_path):
    write_run(tmp_path / "long.csv", range(30_000), range(30_000))
    write_run(tmp_path / "short.csv", [100.25, 100.75], [-1, -1])
    curve = curves_of(tmp_path)["y"]
    assert curve.x[curve.n == 2].tolist() == [100.25, 100.75]
    assert_allclose(curve.mean[curve.n == 1], curve.x[curve.n == 1], atol=3)


@pytest.mark.parametrize("rows", [40, 6000, 60_000])
def test_each_bucket_holds_its_nearest_rows_or_lies_between_rows(tmp_path, rows):
    random = np.random.default_rng(rows)
    xs, ys = np.sort(random.uniform(0, 1e7, rows)), random.normal(size=rows)
    write_run(tmp_path / "a.csv", xs, ys)
    write_run(tmp_path / "zero.csv", np.linspace(xs[0], xs[-1], 9000), [0] * 9000)
    curve = curves_of(tmp_path)["y"]
    nearest = pd.Index(curve.x).get_indexer(xs, method="nearest")
    buckets = pd.Series(ys).groupby(nearest).agg(["mean", "min", "max"]).reindex(range(len(curve.x)))
    buckets = buckets.apply(lambda column: column.fillna(pd.Series(np.interp(curve.x, xs, ys))))
    assert_allclose(curve.mean, buckets["mean"] / 2, atol=1e-9)
    assert_allclose([curve.min, curve.max], [buckets["min"].clip(upper=0), buckets["max"].clip(0)], atol=1e-9)


def test_workers_are_averaged_before_runs(tmp_path):
    for name, y in [("one/a.csv", 1), ("one/b.csv", 1), ("two/a.csv", 3)]:
        write_run(tmp_path / name, [0], [y])
    curve = curves_of(tmp_path)["y"]
    assert (curve.mean.tolist(), curve.n.tolist()) == ([2], [2])


runs = st.dictionaries(st.integers(0, 30), st.floats(-1e3, 1e3), min_size=1, max_size=8)


@given(st.lists(st.lists(runs, min_size=1, max_size=2), min_size=1, max_size=4))
def test_statistics_equal_those_of_pandas_and_scipy(group):
    with tempfile.TemporaryDirectory() as folder:
        for run, workers in enumerate(group):
            for worker, points in enumerate(workers):
                write_run(Path(folder, str(run), f"{worker}.csv"), *zip(*sorted(points.items()), strict=True))
        curve = curves_of(folder)["y"]
    series = {(run, i): pd.Series(w) for run, workers in enumerate(group) for i, w in enumerate(workers)}
    frame = pd.concat(series, axis=1).sort_index().interpolate("index", limit_area="inside")
    by_run = frame.T.groupby(level=0).mean()
    expected = by_run.agg(["mean", "std", "min", "max", "count", "median"]).T.rename(columns={"count": "n"})
    margin = stats.t.ppf(0.975, expected["n"] - 1) * by_run.sem()
    expected = expected.assign(x=frame.index, ci_low=by_run.mean() - margin, ci_high=by_run.mean() + margin)
    for name in STATISTICS:
        assert_allclose(getattr(curve, name), expected[name], atol=1e-8, err_msg=name)


def test_final_scores_count_every_run_at_its_own_end(tmp_path):
    write_run(tmp_path / "a.csv", [1, 2, 3], [0, 4, ""])
    write_run(tmp_path / "b.csv", range(20), [0] * 18 + [2, 8])
    [score] = final_scores(load_groups(tmp_path))
    assert (score.mean, score.n, score.min, score.max, score.tail_mean) == (6, 2, 4, 8, 4.5)
    assert (score.first_end, score.last_end) == (2, 19)
    assert score.ci_high == pytest.approx(6 + 12.7062 * 2, abs=1e-3)  # t for one degree of freedom


@pytest.mark.parametrize(
    ("x", "first"),
    [
        (None, 100),
        ("steps", 100),
        ("Total steps", 100),
        ("episodes", 1),
        ("time", 0.5),
        ("ER #Transitions", 7),
    ],
)
def test_x_is_an_axis_or_a_column(tmp_path, x, first):
    write(
        tmp_path / "a.csv",
        "Episode #,Total steps,Wall-Clock Time,ER #Transitions,y\n1,100,0.5,7,3\n2,200,1,9,4\n",
    )
    assert points_of(tmp_path, x=x)[first] == 3


def test_an_episodes_own_steps_and_time_are_signals(tmp_path):
    write(tmp_path / "a.csv", "episode,steps,time,y\n1,30,3,1\n2,10,1,2\n3,50,5,3\n4,20,2,4\n")
    assert available_axes(load_groups(tmp_path)) == ["episodes"]
    assert points_of(tmp_path, "steps") == {1: 30, 2: 10, 3: 50, 4: 20}


def test_rows_are_the_axis_where_there_is_no_other(tmp_path):
    write(tmp_path / "a.csv", "y\n5\n3\n")
    assert points_of(tmp_path) == {1: 5, 2: 3}


def test_a_missing_axis_is_named(tmp_path):
    write_run(tmp_path / "a.csv", [1], [1])
    write_run(tmp_path / "b.csv", [1], [3], "epoch,y")
    groups = load_groups({"g": tmp_path})
    assert list_warnings(groups, "epochs") == ["g: a.csv: left out, for lack of the x axis 'epochs'."]
    with pytest.raises(SignalsError, match=r"named 'frames2'\. The axes are steps, epochs"):
        final_scores(groups, "frames2")
