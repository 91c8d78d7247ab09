"""The chart of each of lrplan's results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from lrplan.analysis import ScheduleSummary, steps_to_show
from lrplan.core import SUFFIXES, Schedule, ScheduleError, rate_label, sample, values_at
from lrplan.render import _matplotlib
from lrplan.render._chart import Axis, Chart, DataSeries, Region, SecondAxis, Stairs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lrplan.analysis import LoggedRates
    from lrplan.forecast import Candidate, PastRun, Ranking

Part = TypeVar("Part", SecondAxis, Stairs)

_UNIT_LABELS = {
    "steps": "step",
    "epochs": "epoch",
    "samples": "samples",
    "tokens": "tokens",
    "percent": "percent of the run",
}
LETTERS = "ABCDEFGHIJ"
MOST_COMPARED = len(LETTERS)
FORECASTS_DRAWN = 6
"""Only the best are drawn, one in each colour."""


def plot_schedule(schedule: Schedule, ax: Axes | None) -> Axes:
    """Draw for `Schedule.plot`."""
    return _matplotlib.plot(schedule_chart(ScheduleSummary(schedule)), ax)


def schedule_svg(schedule: Schedule) -> str | None:
    """Draw for a notebook. Return None if there is no Matplotlib, or nothing to draw yet."""
    try:
        chart = schedule_chart(ScheduleSummary(schedule))
    except ScheduleError:
        return None
    return _matplotlib.notebook_svg(chart._replace(title=str(schedule)))


def schedule_chart(summary: ScheduleSummary) -> Chart:
    """Chart one schedule, with its phases."""
    chart = _rate_chart([summary], [_rate_series(summary)])
    unit = summary.unit.steps
    phases = [
        Region(phase.start / unit, phase.end / unit if phase.end else chart.x.high, phase.name)
        for phase, _ in summary.phases
    ]
    # One phase needs no name, and a great many would hide the curve.
    return chart._replace(regions=phases) if 1 < len(phases) <= 12 else chart


def difference_chart(a: Schedule, b: Schedule) -> Chart:
    """Chart two schedules, the first over the second."""
    first, second = ScheduleSummary(a), ScheduleSummary(b)
    series = [_rate_series(first), _rate_series(second)._replace(dashed=True, symbol="o")]
    return _rate_chart([first, second], series)


def comparison_chart(summaries: Sequence[ScheduleSummary], labels: Sequence[str]) -> Chart:
    """Chart several schedules, each with a letter. Some are dashed, as they may coincide."""
    series = [
        _rate_series(summary)._replace(label=label, dashed=bool(index % 2), symbol=letter)
        for index, (summary, label, letter) in enumerate(
            zip(summaries, labels, LETTERS, strict=False)
        )
    ]
    return _rate_chart(summaries, series)


def log_chart(schedule: Schedule, rows: LoggedRates) -> Chart:
    """Chart a schedule over the rates in a log."""
    summary = ScheduleSummary(schedule)
    shown = rows.thinned(2000)
    logged = DataSeries(shown.x, shown.y, "log", "dots", symbol="o")
    return _rate_chart([summary], [_rate_series(summary), logged])


def identification_chart(schedule: Schedule, rows: LoggedRates) -> Chart:
    """Chart the schedule that fits a log. One without a total is drawn as far as the log goes."""
    last = int(rows.x[-1])
    # A row may show the rate of a step up to 2 after its own number.
    return log_chart(schedule if (schedule.total or 0) >= last else schedule.over(last + 2), rows)


def _rate_series(summary: ScheduleSummary) -> DataSeries:
    curve = summary.provisional.curve
    end = steps_to_show(curve)
    steps = sample(end, curve)
    values = values_at(curve.node, steps)
    # The last update's value lasts to the end of the run.
    x = np.append(steps, end) / summary.unit.steps
    y = np.append(values, values[-1])
    return DataSeries(x, y, str(summary.schedule), "stairs" if end <= 200 else "line")


def _rate_chart(summaries: Sequence[ScheduleSummary], series: Sequence[DataSeries]) -> Chart:
    """Put rates on axes that start at 0, in the units of the first schedule.

    The plans' own unit and their batch sizes are drawn only if they are the same for all.
    """
    summary = summaries[0]
    end = float(max(each.x[-1] for each in series))
    top = float(max(each.y.max() for each in series)) or 1.0
    quantity = "multiple of the optimizer's rate" if summary.schedule.relative else "learning rate"
    rates = Axis(quantity, 0, top, tick_label=rate_label)
    return Chart(
        _time_axis(summary.unit.name, end),
        rates,
        series,
        legend=len(series) > 1,
        second_x=_shared([_own_axis(each, math.ceil(end)) for each in summaries]),
        stairs=_shared([_batch_stairs(each, math.ceil(end)) for each in summaries]),
    )


def _shared(parts: Sequence[Part | None]) -> Part | None:
    return parts[0] if all(part == parts[0] for part in parts) else None


def _own_axis(summary: ScheduleSummary, end: int) -> SecondAxis | None:
    """Map steps to the plan's own unit. The map bends wherever the batch size changes."""
    if summary.own_unit == "steps":
        return None
    changes = [each.step for each in summary.batch_sizes if 0 < each.step < end]
    steps = (0, *changes, end)
    amounts = tuple(map(summary.amount_at, steps))
    axis = Axis(_UNIT_LABELS[summary.own_unit], 0, amounts[-1], tick_label=position_label)
    return SecondAxis(axis, steps, amounts)


