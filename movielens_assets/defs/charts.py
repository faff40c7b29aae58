"""Draws every chart that the Dagster UI shows, as SVG inside Markdown.

A plotting library would add most of a second to each build, and these charts need only a few marks.
"""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Self

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import Array

Numbers = Sequence[float] | Array

_COLOURS = ("#4f43dd", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#333333")
_CHARACTER_WIDTH = 7  # in pixels, roughly, as are the next
_TOP, _RIGHT_MARGIN, _LINE_HEIGHT = 34, 30, 17
_LONGEST_LABEL = 24


@dataclass(frozen=True)
class Axis:
    """An axis runs from `low` to `high`, and has a label at each of its ticks."""

    low: float
    high: float
    ticks: Mapping[float, str]
    title: str = ""
    has_grid: bool = True

    @classmethod
    def of_numbers(cls, values: Iterable[float], form: str = "{:,.10g}", title: str = "") -> Self:
        """Span these values with about five round ticks, written in this format."""
        finite = [float(value) for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        rough = (high - low or 1) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        ticks = [round(step * number, 12) for number in range(first, last + 1)]
        return cls(ticks[0], ticks[-1], {tick: form.format(tick) for tick in ticks}, title)

    @classmethod
    def of_labels(cls, labels: Sequence[str]) -> Self:
        """Place these labels at 0, 1, 2 and so on."""
        shown = [
            label if len(label) <= _LONGEST_LABEL else f"…{label[1 - _LONGEST_LABEL :]}" for label in labels
        ]
        return cls(-0.5, len(labels) - 0.5, dict(enumerate(shown)), has_grid=False)


class Chart:
    """A chart has two axes, and marks that are given in the axes' own units.

    Marks of one `series` share a colour, and each named series is listed below the plot.

    Example:
        >>> chart = Chart("Loss", Axis.of_numbers([0, 100]), Axis.of_numbers([0, 1]))
        >>> chart.line([0, 50, 100], [0.9, 0.4, 0.3], series="bc")
        >>> chart.markdown().startswith("![chart](data:image/svg+xml")
        True
    """

    def __init__(self, title: str, x: Axis, y: Axis, width: int = 640, plot_height: int = 160) -> None:
        self._x, self._y, self._width = x, y, width
        self._left = max(map(len, y.ticks.values())) * _CHARACTER_WIDTH + 20
        self._right = width - _RIGHT_MARGIN
        self._floor = _TOP + plot_height
        self._colours: dict[str, str] = {}
        self._shapes = [_text(10, 18, title, style='font-weight="bold"')]
        self._draw_axes()

    def bars(self, heights: Numbers, series: str = "", place: int = 0, places: int = 1) -> None:
        """Draw a bar at each label. Series that stand side by side each take one `place` of `places`."""
        width = 0.8 / places
        for position, height in enumerate(heights):
            start = position - 0.4 + place * width
            corners = self._path([start, start, start + width, start + width], [0, height, height, 0])
            self._shapes.append(f'<polygon points="{corners}" fill="{self._colour(series)}"/>')

    def line(self, x: Numbers, y: Numbers, series: str = "") -> None:
        """Draw a line through these points."""
        stroke = f'stroke="{self._colour(series)}" stroke-width="2"'
        self._shapes.append(f'<polyline points="{self._path(x, y)}" fill="none" {stroke}/>')

    def guide(self, x: Numbers, y: Numbers) -> None:
        """Draw a dashed line for reference, such as a diagonal."""
        stroke = 'stroke="#333" stroke-dasharray="4"'
        self._shapes.append(f'<polyline points="{self._path(x, y)}" fill="none" {stroke}/>')

    def band(self, x: Array, low: Array, high: Array, series: str = "") -> None:
        """Shade the area between two lines."""
        outline = self._path(np.concatenate([x, x[::-1]]), np.concatenate([high, low[::-1]]))
        self._shapes.append(f'<polygon points="{outline}" fill="{self._colour(series)}" fill-opacity="0.2"/>')

    def dots(self, x: Numbers, y: Numbers, series: str = "") -> None:
        """Draw a dot at each point."""
        for across, down in zip(map(self._across, x), map(self._down, y), strict=True):
            self._shapes.append(f'<circle cx="{across}" cy="{down}" r="3.5" fill="{self._colour(series)}"/>')

    def estimate(self, y: float, value: float, interval: Sequence[float]) -> None:
        """Draw a labelled dot at `value`, on a horizontal bar that spans its interval if that is known."""
        if all(map(math.isfinite, interval)):
            self.line(interval, [y, y])
        self.dots([value], [y])
        label = _text(self._across(value), self._down(y) - 7, f"{value:.3f}", "middle", 'font-size="10"')
        self._shapes.append(label)

    def markdown(self) -> str:
        """Return the chart as a Markdown image."""
        shapes = list(self._shapes)
        y = self._floor + _LINE_HEIGHT
        if self._x.title:
            y += _LINE_HEIGHT
            shapes.append(_text((self._left + self._right) / 2, y, self._x.title, "middle"))

        x = self._width  # which starts a new row of the legend
        for series, colour in self._colours.items():
            if series:
                length = len(series) * _CHARACTER_WIDTH + 30
                if x + length > self._width:
                    x, y = self._left, y + _LINE_HEIGHT + 3
                shapes.append(f'<rect x="{x}" y="{y - 9}" width="10" height="10" fill="{colour}"/>')
                shapes.append(_text(x + 15, y, series))
                x += length

        size = f'width="{self._width}" height="{y + 10}"'
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
            f'<rect {size} fill="white"/>{"".join(shapes)}</svg>'
        )
        return f"![chart](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"

    def _draw_axes(self) -> None:
        for tick, label in self._y.ticks.items():
            down = self._down(tick)
            if self._y.has_grid:
                self._shapes.append(f'<path d="M{self._left} {down}H{self._right}" stroke="#ddd"/>')
            self._shapes.append(_text(self._left - 8, down + 4, label, "end"))

        # Where labels would overlap, only every so many are written.
        room = (self._right - self._left) / len(self._x.ticks)
        every = math.ceil((max(map(len, self._x.ticks.values())) * _CHARACTER_WIDTH + 10) / room)
        for tick, label in list(self._x.ticks.items())[::every]:
            across = self._across(tick)
            if self._x.has_grid:
                self._shapes.append(f'<path d="M{across} {_TOP}V{self._floor}" stroke="#ddd"/>')
            self._shapes.append(_text(across, self._floor + _LINE_HEIGHT, label, "middle"))

    def _across(self, value: float) -> float:
        return round(float(np.interp(value, (self._x.low, self._x.high), (self._left, self._right))), 1)

    def _down(self, value: float) -> float:
        return round(float(np.interp(value, (self._y.low, self._y.high), (self._floor, _TOP))), 1)

    def _path(self, x: Numbers, y: Numbers) -> str:
        return " ".join(f"{self._across(a)},{self._down(b)}" for a, b in zip(x, y, strict=True))

    def _colour(self, series: str) -> str:
        return self._colours.setdefault(series, _COLOURS[len(self._colours) % len(_COLOURS)])


def bar_chart(
    title: str, labels: Sequence[str], series: Mapping[str, Numbers], form: str = "{:,.10g}"
) -> Chart:
    """Draw a group of bars for each label, with a bar for each series. A lone series can be named ""."""
    heights = Axis.of_numbers([0, *(max(values) for values in series.values())], form)
    chart = Chart(title, Axis.of_labels(labels), heights)
    for place, (name, values) in enumerate(series.items()):
        chart.bars(values, name, place, len(series))
    return chart


def show(*charts: Chart) -> dg.MetadataValue[Any]:
    """Make a metadata value of these charts, one below the other."""
    return dg.MetadataValue.md("\n\n".join(chart.markdown() for chart in charts))


def _text(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" {style}>{escape(text)}</text>'
