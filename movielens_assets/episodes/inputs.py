"""Makes the three inputs of the joins: encoded users, encoded movies and scaled ratings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from movielens_assets.common.arrays import Array, table_of, to_numpy
from movielens_assets.common.periods import period_end
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import MovieEncoder, RatingScaler, UserEncoder
from movielens_assets.encoders.dated import rows_before, without_undated_availability
from movielens_assets.ratings.credit import CreditCounts, CreditRule, end_time_of
from movielens_assets.ratings.minimums import Selection, apply_minimums
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Manifest, Store, TableArtifact, version_of
from movielens_assets.store.artifacts import arrow_file, read_arrow_file

_ASSET = "scaled_ratings"
_DROPPED_USERS = "dropped_users.arrow"
_DROPPED_MOVIES = "dropped_movies.arrow"


def encode_users(users: TableArtifact, encoder: UserEncoder, period: str) -> TableArtifact:
    """Turn the users table, up to the end of a period, into one of codes and numbers."""
    uses = {"raw_users": users.version, "user_encoder": encoder.version}
    return TableArtifact(encoder.transform(rows_before(users.table, period_end(period))), uses)


def encode_movies(movies: TableArtifact, encoder: MovieEncoder, period: str) -> TableArtifact:
    """Turn the movies table, up to the end of a period, into one of actions, genre flags and numbers."""
    uses = {"raw_movies": movies.version, "movie_encoder": encoder.version}
    table = without_undated_availability(rows_before(movies.table, period_end(period)))
    return TableArtifact(encoder.transform(table), uses)


class SelectionManifest(Manifest):
    """Records the counts of a `Selection`. Its files list the users and movies that were dropped."""

    asset: str = _ASSET
    users: int
    movies: int
    ratings: int
    dropped: dict[str, int]
    credit: CreditCounts | None = None
    credit_rule: CreditRule | None = None


@dataclass(frozen=True)
class ScaledRatings:
    """Names the snapshot's ratings that meet the minimum counts, and the scaler that the joins apply.

    It is a view, and holds no ratings itself. With a rule for `credit`, those ratings are the settled offers.
    """

    version: str
    snapshot: Snapshot
    scaler: RatingScaler
    selection: Selection
    credit: CreditRule | None = None

    @property
    def end_time(self) -> int:
        """Return the nanosecond before which the steps lie, and at which the holdout starts."""
        return end_time_of(self.snapshot, self.credit)

    def save(self, store: Store, asset: str) -> None:
        """Commit this version, unless the store has a sound copy."""
        if store.has(asset, self.version):
            return
        selection = self.selection
        dropped = {_DROPPED_USERS: selection.dropped_users, _DROPPED_MOVIES: selection.dropped_movies}
        files = tuple(
            store.put_file(asset, self.version, name, arrow_file(table_of(id=ids)))
            for name, ids in dropped.items()
        )
        uses = {"ratings_as_of": self.snapshot.version, "rating_scaler": self.scaler.version}
        store.commit(
            SelectionManifest(
                version=self.version, files=files, uses=uses, credit_rule=self.credit, **vars(selection)
            )
        )

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Load a stored version, over the store's current raw ratings."""
        manifest = store.manifest(asset, version, SelectionManifest)
        return cls(
            version,
            Snapshot.open(store, "ratings_as_of", manifest.uses["ratings_as_of"]),
            RatingScaler.open(store, "rating_scaler", manifest.uses["rating_scaler"]),
            _stored_selection(store, manifest),
            manifest.credit_rule,
        )


def scale_ratings(snapshot: Snapshot, scaler: RatingScaler, recipe: Recipe) -> ScaledRatings:
    """Select the snapshot's ratings that become steps, unless the store already has the outcome."""
    minimums = recipe.min_user_ratings, recipe.min_movie_ratings
    credit = CreditRule.of(snapshot, recipe)
    rules = [*minimums, credit.window] if credit else minimums
    version = version_of(_ASSET, snapshot.version, scaler.version, rules)
    store = snapshot.raw.store
    manifest = store.find(_ASSET, version, SelectionManifest)
    selection = (
        _stored_selection(store, manifest) if manifest else apply_minimums(snapshot, *minimums, credit)
    )
    return ScaledRatings(version, snapshot, scaler, selection, credit)


def _stored_selection(store: Store, manifest: SelectionManifest) -> Selection:
    def stored_ids(name: str) -> Array:
        return np.array(to_numpy(read_arrow_file(store.read_file(manifest.file(name)))["id"]))

    return Selection(
        dropped_users=stored_ids(_DROPPED_USERS),
        dropped_movies=stored_ids(_DROPPED_MOVIES),
        users=manifest.users,
        movies=manifest.movies,
        ratings=manifest.ratings,
        dropped=manifest.dropped,
        credit=manifest.credit,
    )
