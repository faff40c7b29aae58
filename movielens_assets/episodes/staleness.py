"""What a new reading of the source, or a new recipe, has outdated."""

from functools import cache

import pyarrow as pa

from movielens_assets.encoders.fitting import fit_movies, fit_scaler, fit_users
from movielens_assets.episodes.accepted import Reading, accepted_reading
from movielens_assets.episodes.inputs import scale_ratings
from movielens_assets.episodes.plan import EpisodePlan, rows_of
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import DamagedFileError, StoreError
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import TableArtifact


def later_ratings(episodes: StoredEpisodes) -> Reading:
    """The reading that holds what came after these episodes."""
    return accepted_reading(episodes.store) or Reading.latest(episodes.store)


def outdated_snapshots(reading: Reading) -> list[str]:
    """The months whose ratings, or whose users' or movies' rows, differ from the reading's."""
    store, versions, raw = reading.store, reading.versions, reading.ratings

    @cache
    def table(asset: str, version: str) -> pa.Table:
        return TableArtifact.open(store, asset, version).table

    def is_outdated(month: str) -> bool:
        built = store.require("episodes", month, EpisodesPointer)
        snapshot = Snapshot(raw, month, built.built_with().ties == "file")
        if snapshot.version != built.ratings_as_of:
            return True
        return any(
            not rows_of(table(asset, versions[asset]), seen.ids).equals(
                rows_of(table(asset, before), seen.ids)
            )
            for asset, seen in (("raw_users", snapshot.users), ("raw_movies", snapshot.movies))
            if (before := built.uses[asset]) != versions[asset]
        )

    outdated = []
    for month in store.partitions("episodes"):
        try:
            if is_outdated(month):
                outdated.append(month)
        except DamagedFileError:
            outdated.append(month)
    return outdated


def require_fresh_inputs(plan: EpisodePlan) -> None:
    """Refuse inputs from earlier runs that the plan's recipe and ratings would not give today."""
    snapshot, recipe = plan.ratings.snapshot, plan.recipe
    store = snapshot.raw.store
    users = TableArtifact.open(store, "raw_users", plan.users.uses["raw_users"])
    movies = TableArtifact.open(store, "raw_movies", plan.movies.uses["raw_movies"])
    scaled = scale_ratings(snapshot, fit_scaler(snapshot, recipe), recipe)
    is_fresh = {
        "raw_ratings": snapshot.raw.manifest.read_with == recipe.log_schema().ratings_keys(),
        "ratings_as_of": snapshot.keeps_file_order == (recipe.ties == "file"),
        "encoded_users": fit_users(users.table, snapshot, recipe).version == plan.users.uses["user_encoder"],
        "encoded_movies": fit_movies(movies.table, snapshot, recipe).version
        == plan.movies.uses["movie_encoder"],
        "scaled_ratings": scaled.version == plan.ratings.version,
    }
    if stale := [asset for asset, fresh in is_fresh.items() if not fresh]:
        raise StoreError(
            f"The recipe or the ratings changed after {', '.join(stale)} was made. "
            "Materialize episodes together with what is upstream of it."
        )
