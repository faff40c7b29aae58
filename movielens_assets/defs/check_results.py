"""Turns findings into Dagster's check results."""

from contextlib import suppress
from typing import Any

import dagster as dg

from movielens_assets.common.errors import MovieLensError
from movielens_assets.defs.advice import in_ui_words
from movielens_assets.defs.metadata import preview
from movielens_assets.defs.namespace import Namespace
from movielens_assets.episodes.checks import CHECKS, STORE_CHECKS, Finding
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.store import Store


def outcome(finding: Finding, names: Namespace) -> dict[str, Any]:
    """Return the arguments of a check result for this finding."""
    metadata: dict[str, Any] = {}
    if finding.problem:
        # The problem may quote users' text, so it is metadata and not the description, which is Markdown.
        metadata["problem"] = in_ui_words(finding.problem, finding.hints, names)
    for name, value in finding.facts.items():
        metadata[name] = preview(value) if name == "snapshots" else value
    return {"passed": not finding.problem, "severity": dg.AssetCheckSeverity.WARN, "metadata": metadata}


def report_store_results(instance: dg.DagsterInstance, names: Namespace, store: Store) -> None:
    """Report the checks of the whole store anew, since a new snapshot changes what they find.

    They belong to unpartitioned assets, so the runs of a backfill don't include them.
    """
    for asset, check in STORE_CHECKS.items():
        with suppress(MovieLensError):  # the check's own step names the damage
            result = dg.AssetCheckEvaluation(names.key(asset), check.__name__, **outcome(check(store), names))
            instance.report_runless_asset_event(result)


def report_standing_results(context: dg.AssetExecutionContext, names: Namespace) -> None:
    """Report the checks of the stored episodes, when a build is refused.

    Dagster would show a failed run's checks as failed, though the store is as it was.
    """
    if "episodes" not in names.selected(context):
        return
    store, period = names.store(context), context.run.tags.get("dagster/partition")
    report_store_results(context.instance, names, store)
    if period is None:
        return
    with suppress(MovieLensError):  # the snapshot may have no episodes yet
        episodes = EpisodeReader(store, find_episodes(store, period))
        for check in CHECKS:
            result = outcome(check(episodes), names)
            context.instance.report_runless_asset_event(
                dg.AssetCheckEvaluation(names.key("episodes"), check.__name__, partition=period, **result)
            )
