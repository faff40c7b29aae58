"""Findings as Dagster's check results, also from steps that are not the check's own."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

from movielens_assets.common.errors import MovieLensError
from movielens_assets.defs.failures import in_ui_terms
from movielens_assets.defs.metadata import preview
from movielens_assets.defs.namespace import Namespace
from movielens_assets.episodes.checks import CHECKS, STORE_CHECKS, Finding
from movielens_assets.episodes.reader import EpisodeReader, find_episodes
from movielens_assets.store import Store


def outcome(finding: Finding, names: Namespace) -> dict[str, Any]:
    """A problem is metadata and no description, which is Markdown: it may quote users' text."""
    problem = {"problem": in_ui_terms(finding.problem, names.prefix)} if finding.problem else {}
    facts = {name: preview(value) if name == "snapshots" else value for name, value in finding.facts.items()}
    return {
        "passed": not finding.problem,
        "severity": dg.AssetCheckSeverity.WARN,
        "metadata": problem | facts,
    }


def store_evaluations(
    instance: dg.DagsterInstance, names: Namespace, store: Store
) -> Iterator[dg.AssetCheckEvaluation]:
    """A new snapshot changes what the checks of the whole store find."""
    for asset, check in STORE_CHECKS.items():
        with suppress(MovieLensError):  # the check's own run names the damage
            yield _evaluation(instance, names, asset, None, check.__name__, check(store))


def standing_evaluations(
    context: dg.AssetExecutionContext, names: Namespace, store: Store
) -> Iterator[dg.AssetCheckEvaluation]:
    """Dagster would fail a failed run's checks too, though the stored episodes are as they were."""
    planned = context.job_def.asset_layer.asset_graph.asset_check_keys
    yield from store_evaluations(context.instance, names, store)
    for check in CHECKS if context.has_partition_key else ():
        if dg.AssetCheckKey(names.key("episodes"), check.__name__) in planned:
            with suppress(MovieLensError):
                month = context.partition_key
                finding = check(EpisodeReader(store, find_episodes(store, month)))
                yield _evaluation(context.instance, names, "episodes", month, check.__name__, finding)


def _evaluation(
    instance: dg.DagsterInstance,
    names: Namespace,
    asset: str,
    month: str | None,
    check: str,
    finding: Finding,
) -> dg.AssetCheckEvaluation:
    key, target = names.key(asset), None
    latest = instance.fetch_materializations(
        dg.AssetRecordsFilter(key, asset_partitions=[month] if month else None), 1
    )
    for record in latest.records:  # the UI shows a result only beside the materialization that it names
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
    return dg.AssetCheckEvaluation(
        key, check, target_materialization_data=target, partition=month, **outcome(finding, names)
    )
