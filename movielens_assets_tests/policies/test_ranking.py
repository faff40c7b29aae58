import math
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from movielens_assets.evaluation.ranking import all_but_sampled, highest, measure
from movielens_assets.months import month_end
from movielens_assets.observations.steps import Steps, last_of_each
from movielens_assets_tests.building import build_plain
from movielens_assets_tests.policies.making import scores_of


def plain_scores(snapshot, whole, with_markov):
    """Sorts the unrated movies at every held-out step."""
    counts, followers = Counter(), defaultdict(Counter)
    for episode in snapshot:
        counts.update(episode.movie_ids.tolist())
        for before, after in pairwise(episode.movie_ids.tolist() if with_markov else []):
            followers[before][after] += 1
    popular = sorted(snapshot.encoders.movie_encoder.movie_ids, key=lambda movie: -counts[movie])
    gains, liked, shown = [], [], set()
    for episode in whole:
        movies = episode.movie_ids.tolist()
        for t in np.flatnonzero(episode.timestamps >= month_end(snapshot.as_of)):
            after, rated = followers[movies[t - 1] if t else None], set(movies[:t])
            top = sorted((movie for movie in popular if movie not in rated), key=lambda m: -after.get(m, 0))[
                :10
            ]
            shown.update(top)
            gains.append(1 / math.log2(top.index(movies[t]) + 2) if movies[t] in top else 0)
            liked += [movies[t] in top] * int(episode.ratings[t] >= 4)
    return {
        "hr_at_10": np.mean(np.array(gains) > 0),
        "ndcg_at_10": np.mean(gains),
        "liked_hr_at_10": np.mean(liked),
        "coverage": len(shown) / len(popular),
        "steps": len(gains),
    }


@pytest.fixture(scope="module")
def snapshot_and_whole(tmp_path_factory):
    store = tmp_path_factory.mktemp("ranking")
    return [build_plain(store, "demo", month, bucket_rows=12_000) for month in ("2023-11", None)]


@pytest.fixture(scope="module")
def steps(snapshot_and_whole):
    return Steps.of(pa.concat_tables(snapshot_and_whole[1].tables()))


@pytest.mark.parametrize("baseline", ["popularity", "markov"])
def test_baselines_equal_a_plain_computation(snapshot_and_whole, baseline):
    expected = plain_scores(*snapshot_and_whole, with_markov=baseline == "markov")
    found = scores_of(snapshot_and_whole[0])[baseline]
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_a_scorer_without_an_opinion_never_hits(steps, value):
    metrics = measure(lambda _, rows: np.full((len(rows), 400), value), [(steps, steps.rows[:50])], 400)
    assert metrics["hr_at_10"] == metrics["ndcg_at_10"] == 0


@pytest.mark.parametrize("width", [1, 11, 12, 13, 14, 44, 300, 3707, 60_161])
def test_the_highest_scores_are_those_of_a_full_sort(width):
    random = np.random.default_rng(width)
    scores = np.vstack([random.random((20, width)), random.integers(0, 5, (5, width)), np.arange(width)])
    scores[random.random(scores.shape) < 0.2] = -np.inf
    columns = highest(scores, 11)
    assert all(len(set(row)) == len(row) for row in columns)
    np.testing.assert_equal(np.sort(np.take_along_axis(scores, columns, 1)), np.sort(scores)[:, -11:])


def test_in_a_short_catalogue_rated_and_unseen_movies_still_miss():
    actions, zeros = np.array([1, 1, 0, 2]), np.zeros(4, int)
    steps = Steps(actions, zeros, np.array([5, 5, 1, 1]), zeros, zeros, np.arange(4), zeros)
    metrics = measure(lambda _, rows: np.tile([9.0, 2, 1, 3], (len(rows), 1)), [(steps, steps.rows)], 4)
    assert metrics == pytest.approx(
        {"hr_at_10": 0.5, "ndcg_at_10": 0.5 / math.log2(3), "liked_hr_at_10": 0.5, "coverage": 1}
    )


def test_negatives_are_100_uniform_draws_that_the_user_never_rated(steps):
    rows, catalogue = last_of_each(steps.user_start), np.arange(1, 900)
    ranked = ~all_but_sampled(catalogue)(steps, rows, 1000)
    for row, movies in zip(rows, ranked, strict=True):
        history = set(steps.actions[steps.user_start[row] : row + 1])
        assert set(np.flatnonzero(movies)) & history == {steps.actions[row]}
    assert set(ranked.sum(axis=1)) == {101}
    assert not ranked[:, 900:].any()
    assert ranked[:, 400:650].mean() == pytest.approx(ranked[:, 650:900].mean(), rel=0.05)


@pytest.mark.realdata
def test_ml_1m_baselines(real_data, tmp_path):
    scores = scores_of(build_plain(tmp_path, real_data / "movielens" / "ml-1m", "2000-12"))
    assert scores["popularity"]["hr_at_10"] == pytest.approx(0.040, abs=0.001)
    assert scores["markov"]["hr_at_10"] == pytest.approx(0.12, abs=0.01)


@pytest.mark.realdata
def test_leave_last_out_meets_sasrecs_popularity_baseline(real_data, tmp_path):
    keys = {"min_user_ratings": 5, "min_movie_ratings": 5, "ties": "file"}
    scores = scores_of(build_plain(tmp_path, real_data / "movielens" / "ml-1m", **keys), "leave-last-out")
    assert scores["popularity"]["hr_at_10"] == pytest.approx(0.433, abs=0.02)
    assert scores["popularity"]["leaks_future"]
