import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from movielens_assets import evaluate
from movielens_assets.common.errors import MovieLensError, PolicyError
from movielens_assets.evaluation import ranking
from movielens_assets.evaluation.baselines import Baselines
from movielens_assets.evaluation.options import BASELINES
from movielens_assets.evaluation.ranking import highest, scores_of, top_actions
from movielens_assets.evaluation.result import Evaluation
from movielens_assets_tests.building import build_plain, write_log
from movielens_assets_tests.evaluation.plain import (
    FEBRUARY,
    MARCH,
    plain_baselines,
    plain_metrics,
    plain_steps,
    tangled_ratings,
)

KS = (1, 3, 10, 100)


@pytest.fixture(autouse=True)
def several_calls_a_file(monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_ROWS", 32)
    monkeypatch.setattr(ranking, "_SCORES_FOR_A_THREAD", 1000)


def figures(result, policy):
    rows = result.table.query("policy == @policy")
    return dict(zip(zip(rows["slice"], rows["metric"], strict=True), rows["value"], strict=True))


def histories(episodes, stop=None):
    return [
        list(zip(each.movie_ids.tolist(), each.timestamps.tolist(), strict=True))[:stop] for each in episodes
    ]


def held_out_states(episodes):
    holdout = episodes.holdout()
    return [holdout.state_space.before(steps, steps.rows) for steps in holdout.histories()]


@pytest.mark.parametrize(("until", "stop"), [(None, math.inf), ("2001-02", MARCH)])
def test_every_metric_and_slice_equals_a_plain_computation(tangled, until, stop):
    snapshot, whole = tangled
    movies, steps = snapshot.encoders.movie_encoder.movie_ids, list(plain_steps(whole, FEBRUARY, stop))
    plain = plain_baselines(histories(snapshot), movies)
    # Many ties, and a different order for each length of history.
    plain["mine"] = lambda known: {movie: (code * len(known)) % 17 for code, movie in enumerate(movies, 1)}

    def mine(batch):
        return np.outer([len(known) for known in batch.histories], np.arange(batch.action_count)) % 17

    result = evaluate(snapshot, {name: name for name in plain} | {"mine": mine}, KS, until)

    for name, score in plain.items():
        assert figures(result, name) == pytest.approx(plain_metrics(steps, score, movies, KS)), name
    assert len(figures(result, "mine")) == 5 * 5 * len(KS)
    assert result.scores["mine"]["steps"] == len(steps) > 100
    assert result.scores["mine"]["unseen_share"] == np.mean([step.movie not in movies for step in steps]) > 0
    assert result.steps["new_visit"] == sum(step.new_visit for step in steps)


@pytest.mark.parametrize("same_time", ["hidden", "visible"])
def test_leave_last_out_against_all_movies_equals_a_plain_computation(tangled, tmp_path, same_time):
    episodes = build_plain(tmp_path, tangled[0].store.info().source, same_time=same_time, repeats="exclude")
    movies = episodes.encoders.movie_encoder.movie_ids
    steps = [step for step in plain_steps(episodes, hidden=same_time == "hidden") if step.is_last]
    expected = plain_metrics(steps, plain_baselines(histories(episodes, -1), movies)["markov"], movies, [10])

    result = evaluate(episodes, ["markov"], protocol="leave-last-out", negatives="all")

    by_visit = [key for key in expected if not key[0].endswith("users")]
    assert [figures(result, "markov")[key] for key in by_visit] == pytest.approx(
        [expected[key] for key in by_visit]
    )
    assert result.scores["markov"]["leaks_future"]
    # The holdout hides ratings of the same time, whatever the recipe.
    january = build_plain(
        tmp_path, tangled[0].store.info().source, "2001-01", same_time=same_time, repeats="exclude"
    )
    assert evaluate(january).scores == evaluate(tangled[0]).scores


def test_sampled_negatives_are_that_many_movies_that_the_user_never_rated(tangled):
    whole = tangled[1]
    rated = {episode.user_id: episode.actions for episode in whole}
    fresh = np.mean([step.movie not in step.known for step in plain_steps(whole) if step.is_last])

    def knows_all(batch):
        return [np.isin(np.arange(batch.action_count), rated[user]) for user in batch.user_ids]

    policies = {"knows_all": knows_all, "constant": lambda batch: np.zeros(batch.allowed.shape)}
    scores = evaluate(whole, policies, (1, 5, 6), protocol="leave-last-out", negatives=5).scores

    assert scores["knows_all"]["hr_at_1"] == scores["constant"]["hr_at_6"] == pytest.approx(fresh)
    assert scores["constant"]["hr_at_5"] == 0
    assert scores["constant"]["coverage_at_5"] is None


@pytest.mark.parametrize("name", BASELINES[1:])
@pytest.mark.parametrize("k", [1, 5, 70])
def test_a_baselines_shortlist_is_the_top_of_its_scores(tangled, name, k):
    policy = Baselines(tangled[0].state_space)[name]
    for batch in held_out_states(tangled[0]):
        np.testing.assert_equal(top_actions(policy, batch, k), top_actions(policy.__call__, batch, k))


def test_knn_sums_the_cosines_of_the_last_ten_movies(tangled):
    snapshot = tangled[0]
    rated = np.array([np.isin(np.arange(snapshot.action_space.n), each.actions) for each in snapshot], float)
    unit = rated / np.maximum(np.linalg.norm(rated, axis=0), 1)
    cosines = unit.T @ unit * (1 - np.eye(rated.shape[1]))
    batch = held_out_states(snapshot)[0]
    expected = [cosines[known[-10:]].sum(axis=0) for known in batch.histories]
    np.testing.assert_allclose(
        np.maximum(Baselines(snapshot.state_space)["knn"](batch), 0), expected, rtol=1e-5
    )


def test_random_is_uniform_over_the_allowed_actions(tangled):
    batch = tangled[0].states([next(iter(tangled[0])).user_id])[[0] * 4000]
    policy, allowed = Baselines(batch.space)["random"], batch.allowed[0]
    shares = np.bincount(top_actions(policy, batch, 1)[0][:, 0], minlength=len(allowed)) / len(batch)
    np.testing.assert_allclose(shares, allowed / allowed.sum(), rtol=0.4)
    np.testing.assert_allclose(np.exp(scores_of(policy, batch[:1]))[0], allowed)


def test_a_state_is_scored_once_and_the_policys_array_is_left_alone(tangled):
    kept, asked = np.ones((32, tangled[0].action_space.n)), []

    def policy(batch):
        asked.extend(zip(batch.user_ids, map(len, batch.histories), strict=True))
        return kept[: len(batch)]

    result = evaluate(tangled[0], {"constant": policy})

    assert len(asked) == len(set(asked)) == len({(s.user, s.time) for s in plain_steps(tangled[1], FEBRUARY)})
    assert (kept == 1).all()
    assert result.scores["constant"]["hr_at_10"] == 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (
            lambda batch: np.where(batch.allowed, 1, np.nan),
            "Can't score mine. .* NaN, first for user .* action 0",
        ),
        (lambda batch: np.where(batch.allowed & (batch.allowed.cumsum(1) == 20), np.nan, 1), "returned NaN"),
        (lambda batch: batch.allowed[:, 1:], r"shape \(\d+, \d+\).*code 0 included. It returned shape"),
        (lambda batch: batch.allowed[0], r"It returned shape \(\d+,\)"),
        (lambda batch: None, "must return numbers.*not NoneType"),
        (lambda batch: [[1], [1, 2]], "rows differ in length"),
        (np.ones(3), "must name a callable"),
        ("populrity", "no policy 'populrity'.*popularity"),
        ("no_such_module:policy", "Can't import the policy no_such_module:policy"),
        ([], "at least one policy"),
    ],
)
def test_a_wrong_policy_gets_a_message(tangled, policy, message):
    with pytest.raises(PolicyError, match=message):
        evaluate(tangled[0], {"mine": policy})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": (0,)}, "k must be whole numbers"),
        ({"until": "2001-01"}, "can't end with 2001-01"),
        ({"negatives": 100}, "Only the protocol leave-last-out"),
        ({"protocol": "leave-last-out", "negatives": "some"}, "negatives must be all"),
        ({"protocol": "leave-last-out", "until": "2001-02"}, "no holdout"),
        ({"protocol": "other"}, "protocol can't be 'other'.*holdout"),
        ({"patients": 3}, "no option patients"),
        ({"policies": ["knn"], "baselines_only": True}, "Either name policies"),
    ],
)
def test_a_wrong_option_gets_a_message(tangled, options, message):
    with pytest.raises(MovieLensError, match=message):
        evaluate(tangled[0], **options)


