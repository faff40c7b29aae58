"""Learning curves as a picture that the Dagster UI can show."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.defs.metadata import svg_image

if TYPE_CHECKING:
    from movielens_assets.signals import Curve

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _FLOOR = 560, 300, 60, 525, 30, 220
_COLOURS = ("#4f43dd", "#d55e00", "#009e73", "#cc79a7")


def curve_chart(curves: Sequence["Curve"]) -> dg.MetadataValue[Any]:
    """One signal: each group's mean, in a band from its lowest to its highest seed."""
    last = max(float(curve.x[-1]) for curve in curves)
    low, high = (
        min(float(curve.min.min()) for curve in curves),
        max(float(curve.max.max()) for curve in curves),
    )
    margin = (high - low) / 20 or 0.5
    low, high = low - margin, high + margin

    def points(x: Array, y: Array) -> str:
        across, down = np.interp(x, (0, last), (_LEFT, _RIGHT)), np.interp(y, (low, high), (_FLOOR, _TOP))
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across, down, strict=True))

    middle, axis = (_LEFT + _RIGHT) / 2, escape(curves[0].axis)
    title = f"{curves[0].signal}: mean and range over seeds"
    shapes = [
        f'<text x="{_LEFT}" y="18" font-weight="bold">{escape(title)}</text>',
        f'<text x="{middle}" y="{_FLOOR + 34}" text-anchor="middle">{axis}</text>',
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = _LEFT + share * (_RIGHT - _LEFT), _FLOOR - share * (_FLOOR - _TOP)
        shapes += [
            f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#ddd"/>',
            f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{low + share * (high - low):.3f}</text>',
            f'<text x="{x}" y="{_FLOOR + 16}" text-anchor="middle">{share * last:,.0f}</text>',
        ]
    for position, (curve, colour) in enumerate(zip(curves, _COLOURS, strict=False)):
        line = points(curve.x, curve.mean)
        band = f"{points(curve.x, curve.max)} {points(curve.x[::-1], curve.min[::-1])}"
        x, y = _LEFT + position % 2 * 230, _FLOOR + 54 + position // 2 * 16
        shapes += [
            f'<polygon points="{band}" fill="{colour}" fill-opacity="0.2"/>',
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>',
            f'<path d="M{x} {y - 4}h18" stroke="{colour}" stroke-width="3"/>',
            f'<text x="{x + 24}" y="{y}">{escape(curve.group)} (n = {curve.n.max()})</text>',
        ]
    return dg.MetadataValue.md(svg_image(_WIDTH, _HEIGHT, shapes))
