"""Keeps the history of runs in step with the store, and keeps it from growing for ever.

Dagster knows that a partition is stored from the events of the run that made it, and can delete only whole
runs. So after runs are deleted, the partitions that are still stored are reported again, in brief.
"""

import re
import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import dagster as dg

from movielens_assets.defs.instance import home_of
from movielens_assets.defs.namespace import Namespace
from movielens_assets.store import CODE_VERSIONS, BuildLog, Store

_RUNLESS = ""  # the run id of events that were reported outside any run
_BATCH = 1000


def is_stores_own(instance: dg.DagsterInstance, store: Store) -> bool:
    """Tell whether an instance is the one that the command keeps for this store, and not a user's own."""
    return not instance.is_ephemeral and Path(instance.root_directory).resolve() == home_of(store).resolve()


def show_as_removed(instance: dg.DagsterInstance, names: Namespace, store: Store, before: str) -> None:
    """Stop showing as stored the partitions before this period that the store no longer has."""
    stored, runs = _stored_versions(store), set()
    for asset in CODE_VERSIONS:
        key = names.key(asset)
        shown = instance.get_materialized_partitions(key)
        removed = sorted(each for each in shown if each < before and (asset, each) not in stored)
        if not removed:
            continue
        if is_stores_own(instance, store):
            runs |= _runs_that_made(instance, key, removed)
            continue
        # The runs in a user's own instance are not ours to delete, so the partitions are marked as empty.
        for period in removed:
            (latest,) = instance.fetch_materializations(dg.AssetRecordsFilter(key, [period]), 1).records
            if latest.asset_materialization and "removed" not in latest.asset_materialization.metadata:
                event = dg.AssetMaterialization(
                    key,
                    partition=period,
                    metadata={"dagster/row_count": 0, "removed": "The store no longer keeps this snapshot."},
                )
                instance.report_runless_asset_event(event)
    _delete_runs(instance, names, store, runs)


def keep_latest_runs(instance: dg.DagsterInstance, names: Namespace, store: Store, count: int) -> None:
    """Delete all but the latest runs of a store's own instance. It waits until a tenth more have gathered."""
    if is_stores_own(instance, store) and instance.get_runs_count() > count + count // 10:
        old = [run.run_id for run in instance.get_runs()[count:] if run.is_finished]
        # Results of checks are reported outside runs too, so those events would also gather for ever.
        _delete_runs(instance, names, store, [*old, _RUNLESS])


def forget_users(instance: dg.DagsterInstance, store: Store, user_ids: Sequence[str]) -> None:
    """Delete every run of a store's own instance that mentions any of these users, and leave no copy."""
    names = Namespace(())
    spellings = [dg.serialize_value(user)[1:-1] for user in user_ids]
    mention = re.compile("|".join(rf"(?<![0-9A-Za-z]){re.escape(each)}(?![0-9A-Za-z])" for each in spellings))
    runs = [_RUNLESS]
    for run in instance.get_runs():
        texts = [dg.serialize_value(run), *map(dg.serialize_value, instance.all_logs(run.run_id))]
        if any(map(mention.search, texts)):
            runs.append(run.run_id)
    # Dagster keeps a copy of each asset's last materialization, with its preview, until the asset is wiped.
    instance.wipe_assets([names.key(asset) for asset in CODE_VERSIONS])
    _delete_runs(instance, names, store, runs)

    home = Path(instance.root_directory)
    shutil.rmtree(home / "storage", ignore_errors=True)  # what the runs printed
    (home / "ui.log").unlink(missing_ok=True)
    # SQLite only marks deleted rows as free, and their bytes stay in the file until it is rewritten.
    for database in home.rglob("*.db"):
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _runs_that_made(instance: dg.DagsterInstance, key: dg.AssetKey, periods: list[str]) -> set[str]:
    runs, cursor = set(), None
    while True:
        found = instance.fetch_materializations(dg.AssetRecordsFilter(key, periods), _BATCH, cursor)
        runs |= {record.run_id for record in found.records}
        if not found.has_more:
            return runs
        cursor = found.cursor


def _delete_runs(instance: dg.DagsterInstance, names: Namespace, store: Store, runs: Iterable[str]) -> None:
    """Delete runs, and report again whatever they made that the store still has."""
    runs = list(runs)
    if not runs:
        return
    for run_id in runs:
        instance.delete_run(run_id)
    instance.wipe_asset_cached_status([names.key(asset) for asset in CODE_VERSIONS])

    shown = {asset: instance.get_materialized_partitions(names.key(asset)) for asset in CODE_VERSIONS}
    for (asset, period), version in _stored_versions(store).items():
        key = names.key(asset)
        is_shown = period in shown[asset] if period else instance.fetch_materializations(key, 1).records
        if not is_shown:
            tags = {"dagster/data_version": version}
            event = dg.AssetMaterialization(key, partition=period, metadata={"version": version}, tags=tags)
            instance.report_runless_asset_event(event)


def _stored_versions(store: Store) -> dict[tuple[str, str | None], str]:
    """Map each asset and partition that the store has to its current version, upstream assets first."""
    stored: dict[tuple[str, str | None], str] = {}
    for asset in CODE_VERSIONS:
        if asset == "episodes":
            stored |= {
                (asset, period): str(each.episodes) for period, each in BuildLog(store).current.items()
            }
            continue
        damaged = store.damage(asset)
        for partition in store.partitions(asset):
            if f"current/{asset}/{partition}.json" not in damaged:
                stored[asset, None if partition == "all" else partition] = store.current_version(
                    asset, partition
                )
    return stored