def test_a_holdout_is_scored_as_it_is_handed_over(tangled, monkeypatch):
    snapshot = tangled[0]
    expected = evaluate(snapshot, until="2001-02").scores
    holdout, whole = snapshot.holdout("2001-02"), snapshot.holdout()
    assert evaluate(whole, until="2001-02").scores == expected

    monkeypatch.setattr(type(snapshot), "holdout", pytest.fail)
    assert evaluate(holdout, temperature=None).scores == expected


@pytest.mark.parametrize("scale", [[0, 25, 50, 75, 100], [0.1, 0.2, 0.3, 0.4, 0.5], [-2, -1, 1.4, 1.5, 2]])
def test_liked_means_the_same_on_every_scale(tangled, tmp_path, scale):
    ratings = tangled_ratings()
    source = write_log(tmp_path / "log", ratings.assign(rating=np.take(scale, ratings.rating - 1)))
    scores = evaluate(build_plain(tmp_path / "store", source, "2001-01", repeats="exclude")).scores["markov"]
    in_stars = evaluate(tangled[0]).scores["markov"]
    assert scores["liked_hr_at_10"] == in_stars["liked_hr_at_10"] != in_stars["hr_at_10"]


def test_seeds_are_averaged_and_a_result_is_stored_whole(crowd, tmp_path):
    snapshot, baselines = crowd, Baselines(crowd.state_space)
    seeds = {name: baselines[name] for name in ("popularity", "markov")}
    result = evaluate(snapshot, seeds | {"=both": list(seeds.values())})
    values, both = [result.scores[name]["hr_at_10"] for name in seeds], result.scores["=both"]
    result.save(snapshot.store, "evaluation")
    result.to_csv(tmp_path / "table.csv")

    assert (both["hr_at_10"], both["hr_at_10_std"]) == pytest.approx(
        (np.mean(values), np.std(values, ddof=1))
    )
    opened = Evaluation.open(snapshot.store, "evaluation", result.version)
    assert opened.scores == result.scores
    pd.testing.assert_frame_equal(opened.per_user, result.per_user)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "table.csv"), result.table.replace("=both", "'=both")
    )


