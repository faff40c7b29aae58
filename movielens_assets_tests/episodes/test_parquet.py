"""The product writes its own Parquet pages, so three unrelated readers must agree on them."""

import duckdb
import fastparquet
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from movielens_assets.episodes import observations, parquet
from movielens_assets_tests.building import JANUARY_2001, as_lists, build_plain, write_log
from movielens_assets_tests.reference import assert_matches_reference
from movielens_assets_tests.shop import EVENTS, FEATURES, random_shop


def assert_readers_agree(episodes):
    expected = as_lists(episodes)
    assert pq.read_table(episodes.files).schema == episodes.schema
    assert pq.read_table(episodes.files).to_pylist() == expected
    assert pq.read_table(episodes.folder).num_rows == len(expected)
    assert pl.read_parquet(episodes.files).to_dicts() == expected
    rows = duckdb.read_parquet(episodes.files).fetchall()
    assert [dict(zip(episodes.schema.names, row, strict=True)) for row in rows] == expected


@pytest.mark.parametrize(
    "recipe", [{}, {"observation": "candidate", "ending": "terminated"}, {"history_length": 500}], ids=str
)
def test_readers_agree_over_many_pages(tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(parquet, "_PAGE_VALUES", 101)
    assert_readers_agree(build_plain(tmp_path, "demo", "2023-04", bucket_rows=12_000, **recipe))


@pytest.mark.parametrize("genres", [0, 1, 2, 150])
def test_readers_agree_on_any_width(tmp_path, genres):
    movies = [(movie, "Title", f"G{movie:03}") for movie in range(genres)] or None
    ratings = [(step % 3, step % max(genres, 1), 1 + step % 5, JANUARY_2001 + step) for step in range(200)]
    episodes = build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings, movies))
    assert_matches_reference(episodes, tmp_path / "log")
    assert_readers_agree(episodes)


def test_readers_agree_on_indices_of_32_bits(tmp_path):
    movies = pd.RangeIndex(70_000)
    ratings = pd.DataFrame(
        {"user_id": movies % 3, "movie_id": movies, "rating": movies / 4, "timestamp": JANUARY_2001}
    )
    episodes = build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings))
    assert_matches_reference(episodes, tmp_path / "log")
    assert_readers_agree(episodes)
    for name in ("movie_ids", "actions", "ratings"):
        read = fastparquet.ParquetFile(episodes.files[0]).to_pandas([name])[name]
        assert [list(row) for row in read] == [getattr(episode, name).tolist() for episode in episodes]


@pytest.mark.parametrize("most_coded_values", [0, 1 << 16])
@pytest.mark.parametrize("credit_minutes", [1e-6, 30])
def test_readers_agree_on_numbers_slates_and_feedback(
    tmp_path, monkeypatch, most_coded_values, credit_minutes
):
    shop = random_shop(3, requests=True, events=True)
    if credit_minutes < 1:  # no step has any feedback
        shop.log.loc[shop.log.event != "impression", "time"] += 10**9 // 2
    recipe = FEATURES | {"events": EVENTS, "credit_minutes": credit_minutes}
    usual = as_lists(build_plain(tmp_path / "usual", shop.write(tmp_path / "log"), **recipe))
    monkeypatch.setattr(parquet, "_PAGE_VALUES", 101)
    monkeypatch.setattr(observations, "_MOST_CODED_VALUES", most_coded_values)
    episodes = build_plain(tmp_path / "store", tmp_path / "log", **recipe)
    assert as_lists(episodes) == usual
    assert (episodes.manifest.credit.credited_feedback == 0) == (credit_minutes < 1)

    # The rows are compared as text, because NaN differs from itself.
    expected = str(pq.read_table(episodes.files).to_pylist())
    assert str(pl.read_parquet(episodes.files).to_dicts()) == expected
    rows = duckdb.read_parquet(episodes.files).fetchall()
    assert str([dict(zip(episodes.schema.names, row, strict=True)) for row in rows]) == expected


def test_a_query_for_one_user_can_use_the_statistics(tmp_path):
    episodes = build_plain(tmp_path, "demo", bucket_rows=12_000)
    for path in episodes.files:
        statistics, users = (
            pq.read_metadata(path).row_group(0).column(1).statistics,
            pq.read_table(path)["user_id"],
        )
        assert (statistics.min, statistics.max) == (users[0].as_py(), users[-1].as_py())
    assert pl.scan_parquet(episodes.files).filter(pl.col("user_id") == 321).collect()[
        "user_id"
    ].to_list() == [321]
