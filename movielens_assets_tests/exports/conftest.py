import pytest

from movielens_assets_tests.building import build_plain

RECIPES = {
    "default": {},
    "terminated sessions": {"ending": "terminated", "session_gap_minutes": 1, "history_length": 3},
    "candidate": {"observation": "candidate"},
}


@pytest.fixture(scope="session")
def january(tmp_path_factory):
    """The demo's first month, in several files."""
    return build_plain(tmp_path_factory.mktemp("january"), "demo", "2023-01", bucket_rows=12_000)


@pytest.fixture(scope="session", params=RECIPES)
def dataset(request, tmp_path_factory):
    """The first month's most active users, in several files. The tests compare every step of them."""
    folder = tmp_path_factory.mktemp("exported")
    keys = {"min_user_ratings": 16, **RECIPES[request.param]}
    episodes = build_plain(folder, "demo", "2023-01", bucket_rows=12_000, **keys)
    assert episodes.part_count > 1
    return episodes
