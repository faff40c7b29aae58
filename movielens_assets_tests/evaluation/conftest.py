import pytest

from movielens_assets_tests.building import build_plain, write_log
from movielens_assets_tests.evaluation.plain import tangled_ratings, write_tangled


@pytest.fixture(scope="session")
def tangled(tmp_path_factory):
    """January's episodes and the whole log's, in several files."""
    folder = tmp_path_factory.mktemp("tangled")
    source = write_tangled(folder / "log", tangled_ratings())
    return [
        build_plain(folder / "store", source, month, bucket_rows=300, repeats="exclude")
        for month in ("2001-01", None)
    ]


@pytest.fixture(scope="session")
def crowd(tmp_path_factory):
    """January's episodes of a log with enough users for intervals over all steps, but not over new users."""
    folder = tmp_path_factory.mktemp("crowd")
    return build_plain(folder / "store", write_log(folder / "log", tangled_ratings(users=110)), "2001-01")
