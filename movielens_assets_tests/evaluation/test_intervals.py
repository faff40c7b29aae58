"""Intervals, paired differences, and the verdict that follows from them."""

import json

import numpy as np
import pytest

from movielens_assets import evaluate
from movielens_assets.evaluation.bootstrap import FEWEST_USERS, Bootstrap
from movielens_assets.evaluation.options import SLICES
from movielens_assets.simulator.fidelity import Fidelity
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain


def constant(batch):
    return np.zeros((len(batch), batch.action_count))


def test_intervals_and_differences_equal_a_plain_bootstrap_over_the_users_own_scores(crowd):
    result = evaluate(crowd, {"markov": "markov", "again": "markov", "popularity": "popularity"})
    users = result.per_user.query("slice == 'all'").pivot(index=["user_id", "steps"], columns="policy")[
        "hr_at_10"
    ]
    steps = users.index.get_level_values("steps").to_numpy()
    drawn = np.random.default_rng(1).integers(len(users), size=(20_000, len(users)))
    tables = [result.table.query("policy == 'markov'"), result.difference("markov", "popularity")]

    for means, table in zip([users["markov"], users["markov"] - users["popularity"]], tables, strict=True):
        hits = means.to_numpy() * steps
        expected = np.percentile(hits[drawn].sum(axis=1) / steps[drawn].sum(axis=1), [2.5, 97.5])
        (row,) = table.query("slice == 'all' and metric == 'hr_at_10'").itertuples()
        assert row.value == pytest.approx(hits.sum() / steps.sum())
        assert [row.low, row.high] == pytest.approx(expected, abs=np.ptp(expected) / 12)
    nothing = result.difference("markov", "again").query("slice == 'all'")
    assert not nothing[["value", "low", "high"]].to_numpy().any()
    assert result.table.dropna().eval("low <= value <= high").all()


def test_grouping_many_users_keeps_the_intervals_width():
    values = np.random.default_rng(0).normal(size=(12_000, 1))
    (estimate,) = Bootstrap(len(values)).ratios(values, np.ones_like(values))
    assert np.ptp(estimate.interval) == pytest.approx(2 * 1.96 / len(values) ** 0.5, rel=0.1)


def test_intervals_cover_nine_times_in_ten_with_the_fewest_users_that_get_one():
    """As in real logs, users differ widely in their numbers of steps and in how predictable they are."""
    random = np.random.default_rng(0)
    steps = np.ceil(random.lognormal(3, 1, (FEWEST_USERS, 2000)))
    hits = random.binomial(steps.astype(int), random.beta(2, 14, steps.shape))

    low, high = np.transpose([each.interval for each in Bootstrap(FEWEST_USERS).ratios(hits, steps)])

    assert np.mean((low <= 2 / 16) & (high >= 2 / 16)) >= 0.9
    assert not Bootstrap(FEWEST_USERS - 1).ratios(hits[1:, :1], steps[1:, :1])[0].has_interval


def test_each_slice_and_metric_has_an_interval_only_if_it_has_enough_users(crowd):
    result = evaluate(crowd, ["markov"])
    users = result.per_user.groupby("slice").count()

    for row in result.table.itertuples():
        count = users.loc[row.slice, "user_id" if row.metric == "coverage" else row.metric]
        assert np.isnan([row.low, row.high]).tolist() == [count < FEWEST_USERS] * 2
    assert users.loc["new_users", "user_id"] < FEWEST_USERS <= users.loc["all", "user_id"]
    assert "too few" not in " ".join(result.warnings(["all"]))
    assert "too few for an interval" in " ".join(result.warnings(SLICES))


@pytest.fixture(scope="module")
def five_users(tmp_path_factory):
    folder = tmp_path_factory.mktemp("five")
    lines = ["user_id,movie_id,rating,timestamp,propensity"]
    for user in range(1, 6):
        for day in range(50):
            lines.append(f"{user},{day * user % 7},{1 + (day + user) % 5},{JANUARY_2001 + day * DAY},0.2")
    (folder / "ratings.csv").write_text("\n".join(lines))
    return build_plain(folder / "store", folder / "ratings.csv", "2001-01")


@pytest.mark.parametrize("protocol", ["holdout", "leave-last-out", "simulator", "off-policy"])
def test_five_users_are_said_to_be_too_few_under_every_protocol(five_users, protocol):
    result = evaluate(five_users, protocol=protocol).against("popularity")

    assert result.table["value"].notna().all()
    assert result.table[["low", "high"]].isna().all(axis=None)
    assert (
        json.loads(json.dumps(result.scores, allow_nan=False))["markov"][f"{result.metrics[0]}_low"] is None
    )
    assert "too few for an interval" in " ".join(result.text().split())
    assert "[" not in result.text()
    assert "clearly" not in result.verdict


def test_the_fidelity_report_gives_five_users_no_interval(five_users):
    report = repr(Fidelity.of(five_users.simulator(), five_users.holdout()))
    assert "too few users" in report
    assert "[" not in report


def test_the_verdict_goes_by_the_paired_interval_of_the_best_two(crowd, tangled):
    result = evaluate(crowd, {"flat": constant, "popularity": "popularity"}).against("flat")
    best = result.scores["popularity"]["hr_at_10"]
    assert result.verdict == f"HR@10: popularity ({best:.4f}) is best, clearly above flat (0.0000)."
    assert repr(result).splitlines()[0] == result.verdict

    twins = evaluate(crowd, {"flat": constant, "a": "popularity", "b": "popularity"})
    assert twins.verdict == f"HR@10: a ({best:.4f}) is not clearly above b ({best:.4f})."
    assert evaluate(crowd, ["popularity"]).verdict == f"HR@10: popularity ({best:.4f})."
    assert evaluate(tangled[0]).verdict.endswith("Too few users to tell.")


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_the_text_fits_the_terminal_and_loses_no_figure(crowd, monkeypatch, columns):
    result = evaluate(crowd).against("popularity")
    monkeypatch.setenv("COLUMNS", str(columns))

    text = result.text(SLICES)

    assert max(map(len, text.splitlines())) <= columns
    assert all(f"{value:.4f}" in text for value in result.table["value"])
