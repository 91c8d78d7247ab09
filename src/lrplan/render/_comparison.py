"""What `show` prints for several sources."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lrplan.core import rate_label
from lrplan.render._plots import LETTERS
from lrplan.render._reports import plain_table, print_legend, print_notes
from lrplan.render._terminal import open_console, print_chart

if TYPE_CHECKING:
    from lrplan.analysis import Reading, ScheduleSummary
    from lrplan.render._chart import Chart
    from lrplan.sources import Source


def report_comparison(
    sources: Sequence[Source],
    summaries: Sequence[ScheduleSummary],
    readings: Sequence[Sequence[Reading]],
    chart: Chart,
) -> None:
    """Print a legend, one picture, and a row for each schedule."""
    rows = []
    notes: dict[str, list[str]] = {}
    for letter, source, summary, at in zip(LETTERS, sources, summaries, readings, strict=False):
        numbers = summary.numbers
        lengths = ("?" if (n := numbers[key]) is None else f"{n:,}" for key in ("total", "warmup"))
        values = [reading.value for reading in at]
        rates = numbers["highest"] or numbers["peak"], summary.mean, numbers["final"], *values
        rows.append((letter, *lengths, *("?" if r is None else rate_label(r, 3) for r in rates)))
        unplaced = (
            f"Finding the step at {each.position} needs {' and '.join(each.needs)}."
            for each in at
            if each.needs
        )
        for note in dict.fromkeys((*source.notes, *summary.notes, *unplaced)):
            notes.setdefault(note, []).append(letter)
    header = "", "steps", "warm-up", "peak", "mean", "final", *map(_heading, readings[0])
    with open_console() as console:
        print_legend(console, LETTERS, chart)
        print_chart(console, chart, rows=15)
        console.print()
        console.print(plain_table(rows, header))
        print_notes(console, (f"{', '.join(each)}: {note}" for note, each in notes.items()))


def _heading(reading: Reading) -> str:
    position = reading.position
    return f"at {position:,}" if isinstance(position, int) else f"at {position}"
