import shutil

import numpy as np
import pandas as pd
import pytest

from movielens_assets.sources import LogSchema, read_movies, read_users
from movielens_assets_tests.sources.samples import opened, ratings_in, text, write

pytestmark = pytest.mark.realdata

# Label, ratings, users who rate, rated movies, catalogue, rows of the users file.
COPIES = {
    "ml-100k": ("MovieLens 100K", 100_000, 943, 1_682, 1_682, 943),
    "ml-1m": ("MovieLens 1M", 487_650, 2_999, 3_615, 3_883, 6_040),
    "ml-10m": ("MovieLens 10M", 10_000, 84, 2_976, 10_681, None),
    "ml-20m": ("MovieLens 20M", 150_629, 1_000, 9_746, 27_278, None),
    "ml-25m": ("MovieLens 25M", 100_000, 757, 9_786, 62_423, None),
    "ml-latest-small": ("MovieLens latest-small", 100_836, 610, 9_724, 9_742, None),
}


def lines(path, separator, encoding="latin-1"):
    return [line.split(separator) for line in path.read_text(encoding).split("\n") if line]


def reference(folder):
    """The ratings and movies, read the plain way that each edition's README describes."""
    if folder.name == "ml-100k":
        names = [name for name, _ in lines(folder / "u.genre", "|")]
        movies = [
            (row[0], row[1], "|".join(name for name, on in zip(names, row[5:], strict=True) if on == "1"))
            for row in lines(folder / "u.item", "|")
        ]
        return np.loadtxt(folder / "u.data"), movies
    if (folder / "ratings.dat").exists():
        movies = lines(folder / "movies.dat", "::", "latin-1" if folder.name == "ml-1m" else "utf-8")
        return np.array(lines(folder / "ratings.dat", "::"), float), movies
    movies = pd.read_csv(folder / "movies.csv", keep_default_na=False).to_numpy()
    return pd.read_csv(folder / "ratings.csv").to_numpy(), movies


@pytest.mark.parametrize("edition", COPIES)
def test_an_edition_reads_as_the_reference_does(real_data, tmp_path, edition):
    folder = real_data / "movielens" / edition
    path = shutil.copytree(folder, tmp_path / "unnamed")
    source, ratings = opened(path), np.array(ratings_in(path))
    movies, users = read_movies(source, LogSchema()), read_users(source, LogSchema())
    counts = (
        len(ratings),
        *(len(np.unique(ratings[:, i])) for i in (0, 1)),
        len(movies),
        users and len(users),
    )
    assert (source.label, *counts) == COPIES[edition]

    expected_ratings, expected_movies = reference(folder)
    np.testing.assert_array_equal(ratings, expected_ratings)
    assert [tuple(row.values()) for row in movies.to_pylist()] == sorted(
        (int(movie), title.strip(), [each for each in genres.split("|") if each not in NO_GENRE])
        for movie, title, genres in expected_movies
    )


NO_GENRE = ("unknown", "(no genres listed)")


@pytest.mark.parametrize(
    ("edition", "name", "separator", "order"),
    [("ml-100k", "u.user", "|", (2, 1, 3, 4)), ("ml-1m", "users.dat", "::", (1, 2, 3, 4))],
)
def test_users_and_accents_of_the_latin_1_editions(real_data, edition, name, separator, order):
    folder = real_data / "movielens" / edition
    expected = [(int(row[0]), *(row[i] for i in order)) for row in lines(folder / name, separator)]
    assert [tuple(row.values()) for row in read_users(opened(folder), LogSchema()).to_pylist()] == expected
    assert "Misérables, Les (1995)" in read_movies(opened(folder), LogSchema())["title"].to_pylist()


def test_an_own_log_on_an_editions_catalogue_is_not_that_edition(real_data, tmp_path):
    catalogue = (real_data / "movielens/ml-1m/movies.dat").read_bytes()
    assert (
        opened(write(tmp_path / "ml-1m", {"movies.dat": catalogue, "ratings.csv": text()})).label == "own log"
    )
