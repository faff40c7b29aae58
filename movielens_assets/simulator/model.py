"""The user model: taste, ratings and leaving, fitted on one snapshot and kept in its store."""

import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.progress import report
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.leaving import Leaving
from movielens_assets.simulator.memory import LoggedVisits
from movielens_assets.simulator.rating import RatingModel
from movielens_assets.simulator.taste import Taste, context_of
from movielens_assets.store import Manifest, Store, version_of

ASSET = "simulator"
_FILE = "user_model.npz"
_ROWS = 100_000
_LABEL = "Fitting the simulator"


def model_version(episodes: EpisodeReader, seed: int) -> str:
    return version_of(ASSET, episodes.version, seed)


@dataclass(frozen=True, eq=False)
class UserModel:
    version: str
    taste: Taste
    rating: RatingModel
    leaving: Leaving

    @classmethod
    def of(cls, space: StateSpace, visits: LoggedVisits, seed: int) -> Self:
        """Fitted at the first request, and kept where the store can be written."""
        store, version = space.snapshot.store, model_version(space.snapshot, seed)
        with suppress(DamagedFileError):
            return cls.open(store, ASSET, version)
        model = cls._fit(version, space, visits, np.random.default_rng(seed))
        with suppress(StoreError):
            model.save(store, ASSET)
        return model

    @classmethod
    def _fit(cls, version: str, space: StateSpace, visits: LoggedVisits, random: np.random.Generator) -> Self:
        report(_LABEL, 0, 3)
        steps, vectors = visits.steps, space.movie_vectors.vectors
        # A sample that favours the start of a visit, where every episode is and few of a log's steps are.
        rows = np.sort(np.argsort(random.random(len(steps)) * np.sqrt(visits.positions + 1))[:_ROWS])
        contexts = np.vstack([context_of(memory, vectors) for _, memory in visits.in_runs(rows)])
        counts = np.bincount(steps.actions, minlength=space.action_count)
        taste = Taste.fit(vectors, contexts, space.before(steps, rows), steps.actions[rows], counts, random)
        report(_LABEL, 1, 3)
        rating = RatingModel.fit(visits, rows, space.action_count, random)
        report(_LABEL, 2, 3)
        leaving = Leaving.fit(visits, rows)
        report(_LABEL, 3, 3)
        return cls(version, taste, rating, leaving)

    def save(self, store: Store, asset: str) -> None:
        if not store.has(asset, self.version):
            data = io.BytesIO()
            np.savez(data, **dict(_named_arrays(self)))
            file = store.put_file(asset, self.version, _FILE, data.getvalue())
            store.commit(Manifest(asset=asset, version=self.version, files=(file,)))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        data = store.read_file(store.manifest(asset, version, Manifest).file(_FILE))
        model: Self = _assembled(cls, {**np.load(io.BytesIO(data)), "version": version})
        return model


def _named_arrays(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays of nested dataclasses, under names such as `rating.levels.rewards`."""
    for field in fields(value):
        part = getattr(value, field.name)
        yield from (
            _named_arrays(part, f"{prefix}{field.name}.")
            if is_dataclass(part)
            else [(prefix + field.name, part)]
        )


def _assembled(kind: Any, arrays: Mapping[str, Array | str], prefix: str = "") -> Any:
    return kind(
        *(
            _assembled(each.type, arrays, f"{prefix}{each.name}.")
            if is_dataclass(each.type)
            else arrays[prefix + each.name]
            for each in fields(kind)
        )
    )
