import numpy as np
import pytest

from movielens_assets.encoders import vectors
from movielens_assets.encoders.vectors import MovieVectors


def fitted(histories, action_count):
    users = np.repeat(np.arange(len(histories)), list(map(len, histories)))
    return MovieVectors.fit("0", lambda: [(np.concatenate(histories), users)], action_count).vectors


@pytest.fixture(scope="module")
def walks():
    """Users who drift along a ring of 120 movies."""
    random = np.random.default_rng(0)
    return list(
        1 + (random.integers(120, size=(600, 1)) + random.integers(-3, 4, (600, 40)).cumsum(axis=1)) % 120
    )


@pytest.fixture(scope="module")
def plain_cosines(walks):
    counts = np.zeros((121, 121))
    for walk in walks:
        for gap in range(1, 6):
            np.add.at(counts, (walk[gap:], walk[:-gap]), 1)
    counts += counts.T
    roots = np.sqrt(counts.sum(axis=1) + 20)
    left, sizes, _ = np.linalg.svd(counts / np.outer(roots, roots))
    rows = (left * sizes)[1:, :32]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows @ rows.T


@pytest.mark.parametrize(("most_steps", "tolerance"), [(10**6, 0.02), (12_000, 0.2)])
def test_they_are_the_leading_components_of_the_pair_counts(
    walks, plain_cosines, monkeypatch, most_steps, tolerance
):
    monkeypatch.setattr(vectors, "_MOST_STEPS", most_steps)
    found = fitted(walks, 121)
    assert not found[0].any()
    np.testing.assert_allclose(found[1:] @ found[1:].T, plain_cosines, atol=tolerance)


@pytest.mark.parametrize("histories", [[[1], [2], [3]], [[1, 2], [3]]])
def test_a_movie_without_a_neighbour_has_zeros(histories):
    lengths = np.linalg.norm(fitted(histories, 4), axis=1)
    paired = len(histories[0]) - 1
    np.testing.assert_allclose(lengths, [0, paired, paired, 0], atol=0.01)
