import shutil

import pytest

from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.ratings.raw_tables import last_read_tables
from movielens_assets.store import Store
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, read_source, write_log

RATINGS = [(month, month, 3, JANUARY_2001 + 31 * DAY * (month - 1)) for month in (1, 2, 3)]
MOVIES = [(movie, "Title", "Drama") for movie in (1, 2, 3)]
USERS = [(user, "F", 25, 1, "02460") for user in (1, 2, 3)]
FILES = {"ratings": RATINGS, "movies": MOVIES, "users": USERS}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staleness")
    for month in ("2001-01", "2001-02", "2001-03"):
        build_plain(folder / "store", write_log(folder / "log", **FILES), month)
    return folder


@pytest.mark.parametrize(
    ("change", "months"),
    [
        ({"ratings": RATINGS[::-1] + RATINGS}, []),
        ({"ratings": [*RATINGS, (1, 2, 5, JANUARY_2001 + 100 * DAY)]}, []),
        ({"ratings": [*RATINGS, (1, 2, 5, JANUARY_2001 + 35 * DAY)]}, ["2001-02", "2001-03"]),
        ({"movies": [*MOVIES, (4, "Unrated", "War")]}, []),
        ({"movies": [*MOVIES[:2], (3, "Corrected", "Drama")]}, ["2001-03"]),
        ({"users": [USERS[0], (2, "M", 25, 1, "02460"), USERS[2]]}, ["2001-02", "2001-03"]),
    ],
)
def test_only_snapshots_whose_rows_changed_are_outdated(built, tmp_path, change, months):
    shutil.copytree(built / "store", tmp_path / "store")
    read_source(tmp_path / "store", write_log(built / "log", **FILES | change))
    assert list(outdated_snapshots(last_read_tables(Store(tmp_path / "store")))) == months
