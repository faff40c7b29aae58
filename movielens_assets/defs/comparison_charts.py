"""Simulated beside real users, as pictures that the Dagster UI can show. All their text is our own."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.defs.interval_chart import round_ticks
from movielens_assets.defs.metadata import svg_image

_WIDTH, _LEFT, _RIGHT, _TOP, _FLOOR = 560, 50, 545, 32, 200
_COLOURS = ("#333333", "#4f43dd", "#e69f00")


def shares_chart(title: str, labels: Sequence[str], shares: Mapping[str, Array]) -> dg.MetadataValue[Any]:
    """A group of bars for each label."""
    ticks = round_ticks([0, *(float(each.max()) for each in shares.values())])
    shapes, step = _grid(ticks, "{:.0%}"), (_RIGHT - _LEFT) / len(labels)
    width = 0.8 * step / len(shares)
    for group, label in enumerate(labels):
        shapes.append(_below(_LEFT + (group + 0.5) * step, label))
        for place, (values, colour) in enumerate(zip(shares.values(), _COLOURS, strict=False)):
            x, y = _LEFT + (group + 0.1) * step + place * width, _down(values[group], ticks)
            shapes.append(f'<path d="M{x:.1f} {_FLOOR}V{y}h{width - 1:.1f}V{_FLOOR}" fill="{colour}"/>')
    return _picture(title, shapes, dict(zip(shares, _COLOURS, strict=False)))


def calibration_chart(curves: Mapping[str, Array]) -> dg.MetadataValue[Any]:
    """Each curve has rows of a predicted and a real mean. The diagonal is perfect."""
    ticks = round_ticks(np.concatenate(list(curves.values()), axis=None).tolist())

    def across(value: float) -> float:
        return round(float(np.interp(value, (ticks[0], ticks[-1]), (_LEFT, _RIGHT))), 1)

    shapes = _grid(ticks, "{:g}") + [_below(across(tick), f"{tick:g}") for tick in ticks]
    shapes.append(f'<path d="M{_LEFT} {_FLOOR}L{_RIGHT} {_TOP}" stroke="#333" stroke-dasharray="4"/>')
    colours = dict(zip(curves, _COLOURS[1:], strict=False))
    for name, colour in reversed(colours.items()):
        shapes += [
            f'<circle cx="{across(x)}" cy="{_down(y, ticks)}" r="3.5" fill="{colour}"/>'
            for x, y in curves[name]
        ]
    return _picture("Real mean rating (up) by predicted (across), in tenths of the holdout", shapes, colours)


def _down(value: float, ticks: list[float]) -> float:
    return round(float(np.interp(value, (ticks[0], ticks[-1]), (_FLOOR, _TOP))), 1)


def _below(x: float, label: str) -> str:
    return f'<text x="{x:.1f}" y="{_FLOOR + 16}" text-anchor="middle">{label}</text>'


def _grid(ticks: list[float], form: str) -> list[str]:
    return [
        f'<path d="M{_LEFT} {_down(tick, ticks)}H{_RIGHT}" stroke="#ddd"/>'
        f'<text x="{_LEFT - 6}" y="{_down(tick, ticks) + 4}" text-anchor="end">{form.format(tick)}</text>'
        for tick in ticks
    ]


def _picture(title: str, shapes: list[str], legend: Mapping[str, str]) -> dg.MetadataValue[Any]:
    x, keys = _LEFT, [f'<text x="{_LEFT}" y="18" font-weight="bold">{title}</text>']
    for name, colour in legend.items():
        keys.append(f'<rect x="{x}" y="{_FLOOR + 30}" width="10" height="10" fill="{colour}"/>')
        keys.append(f'<text x="{x + 15}" y="{_FLOOR + 39}">{name}</text>')
        x += 7 * len(name) + 30
    return dg.MetadataValue.md(svg_image(_WIDTH, _FLOOR + 50, shapes + keys))
