"""A request with a user's latest events, and requests that a user's own model answers."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import PolicyError
from movielens_assets.defs.factory import build_definitions
from movielens_assets.policies.recommendations import RecommendationOptions
from movielens_assets_tests.building import DAY, JANUARY_2001, QUIET, build_plain, tick_of, write_log
from movielens_assets_tests.policies.making import CHAIN, FEBRUARY, invoke, small, train

pytestmark = pytest.mark.slow

USERS = 12
SHOP_EVENTS = {"impression": 0, "click": 1, "purchase": 5}
RECIPES = {
    "defaults": {},
    "visible": {"same_time": "visible", "ties": "movie_id", "ids": "text"},
    "sessions": {"session_gap_minutes": 20, "context_columns": ["device"], "ties": "file"},
    "labels": {"events": {"view": 1, "cart": 2, "purchase": 5}, "context_columns": ["device"]},
    "credit": {"events": SHOP_EVENTS, "credit_minutes": 10, "session_gap_minutes": 60},
}


def random_events(random, users, start, movies, labels):
    """Events with shared times, pauses around each limit, repeated movies and exact duplicates."""
    rows = []
    for user in users:
        time = start + int(random.integers(3600))
        favourites = random.choice(movies, 5, replace=False)
        for _ in range(random.integers(1, 14)):
            time += int(random.choice([0, 0, 1, 90, 600, 601, 1201, 1801, 3601]))
            movie = int(random.choice(favourites))
            # A log of ratings may not give one movie two ratings at one time.
            rating = random.choice(list(labels)) if labels else 1 + (movie + time) % 5
            rows.append((user, movie, rating, time, ["phone", "desk"][time % 2]))
    return pd.DataFrame(rows, columns=["user_id", "movie_id", "rating", "timestamp", "device"])


def build(folder, events, as_of, recipe):
    movies = [(movie, f"Film {movie}", ["Drama", "War", "Drama|War"][movie % 3]) for movie in range(34)]
    users = [(user, "FM"[user % 2], 20 + user % 3, 0, "1") for user in range(USERS + 1)]
    log = write_log(folder / "log", None, movies, users)
    columns = {"rating": "event"} if "events" in recipe else {}
    events.rename(columns=columns).to_csv(log / "ratings.csv", index=False)
    return build_plain(folder / "store", log, as_of, unknown_ids="keep", **recipe)


def scores_as_states(batch):
    """A model whose scores change with every part of the observation, which stops at a session's start."""
    parts = np.column_stack([part.reshape(len(batch), -1) for part in batch.observations.values()])
    weights = np.random.default_rng(0).normal(size=(parts.shape[1], batch.action_count))
    return parts @ weights


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", RECIPES)
def test_a_live_request_equals_the_request_after_the_next_build(tmp_path, kind, seed):
    recipe, random = RECIPES[kind], np.random.default_rng(seed)
    labels = recipe.get("events")
    # The last user of each month only moves the log's end, so that every other offer is settled.
    january, february = (
        pd.concat(
            [
                random_events(random, users, start, movies, labels),
                random_events(random, [99], start + 9 * DAY, movies, labels),
            ]
        )
        # February brings new users, with and without a profile, and new movies, with and without genres.
        for users, start, movies in [
            (range(USERS), JANUARY_2001, 30),
            (range(1, USERS + 2), FEBRUARY, 38),
        ]
    )
    # A snapshot offers only the movies that its steps name, and feedback is no step.
    every_movie = [(99, movie, next(iter(labels or [3])), JANUARY_2001, "desk") for movie in range(30)]
    january = pd.concat([january, pd.DataFrame(every_movie, columns=january.columns)])
    before = build(tmp_path, january, "2001-01", recipe)
    algorithm = ["bc", "sasrec"][seed]
    train(before, algorithm=algorithm, updates=8, width=8, learning_rate=0.05)
    after = build(tmp_path, pd.concat([january, february]), "2001-02", recipe)
    live, built = before.policy(), after.policy()
    context = {"device": "phone"} if "context_columns" in recipe else None

    changed = 0
    for user in set(after.to_pandas().user_id.astype(int)) - {99}:
        since = february[february.user_id == user]
        whole = pd.concat([january[january.user_id == user], since])
        for new_visit in (True, False):
            request = {"k": 100, "context": context, "new_visit": new_visit}
            expected = built.recommend(user, **request)
            # Events that the snapshot already holds may be sent again.
            for events in (since, whole):
                given = {"history": events.movie_id, "ratings": events.rating, "times": events.timestamp}
                found = live.recommend(user, **given, **request)
                pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
        changed += not live.recommend(user, [], **request).score.equals(expected.score)
    assert changed >= USERS - 3


def test_events_without_times_are_one_visit_and_a_new_session(tmp_path):
    recipe = RECIPES["credit"]
    january = random_events(np.random.default_rng(0), [*range(USERS), 99], JANUARY_2001, 8, SHOP_EVENTS)
    january.loc[january.user_id == 99, "timestamp"] += DAY
    events = [(3, "impression"), (4, "impression"), (3, "click"), (5, "click"), (3, "purchase")]
    rows = [(1, *event, FEBRUARY + second, "desk") for second, event in enumerate(events)]
    february = pd.DataFrame([*rows, (99, 3, "impression", FEBRUARY + DAY, "desk")], columns=january.columns)
    before = build(tmp_path, january, "2001-01", recipe)
    after = build(tmp_path, pd.concat([january, february]), "2001-02", recipe)
    options = RecommendationOptions(policy=f"{__name__}:scores_as_states")

    movies, labels = zip(*events, strict=True)
    found = options.load_policy(before).recommend(1, movies, ratings=labels)

    assert after.of_user(1)[-1].ratings.tolist() == [6, 0]
    pd.testing.assert_frame_equal(found, options.load_policy(after).recommend(1))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    recipe = RECIPES["labels"]
    events = random_events(np.random.default_rng(0), range(USERS), JANUARY_2001, 30, recipe["events"])
    episodes = build(tmp_path_factory.mktemp("live"), events, "2001-01", recipe)
    for algorithm in ("bc", "sasrec"):
        train(episodes, algorithm=algorithm, updates=8, width=8, learning_rate=0.05)
    return episodes


