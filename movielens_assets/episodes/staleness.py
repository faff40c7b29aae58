"""Finds the snapshots, and the inputs, that a new state of the source or a new recipe has outdated."""

from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress

from movielens_assets.common.errors import DamagedFileError, StoreError
from movielens_assets.common.hints import BuildSnapshot
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders.dated import rows_before, rows_of, without_undated_availability
from movielens_assets.episodes.pipeline import Pipeline
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets.episodes.publish import raw_versions
from movielens_assets.ratings.raw_tables import (
    RawTables,
    built_tables,
    last_read_tables,
    last_reading,
    reading_keys,
    store_recipe,
)
from movielens_assets.ratings.snapshot import Snapshot
from movielens_assets.store import BuildLog, BuildRecord, Store, TableArtifact


def why_outdated(store: Store, record: BuildRecord) -> StoreError | None:
    """Return the error for episodes that the store's built tables would no longer give, or else None."""
    tables = built_tables(store)
    period = str(record.period)
    change = _changes(tables, {period: record}).get(period) if tables else None
    if change is None:
        return None
    return StoreError(
        f"The snapshot {period} is outdated: its {change} changed.", BuildSnapshot("Build it again", period)
    )


def later_ratings(store: Store, record: BuildRecord) -> RawTables:
    """Return the tables that hold what came after these episodes.

    Outdated episodes are refused, because the later ratings would no longer follow on from them.
    """
    if error := why_outdated(store, record):
        raise error
    return built_tables(store) or last_read_tables(store)


def current_records(store: Store) -> dict[str, BuildRecord | None]:
    """Read each snapshot's current build record. A damaged one is given as None."""
    log = BuildLog(store)
    records: dict[str, BuildRecord | None] = dict.fromkeys(log.periods)
    for period, entry in log.current.items():
        with suppress(DamagedFileError):
            records[period] = log.read(entry)
    return records


def outdated_snapshots(tables: RawTables) -> dict[str, str]:
    """Map each snapshot that these tables would not give to what has changed, such as "ratings"."""
    records = current_records(tables.store)
    sound = {period: record for period, record in records.items() if record}
    changes = {period: "build record" for period in records if period not in sound}
    return dict(sorted((changes | _changes(tables, sound)).items()))


def _changes(tables: RawTables, records: dict[str, BuildRecord]) -> dict[str, str]:
    changes = {period: "ratings" for period, record in records.items() if _ratings_differ(tables, record)}
    for table in ("users", "movies"):
        asset = f"raw_{table}"
        periods_by_version = defaultdict(list)
        for period, record in records.items():
            if period not in changes and record.raw[asset] != tables.versions[asset]:
                periods_by_version[record.raw[asset]].append(period)
        for version, periods in periods_by_version.items():
            first = _first_with_other_rows(tables, table, version, periods)
            changes |= dict.fromkeys(periods[first:], table)
    return changes


def _ratings_differ(tables: RawTables, record: BuildRecord) -> bool:
    if record.raw.get("raw_ratings") == tables.versions["raw_ratings"]:
        return False
    snapshot = Snapshot(tables.ratings, str(record.period), Recipe(**record.recipe).ties == "file")
    return snapshot.version != record.ratings_as_of


def _first_with_other_rows(tables: RawTables, table: str, version: str, periods: list[str]) -> int:
    """Find the first of these snapshots that names a user or movie whose row has changed since `version`.

    Return its position in `periods`, or their count if there is none.

    A later snapshot names all that an earlier one does, so a binary search finds it. A row that is dated
    after a snapshot doesn't count for it.
    """
    try:
        before = TableArtifact.open(tables.store, f"raw_{table}", version).table
    except DamagedFileError:
        return 0

    def differs(period: str) -> bool:
        snapshot = Snapshot(tables.ratings, period)
        now, then = (
            without_undated_availability(
                rows_of(rows_before(rows, snapshot.end), getattr(snapshot, table).ids)
            )
            for rows in (getattr(tables, table).table, before)
        )
        return not now.equals(then)

    return bisect_left(periods, True, key=differs) if differs(periods[-1]) else len(periods)


def require_fresh_inputs(plan: EpisodePlan, period: str) -> None:
    """Refuse inputs from earlier runs that the plan's recipe and the source would not give today."""
    store = plan.ratings.snapshot.raw.store
    tables = RawTables(store, raw_versions(plan))
    if _were_read_with(tables, plan.recipe):
        fresh = Pipeline.of(tables, period, plan.recipe).plan
        is_fresh = {
            "encoded_users": plan.users.version == fresh.users.version,
            "encoded_movies": plan.movies.version == fresh.movies.version,
            "context_encoder": plan.context.version == fresh.context.version,
            "scaled_ratings": plan.ratings.version == fresh.ratings.version,
        }
        stale = [asset for asset in is_fresh if not is_fresh[asset]]
    else:
        stale = ["raw_users, raw_movies or raw_ratings"]
    if stale:
        raise StoreError(
            f"The recipe or the source changed after {', '.join(stale)} was made. "
            "Materialize episodes together with what is upstream of it."
        )


def _were_read_with(tables: RawTables, recipe: Recipe) -> bool:
    """Tell whether the tables are the last read ones or the built ones, and this recipe's keys read them."""
    store, keys = tables.store, reading_keys(recipe)
    reading = last_reading(store)
    if reading and reading.versions == tables.versions and reading.reading_keys == keys:
        return True
    built = built_tables(store)
    return bool(
        built and built.versions == tables.versions and reading_keys(store_recipe(store) or recipe) == keys
    )
