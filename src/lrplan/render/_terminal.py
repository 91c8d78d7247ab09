"""Draws a chart in characters, on a terminal of any width, colour and encoding."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import TextIO

import numpy as np
from plotille import Canvas
from rich.console import Console
from rich.text import Text

from lrplan.core import rate_label
from lrplan.render._chart import Axis, Chart, DataSeries, Stairs

COLOURS = (
    "cyan",
    "yellow",
    "green",
    "magenta",
    "red",
    "blue",
    "white",
    "dark_orange",
    "hot_pink",
    "chartreuse1",
)
_STAIRS_ROWS = 5
_EMPTY_BRAILLE = 0x2800
_BRAILLE_ROWS = (0x09, 0x12, 0x24, 0xC0)  # The bits of a cell's four rows of dots, from the top.


@contextmanager
def open_console(stream: TextIO | None = None) -> Iterator[Console]:
    """Yield a console that prints text without markup, by default to standard output."""
    stream = stream or sys.stdout
    make = partial(Console, file=stream, highlight=False, markup=False, emoji=False)
    console = make()
    console.width = max(min(console.width, 100), 20)
    if console.no_color:  # NO_COLOR would still leave bold and dim.
        console = make(width=console.width, color_system=None)
    with console.capture() as capture:
        yield console
    stream.writelines(line.rstrip() + "\n" for line in capture.get().splitlines())


def print_chart(console: Console, chart: Chart, rows: int = 11) -> None:
    """Print a chart as wide as the console, with this many rows above its horizontal axis."""
    panels = [(chart, rows)]
    if chart.stairs:
        panels.append((_stairs_chart(chart.stairs, chart.x), _STAIRS_ROWS))
    margin = max(len(text) for each, height in panels for text in _y_labels(each, height).values())
    for index, (panel, height) in enumerate(panels):
        if index:
            console.print()
        for line in _panel_lines(console, panel, height, margin):
            console.print(line, no_wrap=True, overflow="crop")


def _stairs_chart(stairs: Stairs, x: Axis) -> Chart:
    corners = DataSeries(np.repeat(stairs.edges, 2)[1:-1], np.repeat(stairs.values, 2), muted=True)
    # On so few rows, an axis from 0 would put the lowest stair on the row that is labelled 0.
    lowest = min(stairs.values)
    y = stairs.axis._replace(low=lowest) if lowest < stairs.axis.high else stairs.axis
    return Chart(x, y, [corners], caption=f"{y.label} against {x.label}")


def _y_labels(chart: Chart, rows: int) -> dict[int, str]:
    """Return the labels of the top, middle and bottom rows."""
    return {
        row: _tick_label(chart.y, chart.y.low + share * (chart.y.high - chart.y.low))
        for row, share in ((0, 1), (rows // 2, 0.5), (rows - 1, 0))
    }


def _panel_lines(console: Console, chart: Chart, rows: int, margin: int) -> Iterator[Text]:
    """Yield a plot and its horizontal axes. `margin` is the width of the labels on the left."""
    labels = _y_labels(chart, rows)
    columns = max(console.width - margin - 2, 4)
    side, side_tick, corner = "|++" if console.options.ascii_only else "│┤└"
    for row, cells in enumerate(_plot_area(console, chart, columns, rows)):
        frame = f"{labels.get(row, ''):>{margin}} {side_tick if row in labels else side}"
        yield Text.assemble((frame, "dim"), *cells)

    most_gaps = max(columns // 10, 1)
    ticks = [(chart.x.share(at), _tick_label(chart.x, at)) for at in _ticks(chart.x, most_gaps)]
    start = " " * (margin + 1) + corner
    yield from _ruler(console, start, columns, ticks, chart.caption or chart.x.label)
    if second := chart.second_x:
        ticks = [
            (chart.x.share(second.position_of(amount)), _tick_label(second.axis, amount))
            for amount in _ticks(second.axis, most_gaps)
        ]
        yield from _ruler(console, " " * len(start), columns, ticks, second.axis.label)


def _ruler(
    console: Console, start: str, columns: int, ticks: Sequence[tuple[float, str]], caption: str
) -> Iterator[Text]:
    """Yield a horizontal axis, its numbers and its caption.

    `start` precedes the axis on its line. A tick is a share of the axis and a label, and it is left
    out if its label has no room.
    """
    rule, rule_tick = "-+" if console.options.ascii_only else "─┬"
    axis_line = [rule] * columns
    numbers = ""
    for share, text in ticks:
        column = round(share * (columns - 1))
        left = len(start) + min(column - len(text) // 2, columns - len(text))
        if left > len(numbers):
            axis_line[column] = rule_tick
            numbers = numbers.ljust(left) + text
    yield Text(start + "".join(axis_line), "dim")
    yield Text(numbers, "dim")
    yield Text(" " * len(start) + caption.center(columns).rstrip(), "dim")


def _plot_area(
    console: Console, chart: Chart, columns: int, rows: int
) -> list[list[tuple[str, str]]]:
    """Return the character and the colour of each cell. Earlier series hide later ones."""
    grid = [[(" ", "")] * columns for _ in range(rows)]
    for number, series in reversed(list(enumerate(chart.series))):
        colour = COLOURS[(number if series.colour is None else series.colour) % len(COLOURS)]
        symbol = "" if console.color_system else series.symbol
        for row, column, braille in _braille_cells(series, chart, columns, rows):
            character = _as_ascii(braille) if console.options.ascii_only else braille
            grid[row][column] = symbol or character, "dim" if series.muted else colour
    return grid


def _braille_cells(
    series: DataSeries, chart: Chart, columns: int, rows: int
) -> Iterator[tuple[int, int, str]]:
    """Yield the row, column and character of each cell that a series touches."""
    width, height = 2 * columns, 4 * rows  # A cell has 2 by 4 dots.
    canvas = Canvas(columns, rows, xmax=width, ymax=height)
    points = _dots(series, chart, width, height)
    if series.style == "dots":
        for dot in {dot for dot, shown in points if shown}:
            canvas.point(*dot)
    else:
        for (start, start_shown), (end, end_shown) in set(pairwise(points)):
            if start_shown or end_shown:
                canvas.line(*start, *end)
    for row, text in enumerate(canvas.plot().splitlines()):
        for column, character in enumerate(text):
            if ord(character) > _EMPTY_BRAILLE:
                yield row, column, character


def _dots(
    series: DataSeries, chart: Chart, width: int, height: int
) -> list[tuple[tuple[int, int], bool]]:
    """Return the dot that is nearest to each point, and whether the point is inside the chart."""
    x = chart.x.share(series.x)
    y = chart.y.share(series.y)
    visible = (y >= 0) & (y <= 1)
    dots = np.rint([x.clip(0, 1) * (width - 1), y.clip(0, 1) * (height - 1), visible]).astype(int)
    # Thousands of points share a few hundred dots. Keep both ends, and the first point on each dot.
    keep = np.ones(len(x), dtype=bool)
    keep[1:-1] = np.diff(dots[:, :-1]).any(axis=0)
    return [((column, row), bool(shown)) for column, row, shown in dots.T[keep].tolist()]


def _as_ascii(braille: str) -> str:
    """Choose the ASCII character that lies at the height of a cell's dots."""
    dots = ord(braille) - _EMPTY_BRAILLE
    used = [row for row, bits in enumerate(_BRAILLE_ROWS) if dots & bits]
    return "|" if len(used) == 4 else "'--_"[sum(used) // len(used)]


def _ticks(axis: Axis, most_gaps: int) -> list[float]:
    """Choose round values along an axis."""
    if axis.scale == "log":
        return axis.log_ticks(most_gaps + 1)
    least_gap = (axis.high - axis.low) / most_gaps
    decade = 10.0 ** math.floor(math.log10(least_gap))
    # The two factors near 1 forgive the rounding of a division.
    gap = next(decade * n for n in (1, 2, 5, 10) if decade * n >= least_gap * 0.999999)
    gap = max(gap, 1) if axis.integer else gap
    first, last = math.ceil(axis.low / gap), math.floor(axis.high / gap * 1.000001)
    return [i * gap for i in range(first, last + 1)]


def _tick_label(axis: Axis, value: float) -> str:
    if axis.tick_label:
        return axis.tick_label(value)
    return rate_label(value, 2) if axis.scale == "log" else f"{value:#.4g}".rstrip(".")
