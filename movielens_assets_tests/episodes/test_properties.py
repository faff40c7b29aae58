"""What must hold of the episodes of any log."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from movielens_assets.common.errors import RecipeError
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain, write_log
from movielens_assets_tests.reference import assert_matches_reference, reference_episodes

few = settings(max_examples=12)  # each example is up to three builds
USER_IDS = [1, 2, 3, 40, 2**40]
MOVIE_IDS = [1, 2, 3, 5, 8, 13, 9_000_000_000]
GENRES = ["Action", "Action|Drama", "Comedy", "Drama|War", "(no genres listed)", "War", "Comedy|Action"]
MOVIES = [(movie, f"Movie {movie}", genres) for movie, genres in zip(MOVIE_IDS, GENRES, strict=True)]
USERS = [(user, "FM"[n % 2], 7 + 11 * n, n % 3, f"0{9 - n % 4}100") for n, user in enumerate(USER_IDS)]


def logs(
    start=JANUARY_2001, seconds=(0, 1, 2, 900, 40 * DAY, 41 * DAY), unique_by=lambda r: (r[0], r[1], r[3])
):
    times = st.sampled_from([start + second for second in seconds])
    rating = st.tuples(
        st.sampled_from(USER_IDS), st.sampled_from(MOVIE_IDS), st.sampled_from([-6, 0.5, 2, 3.5, 5]), times
    )
    return st.lists(rating, min_size=1, max_size=40, unique_by=unique_by)


recipes = st.fixed_dictionaries(
    {
        "observation": st.sampled_from(["history", "candidate"]),
        "history_length": st.integers(1, 5),
        "ties": st.sampled_from(["hash", "movie_id"]),
        "same_time": st.sampled_from(["hidden", "visible"]),
        "seed": st.integers(0, 3),
        "session_gap_minutes": st.sampled_from([None, 10, 15]),
    }
)


def built(ratings, **options):
    with tempfile.TemporaryDirectory() as folder:
        dataset = build_plain(
            Path(folder, "store"), write_log(Path(folder, "log"), ratings, MOVIES, USERS), **options
        )
        return dataset.version, as_lists(dataset), dataset.encoders


@given(logs(), recipes, st.sampled_from(["hash", "file"]), st.integers(1, 3), st.integers(1, 3))
def test_any_log_and_recipe_match_the_reference(ratings, recipe, ties, min_user, min_movie):
    recipe = recipe | {"ties": ties, "min_user_ratings": min_user, "min_movie_ratings": min_movie}
    with tempfile.TemporaryDirectory() as folder:
        log = write_log(Path(folder, "log"), ratings, MOVIES, USERS)
        try:
            episodes = build_plain(Path(folder, "store"), log, bucket_rows=7, **recipe)
        except RecipeError:
            assert not list(reference_episodes(log, **recipe))
        else:
            assert_matches_reference(episodes, log, **recipe)
            assert episodes.steps + sum(episodes.manifest.dropped.values()) == len(ratings)


@few
@given(logs(), recipes)
def test_each_rating_is_in_exactly_one_step(ratings, recipe):
    _, episodes, _ = built(ratings, **recipe)
    steps = [
        (episode["user_id"], *step)
        for episode in episodes
        for step in zip(episode["movie_ids"], episode["ratings"], episode["timestamps"], strict=True)
    ]
    assert Counter(steps) == Counter(ratings)
    assert len({episode["episode_id"] for episode in episodes}) == len(episodes)


@few
@given(logs(seconds=range(50), unique_by=lambda r: r[3]), st.integers(1, 5), st.data())
def test_a_steps_movie_is_in_no_observation_up_to_that_step(ratings, history_length, data):
    position = data.draw(st.integers(0, len(ratings) - 1))
    user, movie, stars, time = ratings[position]
    other = data.draw(st.sampled_from([candidate for candidate in MOVIE_IDS if candidate != movie]))
    changed = [*ratings[:position], (user, other, stars, time), *ratings[position + 1 :]]
    before, after = (
        next(
            episode for episode in built(log, history_length=history_length)[1] if episode["user_id"] == user
        )
        for log in (ratings, changed)
    )
    step = before["timestamps"].index(time)
    assert before["obs"][: step + 1] == after["obs"][: step + 1]
    assert before["obs"][step + 1] != after["obs"][step + 1]


@few
@given(logs(), recipes, st.integers(1, 20), st.randoms())
def test_row_order_and_buckets_change_nothing(ratings, recipe, bucket_rows, random):
    shuffled = random.sample(ratings, len(ratings))
    assert built(shuffled, bucket_rows=bucket_rows, **recipe) == built(ratings, **recipe)


@few
@given(logs(), st.randoms())
def test_under_file_order_the_version_changes_exactly_when_the_episodes_do(ratings, random):
    first = built(ratings, ties="file")
    second = built(random.sample(ratings, len(ratings)), ties="file", bucket_rows=5)
    assert (first[0] == second[0]) == (first[1] == second[1])


@few
@given(logs(), logs(start=JANUARY_2001 + 59 * DAY), recipes)
def test_later_ratings_change_no_earlier_snapshot_and_no_code(ratings, later, recipe):
    before = built(ratings, month="2001-02", **recipe)
    assert built(later + ratings, month="2001-02", **recipe) == before
    encoders, grown = before[2], built(later + ratings, **recipe)[2]
    assert not any(change.conflict for change in encoders.changes_in(grown))
    known = encoders.movie_encoder.movie_ids
    assert np.array_equal(grown.movie_encoder.encode(known), encoders.movie_encoder.encode(known))
