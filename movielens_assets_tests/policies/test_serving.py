import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import MovieLensError
from movielens_assets.defs.factory import build_definitions
from movielens_assets_tests.building import JANUARY_2001, QUIET, build_plain, tick_of, write_log
from movielens_assets_tests.policies.making import CHAIN, FEBRUARY, invoke, small, train

pytestmark = pytest.mark.slow

USERS = [("=1+1", "F", 18, 1, "1"), ("007", "M", 25, 2, "2"), ("-UrG64", "F", 35, 1, "3")]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Text ids, shared times, several episodes a user, and a history that is longer than any window."""
    folder, random = tmp_path_factory.mktemp("served"), np.random.default_rng(0)
    ratings = [
        (user, f"m{movie}", random.integers(1, 6), JANUARY_2001 + step // 3 * 1000 + step // 7 * 5000)
        for (user, *_), count in zip(USERS, (9, 100, 250), strict=True)
        for step, movie in enumerate(random.permutation(300)[:count])
    ]
    movies = [(f"m{movie}", f"=Film, {movie}", "Drama" if movie % 2 else "War") for movie in range(301)]
    dataset = build_plain(
        folder / "store", write_log(folder / "log", ratings, movies, USERS), session_gap_minutes=60
    )
    for algorithm in ("bc", "sasrec"):
        train(dataset, algorithm=algorithm, updates=10, width=8, learning_rate=0.05)
    return dataset


@pytest.mark.parametrize("name", ["bc", "sasrec"])
def test_a_known_user_gets_what_their_history_and_profile_get(served, name):
    policy, steps = served.policy(name), served.to_pandas()
    for user, gender, age, occupation, _ in USERS:
        own, profile = steps[steps.user_id == user], {"gender": gender, "age": age, "occupation": occupation}
        known = policy.recommend([user]).drop(columns="user_id")
        new = policy.recommend(history=own.movie_id, ratings=own.rating, profile=profile).drop(
            columns="user_id"
        )
        pd.testing.assert_frame_equal(known, new, rtol=1e-4)
        assert not np.allclose(policy.recommend(history=own.movie_id, ratings=own.rating).score, new.score)


@pytest.mark.parametrize("name", ["bc", "sasrec"])
def test_lists_are_the_softmax_over_the_unrated_movies(served, name):
    policy, steps = served.policy(name), served.to_pandas()
    lists, movies = policy.recommend(k=1000), served.movies.query("action > 0")
    assert list(lists) == ["user_id", "rank", "movie_id", "title", "score"]
    for user, *_ in USERS:
        unrated = movies[~movies.movie_id.isin(steps[steps.user_id == user].movie_id)]
        weights = np.exp(policy(served.states([user]))[0][unrated.action].astype(float))
        expected = unrated.assign(score=weights / weights.sum()).set_index("movie_id")
        rows = lists[lists.user_id == user].set_index("movie_id")
        pd.testing.assert_frame_equal(
            rows[["title", "score"]].sort_index(), expected[["title", "score"]].sort_index(), rtol=1e-3
        )
        assert rows.score.is_monotonic_decreasing
        assert rows["rank"].tolist() == list(range(1, len(unrated) + 1))
        assert policy.recommend(user, k=3).movie_id.tolist() == rows.index[:3].tolist()
    assert len(policy.recommend(history=[])) == 10
    assert policy.recommend([]).empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"user_ids": ["007", "7", "nobody"]}, "7, nobody"),
        ({"history": ["m300", "nothing"]}, "movie 'm300', 'nothing'"),
        ({"history": "m1"}, "a list of movie ids"),
        ({"history": {"m1": 5}}, "as `ratings`"),
        ({"history": [], "user_ids": ["007", "=1+1"]}, "belongs to one user"),
        ({"history": ["m1"], "user_ids": "007", "ratings": ["view"]}, "must be a number, not 'view'"),
        ({"history": ["m1"], "user_ids": "007", "times": [1.7e12]}, "must be Unix seconds"),
        ({"history": [], "ratings": [3]}, "0, not 1"),
        ({"history": [], "profile": {"sex": "F"}}, "gender.* and no 'sex'"),
        ({"history": [], "profile": {"gender": "f"}}, "No user has the gender 'f'"),
        ({"profile": {"gender": "F"}}, "need a history"),
        ({"k": 0}, "k must be"),
    ],
)
def test_mistakes_are_named(served, arguments, message):
    with pytest.raises(MovieLensError, match=message):
        served.policy().recommend(**arguments)


def test_the_command_writes_everyones_lists_with_text_kept_inert(served, tmp_path):
    expected = served.policy("sasrec").recommend(k=2)
    arguments = ["--policy", "sasrec", "--top", 2, "--store", served.store.url]
    printed = invoke("recommend", "--all", "--json", "--out", tmp_path / "all.csv", *arguments).stdout
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(printed)), expected)
    written = pd.read_csv(tmp_path / "all.csv", dtype=str)
    assert set(written.user_id) == {"'=1+1", "007", "-UrG64"}
    assert written.title.tolist() == ("'" + expected.title).tolist()

    history = expected.movie_id[:2].tolist()
    person = ["--history", ", ".join(history), "--ratings", "1,5", "--profile", "gender=F"]
    invoke("recommend", *person, "--out", tmp_path / "new.parquet", *arguments)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "new.parquet"),
        served.policy("sasrec").recommend(None, history, 2, ratings=[1, 5], profile={"gender": "F"}),
    )


def test_serving_imports_neither_dagster_nor_ray(served):
    code = (
        "import sys, movielens_assets as m; episodes = m.load_episodes(sys.argv[1])\n"
        "assert len(episodes.policy('sasrec').recommend()) == len(episodes.policy('bc').recommend()) == 30\n"
        "assert not {'dagster', 'ray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, served.store.url], check=True)


def test_where_movies_are_repeated_a_seen_one_is_learned_and_offered(tmp_path):
    ratings = [(user, user % 4, 5, JANUARY_2001 + step) for user in range(1, 9) for step in range(4)]
    dataset = small(tmp_path, ratings)
    train(dataset, updates=40, width=16, learning_rate=0.02)
    best = dataset.policy().recommend(k=1)
    assert best.movie_id.tolist() == (best.user_id % 4).tolist()


def test_the_schedule_keeps_the_newest_lists_fresh_as_they_were_configured(tmp_path):
    ratings = [*CHAIN, (9, 1, 5, JANUARY_2001 + 99), (10, 2, 4, FEBRUARY)]
    january = small(tmp_path, ratings, "2001-01")
    definitions = build_definitions(store=january.store.url)

    def tick():
        return tick_of(definitions, "fresh_recommendations")

    def run(config, month):
        result = definitions.resolve_job_def("recommend").execute_in_process(
            QUIET | config, partition_key=month
        )
        metadata = result.asset_materializations_for_node("recommendations")[0].metadata
        return metadata["policy_version"].value, pd.read_parquet(metadata["path"].value)

    assert "There is no policy" in tick().skip_message
    train(january, updates=1)
    train(january, name="live", updates=2)
    run({"ops": {"recommendations": {"config": {"policy": "live", "k": 2}}}}, "2001-01")
    assert "fresh" in tick().skip_message

    for change in (lambda: train(january, name="live", updates=3), lambda: small(tmp_path, ratings)):
        change()
        (request,) = tick().run_requests
        version, lists = run(request.run_config, request.partition_key)
        policy = load_episodes(january.store.url).policy("live")
        assert version == policy.manifest.version
        pd.testing.assert_frame_equal(lists, policy.recommend(k=2))
        assert "fresh" in tick().skip_message
    assert set(lists.user_id) == {9, 10}
