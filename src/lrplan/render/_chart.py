"""A chart as plain data. It says what to draw, and leaves colours and ticks to a renderer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Coordinates = NDArray[np.float64]


class Axis(NamedTuple):
    """One axis of a chart.

    Attributes:
        label: What it measures, in lower case.
        low: The lowest value to show. Data outside the range is cut off.
        high: The highest value to show.
        scale: Linear or logarithmic. Only the horizontal axis may be logarithmic.
        tick_label: Writes the number at a tick. The default is the renderer's own way.
        integer: Whether ticks fall on whole numbers only.
    """

    label: str
    low: float
    high: float
    scale: Literal["linear", "log"] = "linear"
    tick_label: Callable[[float], str] | None = None
    integer: bool = False

    def share(self, values: Any) -> Any:
        """Return where a value or an array of them lies, from 0 at `low` to 1 at `high`."""
        if self.scale == "log":
            return np.log(values / self.low) / np.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)

    def log_ticks(self, most: int) -> list[float]:
        """Choose round values on a logarithmic axis: 1, 2 and 5 in each decade, or fewer."""
        powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        for digits in ((1, 2, 5), (1, 3), (1,)):
            values = (float(f"{digit}e{power}") for power in powers for digit in digits)
            if len(ticks := [each for each in values if self.low <= each <= self.high]) <= most:
                break
        return ticks[:: math.ceil(len(ticks) / most)] if ticks[1:] else [self.low, self.high]


class SecondAxis(NamedTuple):
    """The horizontal axis in another unit, such as tokens beside steps.

    Attributes:
        axis: Its label, range and ticks, in that unit.
        positions: Rising places on the chart's own horizontal axis, from one end to the other.
        amounts: The amount at each of those places. Between two of them, it grows linearly.
    """

    axis: Axis
    positions: tuple[float, ...]
    amounts: tuple[float, ...]

    def amount_at(self, positions: Any) -> Any:
        """Convert from the chart's own horizontal axis."""
        return _interpolate(positions, self.positions, self.amounts)

    def position_of(self, amounts: Any) -> Any:
        """Convert to the chart's own horizontal axis."""
        return _interpolate(amounts, self.amounts, self.positions)


def _interpolate(x: Any, xs: Sequence[float], ys: Sequence[float]) -> Any:
    """Follow straight lines through points. The outer lines run on, as a user may zoom out."""
    known_x = np.array(xs, dtype=float)
    known_y = np.array(ys, dtype=float)
    slopes = np.diff(known_y) / np.diff(known_x)
    line = np.searchsorted(known_x[1:-1], x, side="right")
    return known_y[line] + (x - known_x[line]) * slopes[line]


class Stairs(NamedTuple):
    """A second quantity with a vertical axis of its own, such as the batch size.

    `values[i]` holds from `edges[i]` to `edges[i + 1]` on the chart's horizontal axis.
    """

    axis: Axis
    edges: tuple[float, ...]
    values: tuple[float, ...]


class DataSeries(NamedTuple):
    """One line, or one set of dots.

    Attributes:
        label: Its name in the legend. It may be a user's text.
        style: With `"stairs"`, each value holds until the next point.
        dashed: Whether the line is broken, so that a line underneath shows through.
        muted: Whether it is only background, and so grey.
        band: The lower and upper edges of a shaded band around it.
        symbol: The character that draws it in a terminal without colour. The default is a line.
        colour: Its index in the renderer's colours. The default is its index in the chart.
    """

    x: Coordinates
    y: Coordinates
    label: str = ""
    style: Literal["line", "stairs", "dots"] = "line"
    dashed: bool = False
    muted: bool = False
    band: tuple[Coordinates, Coordinates] | None = None
    symbol: str = ""
    colour: int | None = None


class Region(NamedTuple):
    """A named stretch of the horizontal axis, such as a phase."""

    start: float
    end: float
    label: str


class Chart(NamedTuple):
    """Series on two axes. A terminal leaves out the regions, markers, legend and title.

    Attributes:
        regions: Stretches of the horizontal axis to mark with lines and names.
        markers: Values on the horizontal axis to point out, each by a vertical line.
        legend: Whether the series' labels are listed.
        title: A line above a figure. It may be a user's text.
        caption: The line below a terminal's plot. The default is the horizontal axis's label.
        second_x: An axis to draw below the horizontal one.
        stairs: A second quantity. A figure shades it behind the series. A terminal plots it below.
    """

    x: Axis
    y: Axis
    series: Sequence[DataSeries]
    regions: Sequence[Region] = ()
    markers: Sequence[float] = ()
    legend: bool = False
    title: str = ""
    caption: str = ""
    second_x: SecondAxis | None = None
    stairs: Stairs | None = None
