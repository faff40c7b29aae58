"""Movie vectors, in which movies that users rate one after another lie close together.

The fit counts how often two movies occur within a few steps of each other in one history. It normalises
those counts by the movies' popularity, and reduces them to `WIDTH` components with a truncated SVD.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from movielens_assets.common.arrays import Array, list_values, rows_as_lists, table_of
from movielens_assets.store import Manifest, Store
from movielens_assets.store.artifacts import arrow_file, read_arrow_file

ASSET = "movie_vectors"
WIDTH = 32
UNIT = 127  # the length of a vector, in its whole-number components
_REACH = 5  # how many steps before and after a step are its neighbours
_SHRINKAGE = 20  # added to each movie's total, so that a rare movie's few counts weigh less
_MOST_STEPS = 1_000_000  # the neighbours of about this many steps are counted, at most
_POWER_ITERATIONS = 4

# A function that starts a new pass over the histories. Each batch has every step's action and user.
Sequences = Callable[[], Iterable[tuple[Array, Array]]]


@dataclass(frozen=True, eq=False)
class MovieVectors:
    """Holds a vector for each action. Action 0, and a movie that has no neighbours, have zeros."""

    version: str
    components: Array  # int8, so that every machine computes the same features from them

    @property
    def vectors(self) -> Array:
        """Return the vectors as float32 rows of length 1."""
        return self.components.astype(np.float32) / UNIT

    @classmethod
    def fit(cls, version: str, sequences: Sequences, action_count: int) -> Self:
        """Fit the vectors on histories whose actions are below `action_count`."""
        vectors = _leading_components(_cooccurrences(sequences, action_count))
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return cls(version, np.rint(UNIT * vectors / np.maximum(lengths, 1e-9)).astype(np.int8))

    def save(self, store: Store, asset: str) -> None:
        """Commit this version, unless the store has a sound copy."""
        if not store.has(asset, self.version):
            data = arrow_file(table_of(vector=rows_as_lists(self.components)))
            file = store.put_file(asset, self.version, f"{asset}.arrow", data)
            store.commit(Manifest(asset=asset, version=self.version, files=(file,)))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Load a stored version."""
        file = store.manifest(asset, version, Manifest).file(f"{asset}.arrow")
        table = read_arrow_file(store.read_file(file))
        return cls(version, list_values(table["vector"]).reshape(len(table), -1))


def _cooccurrences(sequences: Sequences, action_count: int) -> Any:
    """Count how often each two movies are neighbours, as a sparse matrix.

    Each count is divided by the square roots of both movies' totals, so that popular movies don't dominate.
    """
    from scipy import sparse

    steps = sum(np.bincount(actions, minlength=action_count) for actions, _ in sequences())
    chance = _chance_of_counting(np.asarray(steps))
    random = np.random.default_rng(0)
    movies, others = [], []
    for actions, users in sequences():
        centres = np.flatnonzero(random.random(len(actions)) < chance[actions])
        beside = centres[:, None] + np.delete(np.arange(-_REACH, _REACH + 1), _REACH)
        is_own = (
            (beside >= 0)
            & (beside < len(actions))
            & (users.take(beside, mode="clip") == users[centres, None])
        )
        movies.append(np.repeat(actions[centres], is_own.sum(axis=1)))
        others.append(actions[beside[is_own]])
    rows, columns = np.concatenate(movies), np.concatenate(others)
    # A sampled step also stands for those that were passed over.
    weights = (1 / chance).astype(np.float32)[rows]
    counts = sparse.csr_array((weights, (rows, columns)), shape=(action_count, action_count))
    scale = sparse.diags_array((counts.sum(axis=1) + _SHRINKAGE) ** -0.5)
    return scale @ counts @ scale


def _chance_of_counting(steps: Array) -> Array:
    """Return the share of each movie's steps to sample, given how many it has.

    In a large log only some of a common movie's steps are counted, and all of a rare movie's.
    """
    most = float(steps.max())
    while most > 1 and np.minimum(steps, most).sum() > _MOST_STEPS:
        most *= 0.9
    chance: Array = np.minimum(1, most / np.maximum(steps, 1))
    return chance


def _leading_components(matrix: Any) -> Array:
    """Express the rows in the basis of the leading singular vectors, with a seeded randomised SVD."""
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], 2 * WIDTH), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ np.linalg.qr(matrix @ basis).Q).Q
    projected = matrix @ basis
    rows = projected @ np.linalg.svd(projected, full_matrices=False).Vh[:WIDTH].T
    # The sign of a singular vector is arbitrary, and differs between linear algebra libraries.
    rows *= np.sign(rows[np.abs(rows).argmax(axis=0), np.arange(rows.shape[1])])
    return np.pad(rows, [(0, 0), (0, WIDTH - rows.shape[1])])
