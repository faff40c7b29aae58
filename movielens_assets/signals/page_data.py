"""This module encodes all that the page shows as JSON.

The data holds each run's own values, because the page smooths the runs before it aggregates them.
"""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.alignment import MAX_POINTS, align
from movielens_assets.signals.axes import available_axes
from movielens_assets.signals.bootstrap import bootstrap_settings
from movielens_assets.signals.model import Group
from movielens_assets.signals.names import better_end
from movielens_assets.signals.output import SCORE_COLUMNS
from movielens_assets.signals.ranking import RankingOptions
from movielens_assets.signals.scores import FinalScore, score_series
from movielens_assets.signals.series import SeriesByRun, series_by_signal
from movielens_assets.signals.statistics import t_factors
from movielens_assets.signals.warnings import warnings_on_axis

# This many points are shared among all runs, signals and axes. Each takes up to 16 bytes of the page.
_POINT_BUDGET = 1_000_000
_FEWEST_POINTS = 500


def _needs_float64(values: Array) -> bool:
    """Tell whether float32 would overflow, underflow, or blur a curve that moves little for its size."""
    low, high = np.nanmin(values), np.nanmax(values)
    size = max(-low, high)
    return bool(size > 1e38 or 0 < size < 1e-30 or 0 < high - low < size * 1e-3)


class _ArrayPool:
    """A pool holds arrays as base64, each one once. Most signals share their x, and most axes their y."""

    def __init__(self) -> None:
        self.indices: dict[str, int] = {}

    def add(self, values: Array, exact: bool = False) -> int:
        """Add an array, and return its index. Its text starts with "d" for float64 or "f" for float32."""
        if exact or _needs_float64(values):
            prefix, dtype = "d", "<f8"
        else:
            prefix, dtype = "f", "<f4"
        text = prefix + base64.b64encode(values.astype(dtype).tobytes()).decode()
        return self.indices.setdefault(text, len(self.indices))


def _points_per_curve(groups: Sequence[Group], axis_count: int) -> int:
    """Return the size of the finest grid that keeps the page quick to open."""
    series_count = 0
    for group in groups:
        for run in group.runs:
            series_count += len({name for table in run.tables for name in table.signals})
    affordable = _POINT_BUDGET // max(series_count * axis_count, 1)
    return max(min(affordable, MAX_POINTS), _FEWEST_POINTS)


def _encode_curves(
    group: Group, series: dict[str, SeriesByRun], points: int, arrays: _ArrayPool
) -> list[dict[str, Any]]:
    """Describe a group's curves. Their numbers go into `arrays`."""
    return [
        {
            "group": group.name,
            "signal": signal,
            "runs": aligned.runs,
            "x": arrays.add(aligned.x, exact=True),
            "values": arrays.add(aligned.values),
            "lows": arrays.add(aligned.lows),
            "highs": arrays.add(aligned.highs),
        }
        for signal, aligned in align(series, points)
    ]


def _encode_score(score: FinalScore) -> dict[str, Any]:
    """Describe a final score. JSON has no NaN, so a missing number is null."""
    numbers = {name: getattr(score, name) for name in SCORE_COLUMNS}
    return {
        "group": score.group,
        "signal": score.signal,
        "better": better_end(score.signal),
        "values": [value if math.isfinite(value) else None for value in score.values],
        "diverged": score.diverged,
        "mostlyDiverged": score.mostly_diverged,
        "numbers": {name: value if math.isfinite(value) else None for name, value in numbers.items()},
    }


def page_data(
    groups: Sequence[Group],
    x: str | None,
    ranking: RankingOptions | None = None,
    colour_numbers: Mapping[str, int] | None = None,
) -> str:
    """Encode the groups for the page.

    Args:
        groups: The groups to show.
        x: The axis on which the page opens, or None for the default. The logs need not have it yet.
        ranking: The ranking on which the page opens.
        colour_numbers: Each group's position in the palette. By default it is the position in `groups`.
    """
    ranking = ranking or RankingOptions()
    colour_numbers = colour_numbers or {group.name: index for index, group in enumerate(groups)}
    axis_names = available_axes(groups)
    if x:
        axis_names = [x, *(name for name in axis_names if name != x)]
    elif not axis_names:
        axis_names = ["steps"]
    points = _points_per_curve(groups, len(axis_names))

    arrays = _ArrayPool()
    axes = []
    opening_signals: list[str] = []
    for axis in axis_names:
        series = [series_by_signal(group, axis) for group in groups]
        scores = score_series(groups, series, axis)
        if axis == axis_names[0]:
            opening_signals = ranking.signals_to_rank(scores)
        curves = []
        for group, group_series in zip(groups, series, strict=True):
            curves += _encode_curves(group, group_series, points, arrays)
        axes.append(
            {
                "name": axis,
                "curves": curves,
                "scores": [_encode_score(score) for score in scores],
                "warnings": warnings_on_axis(groups, axis),
            }
        )

    most_runs = max(len(group.runs) for group in groups)
    data = {
        "groups": [
            {"name": group.name, "runs": len(group.runs), "colourNumber": colour_numbers[group.name]}
            for group in groups
        ],
        "axes": axes,
        "headlines": opening_signals,
        "baseline": ranking.baseline,
        "better": ranking.better,
        "tFactors": np.nan_to_num(t_factors(most_runs)).tolist(),
        "bootstrap": bootstrap_settings(),
    }
    # The arrays are joined by hand. Base64 needs no escaping, and checking that is most of json's time.
    opening = json.dumps(data, separators=(",", ":"), allow_nan=False).removesuffix("}")
    return "".join([opening, ',"arrays":["', '","'.join(arrays.indices), '"]}'])