@pytest.mark.slow
def test_it_needs_neither_dagster_nor_ray_and_writes_nothing(tangled):
    store = tangled[0].store.folder
    before = set(store.rglob("*"))
    code = (
        f"import sys, movielens_assets as m; e = m.load_episodes({str(store)!r}, '2001-01'); m.evaluate(e); "
        "e.holdout().to_pandas(); print(*{'dagster', 'ray', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == []
    assert set(store.rglob("*")) == before


@pytest.mark.parametrize("width", [1, 11, 12, 13, 14, 44, 300, 3707, 60_161])
def test_the_highest_scores_are_those_of_a_full_sort(width):
    random = np.random.default_rng(width)
    scores = np.vstack([random.random((20, width)), random.integers(0, 5, (5, width)), np.arange(width)])
    scores[random.random(scores.shape) < 0.2] = -np.inf
    columns = highest(scores, 11)
    assert all(len(set(row)) == len(row) for row in columns)
    np.testing.assert_equal(np.sort(np.take_along_axis(scores, columns, 1)), np.sort(scores)[:, -11:])


@pytest.mark.realdata
def test_ml_1m_baselines(real_data, tmp_path, monkeypatch):
    monkeypatch.undo()
    scores = evaluate(build_plain(tmp_path, real_data / "movielens" / "ml-1m", "2000-12")).scores
    overall, new_visit = (scores["popularity"]["slices"][name] for name in ("all", "new_visit"))
    assert (round(overall["hr_at_10"], 3), overall["steps"]) == (0.039, 63_244)
    assert (round(new_visit["hr_at_10"], 3), new_visit["steps"]) == (0.051, 8332)
    assert scores["markov"]["hr_at_10"] == pytest.approx(0.100, abs=0.001)


@pytest.mark.realdata
def test_leave_last_out_meets_sasrecs_popularity_baseline(real_data, tmp_path):
    keys = {"min_user_ratings": 5, "min_movie_ratings": 5, "ties": "file"}
    episodes = build_plain(tmp_path, real_data / "movielens" / "ml-1m", **keys)
    scores = evaluate(episodes, ["popularity"], protocol="leave-last-out").scores
    assert scores["popularity"]["hr_at_10"] == pytest.approx(0.433, abs=0.02)
