"""Fits the user model on a snapshot, and keeps it in the snapshot's store."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self

import numpy as np

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.progress import report
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.observations.state import StateSpace
from movielens_assets.simulator.leaving import Leaving
from movielens_assets.simulator.memory import LoggedVisits
from movielens_assets.simulator.rating import RatingModel
from movielens_assets.simulator.taste import Taste
from movielens_assets.store import Manifest, Store, version_of

ASSET = "simulator"
_FILE = "user_model.npz"
_MOST_ROWS = 100_000
_LABEL = "Fitting the simulator"


def model_version(episodes: EpisodeReader, seed: int) -> str:
    """Return the version of the user model that this seed fits on these episodes."""
    return version_of(ASSET, episodes.version, seed)


@dataclass(frozen=True, eq=False)
class UserModel:
    """The user model says which movies a user picks, how they rate them, and when they leave.

    On a log of offers, the rating also says whether an offer is taken at all, and the picks are the old
    recommender's.
    """

    version: str
    taste: Taste
    rating: RatingModel
    leaving: Leaving

    @classmethod
    def load_or_fit(cls, space: StateSpace, visits: LoggedVisits, seed: int) -> Self:
        """Open the stored model, or else fit it, and store it if the store can be written."""
        store = space.snapshot.store
        version = model_version(space.snapshot, seed)
        with suppress(DamagedFileError):
            return cls.open(store, ASSET, version)
        model = cls._fit(version, space, visits, np.random.default_rng(seed))
        with suppress(StoreError):
            model.save(store, ASSET)
        return model

    @classmethod
    def _fit(cls, version: str, space: StateSpace, visits: LoggedVisits, random: np.random.Generator) -> Self:
        # The sample favours the start of a visit. Every simulated visit has one, but few of a log's steps do.
        keys = random.random(len(visits.steps)) * np.sqrt(visits.positions + 1)
        rows = np.sort(np.argsort(keys)[:_MOST_ROWS])

        report(_LABEL, 0, 3)
        taste = Taste.fit(space, visits, rows, random)
        report(_LABEL, 1, 3)
        rating = RatingModel.fit(visits, rows, random)
        report(_LABEL, 2, 3)
        leaving = Leaving.fit(visits, rows)
        report(_LABEL, 3, 3)
        return cls(version, taste, rating, leaving)

    def save(self, store: Store, asset: str) -> None:
        """Store the model as a version of the asset, unless the store has it."""
        if store.has(asset, self.version):
            return
        data = io.BytesIO()
        np.savez(data, **_named_arrays(self))
        file = store.put_file(asset, self.version, _FILE, data.getvalue())
        store.commit(Manifest(asset=asset, version=self.version, files=(file,)))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Read a model that `save` stored."""
        data = store.read_file(store.manifest(asset, version, Manifest).file(_FILE))
        model: Self = _from_named_arrays(cls, {**np.load(io.BytesIO(data)), "version": version})
        return model


def _named_arrays(value: Any, prefix: str = "") -> dict[str, Any]:
    """Flatten nested dataclasses into their arrays, under names such as `rating.levels.rewards`."""
    arrays = {}
    for field in fields(value):
        part = getattr(value, field.name)
        if is_dataclass(part):
            arrays.update(_named_arrays(part, f"{prefix}{field.name}."))
        else:
            arrays[prefix + field.name] = part
    return arrays


def _from_named_arrays(kind: Any, arrays: Mapping[str, Any], prefix: str = "") -> Any:
    """Rebuild the dataclass `kind` from what `_named_arrays` gave."""
    parts = {}
    for field in fields(kind):
        if is_dataclass(field.type):
            parts[field.name] = _from_named_arrays(field.type, arrays, f"{prefix}{field.name}.")
        else:
            parts[field.name] = arrays[prefix + field.name]
    return kind(**parts)
