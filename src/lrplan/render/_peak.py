"""The chart and the report of `lrplan peak`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from lrplan.core import rate_label
from lrplan.render._chart import Axis, Chart, DataSeries
from lrplan.render._reports import plain_table, print_notes
from lrplan.render._terminal import open_console, print_chart

if TYPE_CHECKING:
    from rich.console import Console

    from lrplan.peak import PeakAdvice, Sweep, Trial

_RUNS_LISTED = 100
_OFF_THE_SCALE = 1.5
"""Beside a loss of this many times the lowest, the bottom of the valley would look flat."""
_OFF_THE_SCALE_LISTED = 4


def valley_chart(advice: PeakAdvice) -> Chart:
    """Chart the nearest sweep's losses against their rates, with the valley and the interval.

    A run is drawn only at its own loss. The title lists the runs that are off the scale.
    """
    sweep = advice._sweep
    trials = sweep.trials if sweep else []
    rates = [advice.low, advice.high, *(trial.lr for trial in trials)]
    x = Axis("peak learning rate", min(rates) / 1.3, max(rates) * 1.3, "log")
    y = Axis("final loss", 0, 1, tick_label=lambda _: "")
    series: list[DataSeries] = []
    title = "Every run diverged." if advice.runs else ""
    if sweep and sweep.valley:
        shown = _on_the_scale(sweep)
        valley = _valley_series(sweep, x)
        y = _loss_axis(sweep, shown, valley)
        series = [*_run_series(shown), valley]
        title = _off_the_scale([trial for trial in trials if trial not in shown])
    ends = np.array([advice.low, advice.high])
    label = "90% interval of the best rate for the run to come"
    series.append(DataSeries(ends, np.full(2, y.low), label, symbol="="))
    caption = f"{y.label} against peak, with the interval below"
    return Chart(x, y, series, markers=[advice.peak], legend=True, title=title, caption=caption)


def _on_the_scale(sweep: Sweep) -> list[Trial]:
    """Return the runs near the lowest loss. In a steep valley, the best three still show it."""
    held = sorted(trial.loss for trial in sweep.trials if trial.status != "diverged")
    top = max(_OFF_THE_SCALE * sweep.lowest, *held[:3])
    return [trial for trial in sweep.trials if trial.loss <= top]


def _valley_series(sweep: Sweep, x: Axis) -> DataSeries:
    assert sweep.valley
    end = x.high
    if sweep.valley.cliff < math.log(x.high):  # The curve says nothing of the runs that diverged.
        held = max(trial.lr for trial in sweep.trials if trial.status != "diverged")
        end = math.sqrt(held * math.exp(sweep.valley.cliff))
    rates = np.geomspace(x.low, end, 200)
    label = "likeliest valley" if sweep.progress == 1 else "likeliest valley, less the decays' gain"
    return DataSeries(rates, sweep.valley.losses(np.log(rates)), label)


def _loss_axis(sweep: Sweep, shown: list[Trial], valley: DataSeries) -> Axis:
    bottom = min(sweep.lowest, float(valley.y.min()))
    height = max(max(trial.loss for trial in shown) - bottom, 2e-3 * bottom)
    label = "final loss" if sweep.progress == 1 else f"loss at {sweep.progress:.0%} of the run"
    return Axis(label, bottom - height / 8, bottom + 1.15 * height)


def _run_series(shown: list[Trial]) -> list[DataSeries]:
    held = [trial for trial in shown if trial.status != "diverged"]
    diverged = [trial for trial in shown if trial.status == "diverged"]
    series = []
    for trials, label, symbol in (
        (held, "runs of the nearest sweep", "o"),
        (diverged, "diverged", "x"),
    ):
        if trials:
            rates, losses = np.array([(trial.lr, trial.loss) for trial in trials]).T
            series.append(DataSeries(rates, losses, label, "dots", symbol=symbol))
    return series


def _off_the_scale(trials: list[Trial]) -> str:
    """Return a sentence that lists the runs that are not drawn, or "" if there are none."""
    trials = sorted(trials, key=lambda trial: trial.lr)
    listed = [f"{rate_label(t.lr)} (loss {t.loss:.3g})" for t in trials[:_OFF_THE_SCALE_LISTED]]
    if more := len(trials) - len(listed):
        listed.append(f"and {more} more")
    return f"Off the scale: {', '.join(listed)}." if trials else ""


def report_peak(advice: PeakAdvice, chart: Chart) -> None:
    """Print the advice, the valley and the runs."""
    peak, low, high = (rate_label(each, 2) for each in (advice.peak, advice.low, advice.high))
    batch = f", at a batch size of {advice.batch_size:,}" if advice.batch_size else ""
    with open_console() as console:
        console.print(
            f"Peak {peak}{batch}. The best lies between {low} and {high} (90%).", style="bold"
        )
        best_run = f" The best run is {advice.best_run}." if advice.best_run else ""
        console.print(f"The kind of run is {advice.kind}.{best_run}")
        if advice.next is None:
            console.print("The sweep brackets its best rate.")
        elif advice.runs:
            console.print(
                f"The sweep does not bracket its best rate. Try {rate_label(advice.next)} next."
            )
        if advice._sweep:
            console.print()
            if chart.title:
                console.print(chart.title)
            print_chart(console, chart)
        _print_runs(console, advice)
        print_notes(console, advice.notes)


def _print_runs(console: Console, advice: PeakAdvice) -> None:
    """List the runs of the sweep that is drawn, unless they are too many."""
    drawn = {(t.name, t.lr) for t in advice._sweep.trials} if advice._sweep else None
    runs = [run for run in advice.runs if not drawn or (run.name, run.lr) in drawn]
    if 0 < len(runs) <= _RUNS_LISTED:
        rows = (
            (run.name, rate_label(run.lr), f"{run.loss or math.nan:.5g}", run.status)
            for run in sorted(runs, key=lambda run: run.lr)
        )
        console.print()
        console.print(plain_table(rows, ("run", "peak", "loss", "status")))
