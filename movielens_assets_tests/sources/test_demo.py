import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from movielens_assets.sources import (
    LogSchema,
    known_first_month,
    open_source,
    read_movies,
    read_users,
    write_demo,
)
from movielens_assets_tests.sources.samples import opened, parquet, rating_columns, ratings_in, write


@pytest.fixture(scope="module")
def log():
    frame = pd.DataFrame(ratings_in("demo"), columns=["user", "movie", "rating", "time"])
    return frame.assign(month=pd.to_datetime(frame.time, unit="s").dt.strftime("%Y-%m"))


def test_it_says_that_it_is_synthetic():
    demo = open_source("demo")
    assert demo.synthetic and demo.label == "demo (synthetic)"
    assert all("(synthetic)" in title for title in read_movies(demo, LogSchema())["title"].to_pylist())


def test_it_is_shaped_like_a_real_log(log):
    demo = open_source("demo")
    assert set(log.user) == set(read_users(demo, LogSchema())["user_id"].to_pylist())
    assert set(log.movie) <= set(read_movies(demo, LogSchema())["movie_id"].to_pylist())
    assert 30_000 < len(log) < 40_000 and set(log.rating) == {1, 2, 3, 4, 5}
    assert not log.duplicated(["user", "movie"]).any()
    assert log.duplicated(["user", "time"]).mean() > 0.2
    assert log.movie.value_counts().head(30).sum() > 0.2 * len(log)
    assert log.month.min() == known_first_month("demo") and log.month.nunique() == 12
    assert log.groupby("user").month.min().nunique() == log.groupby("movie").month.min().nunique() == 12
    assert log.groupby("user").month.nunique().median() >= 3


def test_the_last_movie_predicts_the_next_better_than_popularity(log):
    log = log.assign(previous=log.groupby("user").movie.shift(fill_value=0))
    train, test = log[log.user % 5 > 0], log[log.user % 5 == 0]
    popularity = np.bincount(train.movie, minlength=301) / len(train)
    follows = np.tile(popularity, (301, 1))
    np.add.at(follows, (train.previous, train.movie), 1)
    by_popularity = test.movie.isin(np.argsort(-popularity)[:10]).mean()
    by_sequence = (
        (np.argsort(-follows)[test.previous, :10] == test.movie.to_numpy()[:, None]).any(axis=1).mean()
    )
    assert by_sequence > 1.5 * by_popularity


@pytest.mark.slow
def test_another_process_reads_the_same_demo_without_slow_imports(tmp_path):
    write_demo(tmp_path / "demo")
    write(
        tmp_path / "own", {"ratings.parquet": parquet(rating_columns()), "ratings.csv": "1,2,3,2005-04-02\n"}
    )
    script = """if True:
        import sys
        from movielens_assets import sources
        for location in ["demo", *sys.argv[1:]]:
            source = sources.open_source(location)
            schema = sources.LogSchema()
            [sources.read_piece(file, schema, list) for file in source.ratings]
            source.label, source.signature()
            sources.read_users(source, schema), sources.read_movies(source, schema)
        print(sources.open_source("demo").ratings[0].digest())
        print(*{"pandas", "pooch", "pydantic", "requests"} & set(sys.modules), end="")
    """
    command = [sys.executable, "-c", script, tmp_path / "demo", tmp_path / "own"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output == opened(tmp_path / "demo").ratings[0].digest() + "\n"
