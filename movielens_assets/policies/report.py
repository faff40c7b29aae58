"""Builds the training report: the policies' learning curves, aggregated over their seeds."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from movielens_assets import signals
from movielens_assets.policies.catalog import Policies
from movielens_assets.signals.headline import headline_signal
from movielens_assets.store import Manifest, version_of

ASSET = "training_report"
_AXIS = "steps"


class ReportManifest(Manifest):
    """Describes a report. Its files are the page, `report.html`, and the table `curves.csv`.

    Attributes:
        final_scores: A row for each policy and signal, with statistics of its last value over the seeds.
    """

    asset: str = ASSET
    final_scores: list[dict[str, Any]]


@dataclass(frozen=True)
class Report:
    """Holds a stored report.

    Attributes:
        manifest: Its files and final scores.
        headline: The curve of the main signal, for each policy that logs it.
    """

    manifest: ReportManifest
    headline: list[signals.Curve]


def build_report(policies: Policies) -> Report:
    """Aggregate the policies' logs, and store the report unless the store already has it."""
    store = policies.store
    version = version_of(ASSET, policies.version)
    # `signals` reads and writes files, and the store may be on S3.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file in policies.manifest.files:
            log = folder / "logs" / file.name
            log.parent.mkdir(parents=True)
            log.write_bytes(store.read_file(file))
        groups = signals.load_groups({group: folder / "logs" / group for group in policies.groups})
        curves = signals.aggregate(groups, _AXIS)

        manifest = store.find(ASSET, version, ReportManifest)
        if manifest is None:
            signals.write_csv(curves, folder / "curves.csv")
            contents = {
                "report.html": signals.render_page(groups, _AXIS, _title(policies)).encode(),
                "curves.csv": (folder / "curves.csv").read_bytes(),
            }
            files = tuple(store.put_file(ASSET, version, name, data) for name, data in contents.items())
            scores = [_as_row(score) for score in signals.final_scores(groups, _AXIS)]
            manifest = store.commit(ReportManifest(version=version, files=files, final_scores=scores))

    main_signal = headline_signal(curve.signal for curve in curves)
    return Report(manifest, [curve for curve in curves if curve.signal == main_signal])


def _title(policies: Policies) -> str:
    title = f"Policies as of {policies.manifest.as_of}"
    return f"{title}, on synthetic data" if policies.manifest.synthetic else title


def _as_row(score: signals.FinalScore) -> dict[str, Any]:
    """Turn a final score into JSON, which has no NaN for the deviation of a single seed."""
    row = {name: getattr(score, name) for name in ("group", "signal", "mean", "std", "min", "max", "n")}
    if math.isnan(score.std):
        row["std"] = None
    return row
