"""The training report: the policies' learning curves, aggregated over seeds."""

import math
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from movielens_assets import signals
from movielens_assets.policies.catalog import Policies
from movielens_assets.signals.headline import headline_signal
from movielens_assets.store import Manifest, version_of

ASSET = "training_report"
_AXIS = "steps"


class ReportManifest(Manifest):
    """Its files are the page, `report.html`, and the table of curves."""

    asset: str = ASSET
    final_scores: list[dict[str, Any]]


@dataclass(frozen=True)
class Report:
    manifest: ReportManifest
    headline: list[signals.Curve]  # the main signal, for each group that logs it


def build_report(policies: Policies) -> Report:
    store, trained = policies.store, policies.manifest
    version = version_of(ASSET, policies.version)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file in policies.manifest.files:
            log = folder / file.name
            log.parent.mkdir(parents=True)
            log.write_bytes(store.read_file(file))
        groups = signals.load_groups({group: folder / group for group in policies.groups})
        curves = signals.aggregate(groups, _AXIS)
        manifest = store.find(ASSET, version, ReportManifest)
        if manifest is None:
            title = f"Policies as of {trained.as_of}{', on synthetic data' if trained.synthetic else ''}"
            signals.write_csv(curves, folder / "curves.csv")
            files = (
                store.put_file(
                    ASSET, version, "report.html", signals.render_page(groups, _AXIS, title).encode()
                ),
                store.put_file(ASSET, version, "curves.csv", (folder / "curves.csv").read_bytes()),
            )
            scores = [_final(score) for score in signals.final_scores(groups, _AXIS)]
            manifest = store.commit(ReportManifest(version=version, files=files, final_scores=scores))
    main = headline_signal(curve.signal for curve in curves)
    return Report(manifest, [curve for curve in curves if curve.signal == main])


def _final(score: signals.FinalScore) -> dict[str, Any]:
    values = {name: asdict(score)[name] for name in ("group", "signal", "mean", "std", "min", "max", "n")}
    return values | {"std": None if math.isnan(score.std) else score.std}
