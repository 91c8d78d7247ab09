"""Draws a chart with Matplotlib, for notebooks, files and papers."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lrplan.core import ScheduleError, rate_label, requires_extra
from lrplan.render._chart import Axis, Chart, DataSeries, Region, SecondAxis, Stairs
from lrplan.render._output import printable, write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis as MatplotlibAxis

_SIZE = (6.0, 3.2)
_COLOURS = (
    "#1f5fa8",
    "#d1660f",
    "#2e8b57",
    "#9050a8",
    "#b03a48",
    "#7a6a20",
    "#1b9aaa",
    "#d45d9f",
    "#333333",
    "#8fae1b",
)
_TEXT, _MUTED, _GRID = "#555555", "#777777", "#e3e3e3"
_SHADE = "#8c8c8c26"
_SECOND_AXIS_POINTS = 36
_ANNOTATION_ID = "lrplan-region"
"""Marks a chart's regions, second axis and stairs, which go when a second chart is added."""


def plot(chart: Chart, ax: Axes | None) -> Axes:
    """Draw on the given axes, or on a new figure of pyplot's."""
    with requires_extra("plot", "matplotlib"):
        import matplotlib.pyplot as plt
    ax = ax or plt.subplots(figsize=(_SIZE[0], _height(chart)), layout="constrained")[1]
    _draw(chart, ax)
    return ax


def notebook_svg(chart: Chart) -> str | None:
    """Return an SVG, or None if there is no Matplotlib."""
    return _file_content(chart, "svg").decode() if find_spec("matplotlib") else None


def save_chart(chart: Chart, path: Path, above: Chart | None = None) -> None:
    """Write a PNG, SVG or PDF file, perhaps with a second chart above the first."""
    write_whole(path, _file_content(chart, picture_format(path), above))


def picture_format(path: Path) -> str:
    """Detect a picture's format from its file's name."""
    file_format = path.suffix.lower().removeprefix(".")
    if file_format not in ("png", "svg", "pdf"):
        raise ScheduleError(
            f"Cannot tell what to draw into {path}. End its name in .png, .svg or .pdf."
        )
    return file_format


def _file_content(chart: Chart, file_format: str, above: Chart | None = None) -> bytes:
    with requires_extra("plot", "matplotlib"):
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    charts = [above, chart] if above else [chart]
    buffer = io.BytesIO()
    figure = Figure(figsize=(_SIZE[0], sum(map(_height, charts))), layout="constrained")
    for each, (ax,) in zip(charts, figure.subplots(len(charts), squeeze=False), strict=True):
        _draw(each, ax)
    if title := charts[0].title:
        text = textwrap.fill(printable(title, 160), 85)
        figure.suptitle(text, fontsize=8, family="monospace", color=_TEXT, parse_math=False)
    # With a fixed salt and no date, one chart always gives one file. Journals refuse Type 3 fonts.
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
    with rc_context({"svg.hashsalt": "lrplan", "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=file_format, dpi=300, metadata=undated)
    return buffer.getvalue()


def _height(chart: Chart) -> float:
    """Return a figure's height in inches, with room for a second axis."""
    return _SIZE[1] + (_SECOND_AXIS_POINTS / 72 if chart.second_x else 0)


def _draw(chart: Chart, ax: Axes) -> None:
    """Draw a chart. Axes that hold lines already keep their labels, and grow to fit."""
    # The annotations of an earlier chart would mislead about this one.
    for artist in ax.findobj(lambda artist: artist.get_gid() == _ANNOTATION_ID):
        artist.remove()
    earlier_lines = len(ax.lines)
    margin = 0.06 * (chart.y.high - chart.y.low)
    bottom = chart.y.low and chart.y.low - margin / 2  # An axis that starts at 0 has no margin.
    right = chart.x.high
    top = chart.y.high + margin
    if earlier_lines:
        right = max(right, ax.get_xlim()[1])
        top = max(top, ax.get_ylim()[1])
    else:
        _style_axes(chart, ax)
    ax.set(xlim=(chart.x.low, right), ylim=(bottom, top))

    for number, series in enumerate(chart.series, earlier_lines):
        colour = number if series.colour is None else series.colour
        _draw_series(series, _COLOURS[colour % len(_COLOURS)], chart, ax)
    for position in chart.markers:
        ax.axvline(position, color=_COLOURS[1], linewidth=1, linestyle="--")
    if not earlier_lines:
        _draw_regions(chart.regions, chart.x, ax)
        if chart.second_x:
            _draw_second_axis(chart.second_x, ax)
        if chart.stairs:
            _draw_stairs(chart.stairs, chart.y, ax)
    if earlier_lines:  # The figure is the user's, and may have no room above.
        ax.legend(fontsize=7)
    elif chart.legend:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), fontsize=7, frameon=False)


