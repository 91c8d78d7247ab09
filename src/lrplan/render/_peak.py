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
    from lrplan.peak import PeakAdvice

_RUNS_LISTED = 100


def valley_chart(advice: PeakAdvice) -> Chart:
    """Chart the nearest sweep's losses against their rates, with the valley and the interval."""
    sweep, series = advice._sweep, []
    rates = [advice.low, advice.high, *(trial.lr for trial in (sweep.trials if sweep else ()))]
    x = Axis("peak learning rate", min(rates) / 1.3, max(rates) * 1.3, "log")
    bottom, top = 0.0, 1.0
    if sweep and (valley := sweep.valley):
        held = np.array([(t.lr, t.loss) for t in sweep.trials if t.status != "diverged"]).T
        line = np.geomspace(x.low, min(x.high, math.exp(min(valley.cliff, 99))), 200)
        bottom = min(sweep.lowest, valley.curve[3])
        held = held[
            :, held[1] < 1.5 * sweep.lowest
        ]  # Beside worse runs, the bottom would look flat.
        height = max(held[1].max() - bottom, 2e-3 * bottom)
        bottom, top = bottom - height / 8, bottom + 1.15 * height
        series = [
            DataSeries(held[0], held[1], "runs of the nearest sweep", "dots", symbol="o"),
            DataSeries(line, valley.losses(np.log(line)), "likeliest valley"),
        ]
        if fallen := [trial.lr for trial in sweep.trials if trial.status == "diverged"]:
            at_top = np.full(len(fallen), top)
            series.append(DataSeries(np.array(fallen), at_top, "diverged", "dots", symbol="x"))
    ends, level = np.array([advice.low, advice.high]), np.full(2, bottom)
    series.append(
        DataSeries(ends, level, "90% interval of the best rate for the run to come", symbol="=")
    )
    return Chart(
        x,
        Axis("final loss", bottom, top),
        series,
        markers=[advice.peak],
        legend=True,
        caption="final loss against peak, with the interval below",
    )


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
            print_chart(console, chart)
        drawn = {trial.name for trial in advice._sweep.trials} if advice._sweep else None
        runs = [run for run in advice.runs if not drawn or run.name in drawn]
        if 0 < len(runs) <= _RUNS_LISTED:
            rows = (
                (run.name, rate_label(run.lr), f"{run.loss or math.nan:.5g}", run.status)
                for run in sorted(runs, key=lambda run: run.lr)
            )
            console.print()
            console.print(plain_table(rows, ("run", "peak", "loss", "status")))
        print_notes(console, advice.notes)
