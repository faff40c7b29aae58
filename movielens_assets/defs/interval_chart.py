"""Scores with their intervals, as a picture that the Dagster UI can show."""

import math
from html import escape
from typing import Any

import dagster as dg
import numpy as np

from movielens_assets.defs.metadata import svg_image
from movielens_assets.evaluation.result import SHOWN_SLICES, Evaluation, metric_title

_LABELS, _PANEL, _GAP, _TOP, _ROW = 150, 250, 40, 52, 30
_LONGEST_LABEL = 20
_COLOUR = "#4f43dd"


def interval_chart(result: Evaluation, metric: str) -> dg.MetadataValue[Any]:
    """A panel for each shown slice, on one scale, with a row for each policy."""
    slices = [name for name in SHOWN_SLICES if name in result.steps]
    marks = [
        (panel, row, estimate)
        for panel, name in enumerate(slices)
        for row, estimates in enumerate(result.estimates.values())
        if (estimate := estimates.get((name, metric))) and not math.isnan(estimate.value)
    ]
    ticks = round_ticks([0, *(end for *_, estimate in marks for end in estimate.interval)])
    floor, width = _TOP + _ROW * len(result.estimates), _LABELS + len(SHOWN_SLICES) * (_PANEL + _GAP)

    def across(panel: int, value: float) -> float:
        return round(
            _LABELS + panel * (_PANEL + _GAP) + float(np.interp(value, (ticks[0], ticks[-1]), (0, _PANEL))), 1
        )

    title = f"{metric_title(metric)} ({result.protocol}), with 95% intervals over users"
    shapes = [
        f'<text x="{_LABELS}" y="18" font-weight="bold">{escape(title)}</text>',
    ]
    for panel, name in enumerate(slices):
        shapes.append(
            f'<text x="{across(panel, ticks[0])}" y="42">{name}: {result.steps[name]:,} {result.unit}</text>'
        )
        for tick in ticks:
            shapes.append(f'<path d="M{across(panel, tick)} {_TOP}V{floor}" stroke="#ddd"/>')
            shapes.append(
                f'<text x="{across(panel, tick)}" y="{floor + 16}" text-anchor="middle">{tick:g}</text>'
            )
    for row, name in enumerate(result.estimates):
        label = name if len(name) <= _LONGEST_LABEL else f"…{name[1 - _LONGEST_LABEL :]}"
        shapes.append(
            f'<text x="{_LABELS - 12}" y="{_TOP + _ROW * row + 24}" text-anchor="end">{escape(label)}</text>'
        )
    for panel, row, estimate in marks:
        x, low, high = (across(panel, value) for value in (estimate.value, *estimate.interval))
        y = _TOP + _ROW * row + 20
        shapes += [
            f'<path d="M{low} {y - 4}v8m0 -4H{high}m0 -4v8" stroke="{_COLOUR}" stroke-width="1.5"/>',
            f'<circle cx="{x}" cy="{y}" r="3" fill="{_COLOUR}"/>',
            f'<text x="{x}" y="{y - 7}" text-anchor="middle" font-size="10">{estimate.value:.3f}</text>',
        ]
    return dg.MetadataValue.md(svg_image(width, floor + 26, shapes))


def round_ticks(values: list[float]) -> list[float]:
    """Up to about five round numbers that span the values."""
    low, high = min(values), max(values)
    rough = (high - low or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [round(step * number, 12) for number in range(first, max(math.ceil(high / step), first + 1) + 1)]