def _style_axes(chart: Chart, ax: Axes) -> None:
    if chart.x.scale == "log":
        ax.set_xscale("log")
        ax.set_xticks(ticks := chart.x.log_ticks(9), [rate_label(each, 2) for each in ticks])
        ax.xaxis.set_minor_formatter("")
    else:
        ax.locator_params(axis="x", integer=chart.x.integer, steps=[1, 2, 5, 10])
    ax.locator_params(axis="y", integer=chart.y.integer, nbins=6, steps=[1, 2, 2.5, 5, 10])
    _label_axis(chart.x, ax.xaxis)
    _label_axis(chart.y, ax.yaxis)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color=_GRID, linewidth=0.6)
    ax.tick_params(labelsize=9)


def _label_axis(axis: Axis, target: MatplotlibAxis) -> None:
    target.set_label_text(axis.label.capitalize())
    if tick_label := axis.tick_label:
        target.set_major_formatter(lambda value, _: tick_label(value))


def _draw_series(series: DataSeries, colour: str, chart: Chart, ax: Axes) -> None:
    (line,) = ax.plot(
        series.x,
        series.y,
        color=_MUTED if series.muted else colour,
        label=_legend_label(series.label),
        # Clipping would halve a line that runs along an axis, so clip only what leaves the chart.
        clip_on=bool(series.y.min() < chart.y.low or series.y.max() > chart.y.high),
    )
    if series.style == "dots":
        line.set(linestyle="none", marker=".", markersize=2.5 if series.muted else 5, zorder=2.9)
    else:
        over_dots = any(each.style == "dots" for each in chart.series)  # Thin, so that they show.
        line.set(
            linewidth=1.1 if over_dots else 1.6,
            linestyle="--" if series.dashed else "-",
            drawstyle="steps-post" if series.style == "stairs" else "default",
            zorder=3,  # Over the dots, and over the axes that it may run along.
        )
    if series.band:
        ax.fill_between(series.x, *series.band, color=colour, alpha=0.15, linewidth=0)


def _draw_second_axis(second: SecondAxis, ax: Axes) -> None:
    below = ax.secondary_xaxis("bottom", functions=(second.amount_at, second.position_of))
    below.set_gid(_ANNOTATION_ID)
    below.spines["bottom"].set_position(("outward", _SECOND_AXIS_POINTS))
    below.set_xticks(_spaced_ticks(second))
    below.tick_params(labelsize=9)
    _label_axis(second.axis, below.xaxis)


def _spaced_ticks(second: SecondAxis) -> list[float]:
    """Choose round amounts, and leave out those that a large batch size crowds together."""
    from matplotlib.ticker import MaxNLocator

    least_gap = 0.07 * second.positions[-1]
    first, *others = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, second.axis.high)
    ticks = [first]
    for amount in others:
        if second.position_of(amount) - second.position_of(ticks[-1]) >= least_gap:
            ticks.append(amount)
    return ticks


def _draw_stairs(stairs: Stairs, y: Axis, ax: Axes) -> None:
    """Shade the stairs behind the series, with their own scale on the right."""
    # They stay below the series' top, so that they do not run along a stable phase.
    scale = 0.8 * y.high / stairs.axis.high
    heights = [value * scale for value in stairs.values]
    ax.stairs(heights, stairs.edges, fill=True, color=_SHADE, linewidth=0, gid=_ANNOTATION_ID)
    conversions = (lambda height: np.divide(height, scale), lambda size: np.multiply(size, scale))
    right = ax.secondary_yaxis("right", functions=conversions)
    right.set_gid(_ANNOTATION_ID)
    right.set_yticks(_stair_ticks(stairs))
    right.tick_params(labelsize=9, colors=_MUTED)
    right.spines["right"].set_color(_MUTED)
    right.yaxis.label.set_color(_MUTED)
    _label_axis(stairs.axis, right.yaxis)


def _stair_ticks(stairs: Stairs) -> list[float]:
    """Choose the stairs' own values as ticks, from the highest down, where there is room."""
    ticks = [stairs.axis.high]
    for value in sorted(stairs.values, reverse=True):
        if ticks[-1] - value >= 0.09 * stairs.axis.high:
            ticks.append(value)
    return ticks


def _legend_label(text: str) -> str:
    """Keep a user's text from being read as mathematics, or as a label to hide."""
    label = printable(text, 90).replace("$", r"\$")
    return " " + label if label.startswith("_") else label


def _draw_regions(regions: Sequence[Region], axis: Axis, ax: Axes) -> None:
    """Rule off the regions, and name those whose label has room."""
    for edge in sorted({edge for start, end, _ in regions for edge in (start, end)}):
        if axis.low < edge < axis.high:
            ax.axvline(edge, color=_TEXT, linewidth=0.6, linestyle=(0, (2, 3)), gid=_ANNOTATION_ID)
    free_from = 0.0  # Like all positions below, a share of the axis.
    for region in regions:
        start, end = axis.share(region.start), axis.share(region.end)
        width = 0.014 * len(region.label)
        left = min(max((start + end - width) / 2, free_from), 1 - width)
        if free_from <= left < end:
            ax.text(
                left + width / 2,
                1.02,
                region.label,
                transform=ax.transAxes,
                ha="center",
                fontsize=8.5,
                color=_TEXT,
                gid=_ANNOTATION_ID,
            )
            free_from = left + width + 0.01