def _batch_stairs(summary: ScheduleSummary, end: int) -> Stairs | None:
    shown = [each for each in summary.batch_sizes if each.step < end]
    if len(shown) < 2:
        return None
    sizes = tuple(each.size for each in shown)
    label = f"batch size in {shown[0].unit}"
    axis = Axis(label, 0, max(sizes), tick_label=_size_label, integer=True)
    return Stairs(axis, (*(each.step for each in shown), end), sizes)


def _size_label(size: float) -> str:
    return f"{size:,.6g}" if size < 100_000 else position_label(size)


def _time_axis(unit: str, end: float) -> Axis:
    return Axis(_UNIT_LABELS[unit], 0, end, tick_label=position_label, integer=unit == "steps")


def position_label(value: float) -> str:
    """Write a position briefly, as in 0.06, 2.5k or 1.5M."""
    for suffix, size in SUFFIXES.items():
        if value >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def forecast_chart(candidates: Sequence[Candidate], runs: Sequence[PastRun]) -> Chart:
    """Chart the best forecasts with their bands, over the losses of past runs."""
    from lrplan.forecast import average_rows

    best = candidates[:FORECASTS_DRAWN]
    series = [
        DataSeries(
            each.steps.astype(float),
            each.forecast.loss,
            each.name,
            band=(each.forecast.low, each.forecast.high),
            symbol=str(rank) if rank > 1 else "",
        )
        for rank, each in enumerate(best, 1)
    ]
    x, y = np.hstack([np.empty((2, 0)), *(average_rows(run.steps, run.losses, 80) for run in runs)])
    if runs:
        series.append(DataSeries(x, y, "past runs", "dots", muted=True, symbol="."))

    end = float(max(x.max(initial=0), *(each.steps[-1] + 1 for each in best)))
    bottom = float(min(y.min(initial=np.inf), *(each.forecast.low.min() for each in best)))
    # Cut off the steep start of the loss, beside which the final losses would all look alike.
    first_step = min([end / 2, *(run.steps.max() for run in runs)]) / 2
    top = max(float(np.interp(first_step, each.steps, each.forecast.high)) for each in best)
    losses = Axis("loss", bottom, max(top, bottom + 1e-3 * abs(bottom)))
    return Chart(_time_axis("steps", end), losses, series, legend=True, caption="loss against step")


def design_chart(ranking: Ranking) -> Chart | None:
    """Chart the schedule that `design` offers, in the colour that its forecast has."""
    if ranking.design is None:
        return None
    rank = [each.name for each in ranking.candidates].index(ranking.design.name)
    chart = schedule_chart(ScheduleSummary(ranking.design.schedule))
    return chart._replace(series=[chart.series[0]._replace(colour=rank)])


def range_test_chart(
    rates: Sequence[float], losses: Sequence[float], peak: float | None, title: str
) -> Chart:
    """Chart the loss against the rate. A blow-up is cut off, so that the fall can be seen."""
    finite = [loss for loss in losses if math.isfinite(loss)]
    bottom = min(finite)
    start = max(finite[: finite.index(bottom) + 1])
    top = min(max(finite), start + ((start - bottom) / 2 or abs(start) or 1))
    top = top if top > bottom else bottom + (abs(bottom) or 1)
    off_the_chart = top + 10 * (top - bottom)
    shown = np.where(np.isfinite(losses), np.minimum(losses, off_the_chart), off_the_chart)
    markers = [] if peak is None else [peak]
    return Chart(
        Axis("learning rate", min([rates[0], *markers]), rates[-1], "log"),
        Axis("loss", bottom, top),
        [DataSeries(np.array(rates), shown)],
        markers=markers,
        title=title,
        caption="loss against learning rate",
    )
