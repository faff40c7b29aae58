"""Every value of the episodes, against the plain-pandas reference."""

import pandas as pd
import pytest

from movielens_assets_tests.building import build_plain
from movielens_assets_tests.reference import assert_matches_reference, read_folder

EDITIONS = {  # steps, episodes, rated movies, catalogue
    "ml-100k": (100_000, 943, 1_682, 1_682),
    "ml-1m": (487_650, 2_999, 3_615, 3_883),
    "ml-10m": (10_000, 84, 2_976, 10_681),
    "ml-20m": (150_629, 1_000, 9_746, 27_278),
    "ml-25m": (100_000, 757, 9_786, 62_423),
    "ml-latest-small": (100_836, 610, 9_724, 9_742),
}


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"observation": "candidate"},
        {"history_length": 1, "ties": "file", "ending": "terminated", "same_time": "visible"},
        {"history_length": 40, "ties": "movie_id", "rating_range": [0, 10]},
        {"history_length": 100_000, "seed": 7},
        {"min_user_ratings": 60, "min_movie_ratings": 45},
        {"session_gap_minutes": 20_000, "min_user_ratings": 100},
        {"session_gap_minutes": 20_000, "observation": "candidate", "month": "2023-04"},
    ],
    ids=str,
)
def test_demo(tmp_path, demo_folder, recipe):
    assert_matches_reference(
        build_plain(tmp_path, "demo", bucket_rows=9_000, **recipe), demo_folder, **recipe
    )


@pytest.mark.realdata
@pytest.mark.parametrize("edition", EDITIONS)
def test_real_editions(tmp_path, real_data, edition):
    folder = real_data / "movielens" / edition
    episodes = build_plain(tmp_path, folder)
    movies = episodes.movies
    assert (episodes.steps, len(episodes), (movies.action > 0).sum(), len(movies)) == EDITIONS[edition]
    assert_matches_reference(episodes, folder)
    assert movies.title.tolist() == read_folder(folder)[1].sort_values("movie_id").title.str.strip().tolist()


@pytest.mark.realdata
def test_real_candidate_layout(tmp_path, real_data):
    folder = real_data / "movielens" / "ml-1m"
    episodes = build_plain(tmp_path, folder, observation="candidate")
    assert len(episodes.observation_names) == 22
    assert_matches_reference(episodes, folder, observation="candidate")


@pytest.mark.realdata
def test_five_core_of_ml_1m_has_the_published_size(tmp_path, real_data):
    ratings = pd.read_parquet(real_data / "movielens" / "ml-1m-all-rows.parquet")
    ratings["timestamp"] = ratings["timestamp"].fillna(970_000_000).astype("int64")
    ratings.to_parquet(tmp_path / "ratings.parquet")
    episodes = build_plain(
        tmp_path / "store", tmp_path / "ratings.parquet", min_user_ratings=5, min_movie_ratings=5
    )
    movies = {movie for episode in episodes for movie in episode.movie_ids.tolist()}
    assert (len(episodes), len(movies), sum(map(len, episodes))) == (6_040, 3_416, 999_611)
    assert episodes.manifest.movies == 3_416
