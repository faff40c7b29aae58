"""The episodes' asset checks. Faults never get this far: the IO manager refuses to publish them."""

import warnings
from collections.abc import Iterator

import dagster as dg

from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.namespace import Namespace
from movielens_assets.episodes.checks import CHECKS


def episode_checks(names: Namespace) -> dg.AssetChecksDefinition:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # about checks on partitioned assets
        specs = [
            dg.AssetCheckSpec(
                check.__name__,
                asset=names.key("episodes"),
                description=check.__doc__,
                partitions_def=names.snapshots,
            )
            for check in CHECKS
        ]

    @dg.multi_asset_check(
        name=names.op("episode_checks"),
        specs=specs,
        ins={"episodes": dg.AssetIn(names.key("episodes"))},
        can_subset=True,
    )
    def episode_checks(
        context: dg.AssetCheckExecutionContext, episodes: EpisodeDataset
    ) -> Iterator[dg.AssetCheckResult]:
        selected = {key.name for key in context.selected_asset_check_keys}
        for check in (check for check in CHECKS if check.__name__ in selected):
            finding = check(episodes)
            yield dg.AssetCheckResult(
                check_name=check.__name__,
                passed=finding.problem is None,
                severity=dg.AssetCheckSeverity.WARN,
                # Not the description, which is Markdown: a problem may quote users' text.
                metadata=finding.facts | ({"problem": finding.problem} if finding.problem else {}),
            )

    return episode_checks
