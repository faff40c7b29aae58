import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings

from movielens_assets.sources import write_demo
from movielens_assets_tests.s3 import bucket, s3_server  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# A stock Ray that a library starts by itself would query outside addresses: make that an error.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

# RLlib imports absl. When logging is configured inside a CliRunner, absl's handler would close the stream
# that it found at its import, which is pytest's.
with suppress(ImportError):
    import absl.logging

    absl.logging.get_absl_handler().python_handler.setStream(sys.__stderr__)


def pytest_collection_modifyitems(items):
    """Start with the files that are slow throughout, so that no process is left with one at the end."""
    has_quick_tests = {item.path for item in items if not item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path in has_quick_tests)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `movielens/` and `training-logs/`."""
    if not os.environ.get("MOVIELENS_TEST_DATA"):
        pytest.skip("MOVIELENS_TEST_DATA is not set to a folder of real files")
    return Path(os.environ["MOVIELENS_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """The demo as files. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("demo-files")
    write_demo(folder)
    return folder
