"""The dashboard as one HTML file. It carries each run, since runs are smoothed before aggregation."""

import base64
import hashlib
import html
import json
import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.alignment import MAX_POINTS, Aligned, align
from movielens_assets.signals.axes import available_axes, choose_axis
from movielens_assets.signals.discovery import PathLike
from movielens_assets.signals.headline import headline_signals
from movielens_assets.signals.model import Group
from movielens_assets.signals.output import SCORE_COLUMNS, replacing
from movielens_assets.signals.ranking import better_end
from movielens_assets.signals.series import series_by_signal, warnings_on
from movielens_assets.signals.statistics import FinalScore, final_score, t_factors

TITLE = "Training signals"
_SCRIPTS = [
    "statistics.js",
    "labels.js",
    "chart.js",
    "hover.js",
    "panels.js",
    "scores.js",
    "link.js",
    "app.js",
]
_POINT_BUDGET = 1_000_000  # over all runs, signals and axes; a bucket takes 16 bytes of the page
_FEWEST_POINTS = 500


class _Arrays:
    """Arrays as base64, each stored once: most signals share their x, and most axes their values."""

    def __init__(self) -> None:
        self.indices: dict[str, int] = {}

    def add(self, values: Array, exact: bool = False) -> int:
        if not exact:
            # Float32 will do unless it overflows, or blurs a curve that moves little for its size.
            low, high = np.nanmin(values), np.nanmax(values)
            size = max(-low, high)
            exact = bool(size > 1e38 or 0 < size < 1e-30 or 0 < high - low < size * 1e-3)
        prefix, dtype = ("d", "<f8") if exact else ("f", "<f4")
        text = prefix + base64.b64encode(values.astype(dtype).tobytes()).decode()
        return self.indices.setdefault(text, len(self.indices))


def _points_per_curve(groups: Sequence[Group], axes: int) -> int:
    """The finest grid that keeps the page quick to open."""
    series = sum(
        len({name for worker in run.workers for table in worker.tables for name in table.signals})
        for group in groups
        for run in group.runs
    )
    return max(min(_POINT_BUDGET // max(series * axes, 1), MAX_POINTS), _FEWEST_POINTS)


def _curve(aligned: Aligned, score: FinalScore, arrays: _Arrays) -> dict[str, Any]:
    numbers = {name: getattr(score, name) for name in SCORE_COLUMNS}
    return {
        "group": score.group,
        "signal": score.signal,
        "runs": aligned.runs,
        "x": arrays.add(aligned.x, exact=True),
        "values": arrays.add(aligned.values),
        "lows": arrays.add(aligned.lows),
        "highs": arrays.add(aligned.highs),
        "better": better_end(score.signal),
        "lasts": arrays.add(np.array(score.values), exact=True),
        "final": {name: value if math.isfinite(value) else None for name, value in numbers.items()},
    }


def page_data(groups: Sequence[Group], x: str | None) -> str:
    """All that the page shows, as JSON. It opens on `x`, which a live page's logs may lack."""
    names = list(dict.fromkeys([*filter(None, [x]), *available_axes(groups)])) or ["steps"]
    points = _points_per_curve(groups, len(names))
    arrays = _Arrays()
    axes: list[dict[str, Any]] = []
    signals_by_group = []
    for axis in names:
        curves = []
        for group in groups:
            series = series_by_signal(group, axis)
            signals_by_group.append(list(series))
            for signal, aligned in align(series, points):
                curves.append(_curve(aligned, final_score(group.name, signal, axis, series[signal]), arrays))
        axes.append({"name": axis, "curves": curves, "warnings": warnings_on(groups, axis)})
    data = {
        "groups": [{"name": group.name, "runs": len(group.runs)} for group in groups],
        "axes": axes,
        "headlines": headline_signals(signals_by_group[: len(groups)]),
        "tFactors": np.nan_to_num(t_factors(max(len(group.runs) for group in groups))).tolist(),
    }
    # Base64 needs no escaping, and scanning it for that is most of the encoder's time.
    opening = json.dumps(data, separators=(",", ":"), allow_nan=False).removesuffix("}")
    return "".join([opening, ',"arrays":["', '","'.join(arrays.indices), '"]}'])


def _static(name: str) -> str:
    return (files("movielens_assets.signals") / "static" / name).read_text(encoding="utf-8")


def page_around(data: str, title: str, version: str = "") -> str:
    """With a `version`, the page asks its server for newer data."""
    from plotly.offline import get_plotlyjs

    scripts = [get_plotlyjs(), "\n".join(map(_static, _SCRIPTS))]
    hashes = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(s.encode()).digest()).decode()}'" for s in scripts
    )
    # The browser itself then refuses any other script, and any request to another host.
    policy = f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data: blob:"
    return _static("page.html").format(
        policy=policy + ("; connect-src 'self'" if version else ""),
        title=html.escape(title),
        style=_static("page.css"),
        version=version,
        data=data.replace("<", "\\u003c"),
        plotly=scripts[0],
        script=scripts[1],
    )


def render_page(groups: Sequence[Group], x: str | None = None, title: str = TITLE) -> str:
    """The self-contained dashboard, opening on the axis `x`."""
    return page_around(page_data(groups, choose_axis(groups, x)), title)


def write_page(groups: Sequence[Group], path: PathLike, x: str | None = None, title: str = TITLE) -> None:
    page = render_page(groups, x, title)
    with replacing(path) as stream:
        stream.write(page)
