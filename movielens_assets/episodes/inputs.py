"""The three inputs of the joins: encoded users, encoded movies and scaled ratings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import table_of, to_numpy
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.ratings.minimums import Selection, apply_minimums
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Manifest, Store, TableArtifact, version_of
from movielens_assets.store.artifacts import arrow_file, read_arrow_file

_ASSET = "scaled_ratings"


def encode_users(users: TableArtifact, encoder: UserEncoder) -> TableArtifact:
    uses = {"raw_users": users.version, "user_encoder": encoder.version}
    return TableArtifact(encoder.transform(users.table), uses)


def encode_movies(movies: TableArtifact, encoder: MovieEncoder) -> TableArtifact:
    uses = {"raw_movies": movies.version, "movie_encoder": encoder.version}
    return TableArtifact(encoder.transform(movies.table), uses)


class SelectionManifest(Manifest):
    asset: str = _ASSET
    users: int
    movies: int
    ratings: int
    dropped: dict[str, int]


@dataclass(frozen=True)
class ScaledRatings:
    """A view: the snapshot's ratings that meet the minimum counts, with the scaler that the joins apply."""

    version: str
    snapshot: Snapshot
    scaler: RatingScaler
    selection: Selection

    def save(self, store: Store, asset: str) -> None:
        if not store.has(asset, self.version):
            kept = self.selection
            files = tuple(
                store.put_file(asset, self.version, f"dropped_{name}.arrow", arrow_file(table_of(id=ids)))
                for name, ids in (("users", kept.dropped_users), ("movies", kept.dropped_movies))
            )
            uses = {"ratings_as_of": self.snapshot.version, "rating_scaler": self.scaler.version}
            store.commit(SelectionManifest(version=self.version, files=files, uses=uses, **vars(kept)))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        manifest = store.manifest(asset, version, SelectionManifest)
        return cls(
            version,
            Snapshot.open(store, "ratings_as_of", manifest.uses["ratings_as_of"]),
            RatingScaler.open(store, "rating_scaler", manifest.uses["rating_scaler"]),
            _stored_selection(store, manifest),
        )


def scale_ratings(snapshot: Snapshot, scaler: RatingScaler, recipe: Recipe) -> ScaledRatings:
    minimums = recipe.min_user_ratings, recipe.min_movie_ratings
    version = version_of(_ASSET, snapshot.version, scaler.version, minimums)
    store = snapshot.raw.store
    manifest = store.find(_ASSET, version, SelectionManifest)
    selection = _stored_selection(store, manifest) if manifest else apply_minimums(snapshot, *minimums)
    return ScaledRatings(version, snapshot, scaler, selection)


def _stored_selection(store: Store, manifest: SelectionManifest) -> Selection:
    users, movies = (
        np.array(to_numpy(read_arrow_file(store.read_file(manifest.file(f"dropped_{name}.arrow")))["id"]))
        for name in ("users", "movies")
    )
    return Selection(users, movies, manifest.users, manifest.movies, manifest.ratings, manifest.dropped)
