import pytest

from movielens_assets_tests.building import build_plain


@pytest.fixture(scope="session")
def september(tmp_path_factory):
    """The demo, with three months held out."""
    return build_plain(tmp_path_factory.mktemp("september") / "store", "demo", "2023-09")


@pytest.fixture(scope="session")
def simulator(september):
    return september.simulator()