def test_what_the_policy_doesnt_know_is_no_error_in_a_live_request(trained):
    policy = trained.policy()
    unknown = policy.recommend(1, ["new"], profile={"gender": "X"}, context={"device": "watch"})
    pd.testing.assert_frame_equal(unknown, policy.recommend(1, [777], profile={"gender": None}))
    assert not np.allclose(unknown.score, policy.recommend(1, [777]).score)
    pd.testing.assert_frame_equal(policy.recommend(1, []), policy.recommend(1))
    assert set(policy.recommend("guest-1", [777]).user_id) == {"guest-1"}
    with pytest.raises(PolicyError, match="one of the events view, cart, purchase, not 'buy'"):
        policy.recommend(1, [777], ratings=["buy"])


def test_labels_times_and_the_command_have_several_spellings(trained):
    policy, movies = trained.policy(), trained.encoders.movie_encoder.movie_ids[:2]
    expected = policy.recommend(1, movies, ratings=[1, 5], new_visit=False)
    times = [datetime.fromtimestamp(FEBRUARY, UTC), "2001-02-01T02:01:00+02:00"]
    found = policy.recommend(1, np.float64(movies), ratings=["View", "5"], times=times, new_visit=False)
    pd.testing.assert_frame_equal(found, expected)
    assert not np.allclose(expected.score, policy.recommend(1, movies, ratings=[1, 5]).score)

    flags = ["--history", ",".join(map(str, movies)), "--events", "view,purchase", "--same-visit", "--json"]
    printed = invoke("recommend", 1, *flags, "--store", trained.store.url).stdout
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(printed)), expected)


@pytest.mark.parametrize("name", ["bc", "sasrec"])
def test_threads_that_share_a_fresh_policy_get_what_one_thread_gets(trained, name):
    movies = trained.encoders.movie_encoder.movie_ids
    requests = [
        {"user_ids": user, "history": history, "context": {"device": ["phone", "desk"][user % 2]}}
        for user in range(USERS)
        for history in (None, movies[user : user + 3])
    ]
    requests += [{"history": movies[:3]}, {}]
    alone = trained.policy(name)
    shared = load_episodes(trained.store.url).policy(name)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda request: shared.recommend(**request), requests))
    finally:
        sys.setswitchinterval(interval)
    for request, answer in zip(requests, answers, strict=True):
        pd.testing.assert_frame_equal(answer, alone.recommend(**request))


def test_a_few_users_cost_only_their_own_files_also_in_a_window(tmp_path):
    ratings = [(user, movie, 3, JANUARY_2001 + movie * 9 * DAY) for user in range(40) for movie in range(6)]
    january = small(tmp_path, ratings, "2001-01", bucket_rows=30)
    expected = [history.tolist() for history in january.states().histories]
    small(tmp_path, ratings, "2001-02", bucket_rows=30)
    invoke("prune", "--store", january.store.url)
    window = load_episodes(january.store.url, "2001-01")
    files = window._holder_manifest.files
    assert len(files) > 3
    for file in files[1:-1]:
        (window.store.folder / file.key).unlink()
    assert [history.tolist() for history in window.states([39, 0]).histories] == [expected[39], expected[0]]


def test_the_command_and_the_asset_take_a_users_own_model(tmp_path, monkeypatch):
    ratings = [*CHAIN, *[(9, movie, 3, JANUARY_2001 + 99) for movie in (5, 6, 7)]]
    store = small(tmp_path, ratings, ties="movie_id").store.url
    model = "import numpy as np\nSIGN = 1\ndef score(batch):\n"
    model += "    return np.tile(SIGN * np.arange(batch.action_count), (len(batch), 1))\n"
    (tmp_path / "own_lists_model.py").write_text(model)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = "own_lists_model:score"

    printed = invoke("recommend", 1, "--policy", name, "--store", store).stdout
    assert [line.split()[:3] for line in printed.splitlines()[1:]] == [
        ["rank", "score", "movie"],
        *(["1", "7", "7"], ["2", "6", "6"], ["3", "5", "5"]),
    ]
    assert "by the policy markov" in invoke("recommend", 1, "--policy", "markov", "--store", store).stdout
    with pytest.raises(PolicyError, match="must name a callable"):
        invoke("recommend", 1, "--policy", "own_lists_model:SIGN", "--store", store)

    definitions = build_definitions(store=store)

    def first_users_best():
        config = {"ops": {"recommendations": {"config": {"policy": name, "k": 1}}}}
        result = definitions.resolve_job_def("recommend").execute_in_process(
            QUIET | config, partition_key="2001-01"
        )
        (made,) = result.asset_materializations_for_node("recommendations")
        return pd.read_parquet(made.metadata["path"].value).movie_id[0]

    assert first_users_best() == 7
    assert "fresh" in tick_of(definitions, "fresh_recommendations").skip_message
    monkeypatch.setattr("own_lists_model.SIGN", -1)
    assert first_users_best() == 5
