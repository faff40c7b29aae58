"""Tables that are written to a user's files."""

import os
import resource
import stat
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from movielens_assets.common.errors import MovieLensError
from movielens_assets.evaluation.tables import write_table

SMALL = pd.DataFrame({"name": ["a", "b"], "score": [0.5, 0.25]})


@contextmanager
def disk_full_after(size):
    """The kernel refuses to let any file of this process grow past `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("name", "read"), [("lists.csv", pd.read_csv), ("lists.parquet", pd.read_parquet)])
def test_a_full_disk_leaves_the_earlier_file_intact(tmp_path, name, read):
    path = tmp_path / name
    write_table(SMALL, path)
    large = pd.DataFrame({"score": np.random.default_rng(0).random(20_000)})

    with (
        pytest.raises(MovieLensError, match=f"Can't write .*{name}: File too large"),
        disk_full_after(50_000),
    ):
        write_table(large, path)

    pd.testing.assert_frame_equal(read(path), SMALL)
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    path = tmp_path / "private.csv"
    path.touch(mode=0o600)
    link = tmp_path / "link.csv"
    link.symlink_to(path)

    write_table(SMALL, link)

    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    pd.testing.assert_frame_equal(pd.read_csv(path), SMALL)


def test_a_pipe_is_written_to_and_not_replaced():
    reading, writing = os.pipe()
    write_table(SMALL, f"/dev/fd/{writing}")
    os.close(writing)
    with os.fdopen(reading) as pipe:
        pd.testing.assert_frame_equal(pd.read_csv(pipe), SMALL)
