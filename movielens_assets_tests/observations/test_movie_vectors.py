"""Where a snapshot's movie vectors come from."""

from dataclasses import replace

import numpy as np
import pytest

from movielens_assets.common.errors import StoreError
from movielens_assets.observations.movie_vectors import fit_movie_vectors
from movielens_assets.observations.state import StateSpace
from movielens_assets_tests.building import JANUARY_2001, build_plain, data_files, write_log


@pytest.fixture
def episodes(tmp_path):
    ratings = [(user, user + step, 4, JANUARY_2001 + step) for user in range(5) for step in range(4)]
    return build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings))


def test_reading_them_writes_nothing(episodes):
    before = data_files(episodes.store.folder)
    np.testing.assert_array_equal(episodes.movie_vectors, fit_movie_vectors(episodes).vectors)
    assert data_files(episodes.store.folder) == before


def test_given_vectors_come_before_stored_ones_and_stored_ones_before_a_new_fit(episodes):
    fit = fit_movie_vectors(episodes)
    stored = replace(fit, components=-fit.components)
    stored.save(episodes.store, "movie_vectors")

    np.testing.assert_array_equal(StateSpace(episodes).movie_vectors.components, stored.components)
    assert StateSpace(episodes, fit).movie_vectors is fit
    with pytest.raises(StoreError, match="fitted on other episodes"):
        StateSpace(episodes, replace(fit, version="0" * 16))
