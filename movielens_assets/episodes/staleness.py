"""What a new reading of the source, or a new recipe, has outdated."""

from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.encoders.fitting import fit_movies, fit_scaler, fit_users
from movielens_assets.episodes.accepted import Reading, accepted_reading
from movielens_assets.episodes.inputs import scale_ratings
from movielens_assets.episodes.plan import EpisodePlan, rows_of
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import Store, TableArtifact


def later_ratings(episodes: EpisodeReader) -> Reading:
    """The accepted reading, which holds what came after these episodes. Refuses outdated episodes."""
    if problem := why_outdated(episodes):
        raise StoreError(problem)
    return accepted_reading(episodes.store) or Reading.latest(episodes.store)


def why_outdated(episodes: EpisodeReader) -> str | None:
    """What to tell the user of episodes that the store's ratings would no longer give."""
    reading, month = accepted_reading(episodes.store), episodes.as_of
    if reading and (change := _changes(reading, [episodes.pointer]).get(month)):
        return f"The snapshot {month} is outdated: its {change} changed. Build it again with --as-of {month}."
    return None


def current_pointers(store: Store) -> dict[str, EpisodesPointer | None]:
    """Of each snapshot; None where it is damaged."""
    pointers: dict[str, EpisodesPointer | None] = dict.fromkeys(store.partitions("episodes"))
    for month in pointers:
        with suppress(DamagedFileError):
            pointers[month] = store.require("episodes", month, EpisodesPointer)
    return pointers


def outdated_snapshots(reading: Reading) -> dict[str, str]:
    """The snapshots that the reading would not give, each with what has changed."""
    pointers = current_pointers(reading.store)
    damaged = {month: "pointer" for month, pointer in pointers.items() if pointer is None}
    return dict(sorted((damaged | _changes(reading, list(filter(None, pointers.values())))).items()))


def _changes(reading: Reading, pointers: list[EpisodesPointer]) -> dict[str, str]:
    changes = {
        built.partition: "ratings"
        for built in pointers
        if built.raw_ratings != reading.versions["raw_ratings"]
        and Snapshot(reading.ratings, built.partition, built.built_with().ties == "file").version
        != built.ratings_as_of
    }
    for table in ("users", "movies"):
        asset = f"raw_{table}"
        months_of = defaultdict(list)
        for built in pointers:
            if built.partition not in changes and built.uses[asset] != reading.versions[asset]:
                months_of[built.uses[asset]].append(built.partition)
        for version, months in months_of.items():
            changes |= dict.fromkeys(months[_first_with_other_rows(reading, table, version, months) :], table)
    return changes


def _first_with_other_rows(reading: Reading, table: str, version: str, months: list[str]) -> int:
    """Later snapshots name more rows, so a few comparisons find the first that names a changed one."""
    try:
        before = TableArtifact.open(reading.store, f"raw_{table}", version).table
    except DamagedFileError:
        return 0

    def differs(month: str) -> bool:
        named = getattr(Snapshot(reading.ratings, month), table).ids
        return not rows_of(getattr(reading, table).table, named).equals(rows_of(before, named))

    return bisect_left(months, True, key=differs) if differs(months[-1]) else len(months)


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
