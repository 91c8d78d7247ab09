"""Forecasts: a plot of the losses, and the ranking."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat

from rich.text import Text

from lrplan.analysis._labels import printable
from lrplan.analysis._overview import Overview
from lrplan.cli._reports._console import COLOURS, console_on, list_notes, paint, plot
from lrplan.core._schedule import Schedule
from lrplan.forecast._picture import Picture
from lrplan.forecast._ranking import Candidate


def report_forecasts(
    ranked: Sequence[Candidate], picture: Picture, notes: Sequence[str], design: Schedule | None
) -> None:
    """Print any design, the forecasts over the runs, and their ranking."""
    with console_on() as console:
        if design:
            console.print(str(design), style="bold", soft_wrap=True, end="\n\n")
            plot(console, [Overview(design)])
            console.print()
        lines = picture.lines(console.width, ascii_only=console.options.ascii_only)
        shown = len(picture.ranked)
        marks = ["", *map(str, range(2, shown + 1)), "."]
        paint(console, lines, (*COLOURS[:shown], "dim"), marks)
        console.print("\n   final loss (90% band)", style="bold")
        colours = chain(COLOURS, repeat(""))
        for number, (each, colour) in enumerate(zip(ranked, colours, strict=False), 1):
            figures = "{:#.5g} ({:#.5g} to {:#.5g})".format(*each.final)
            line = Text.assemble(
                (f"{number:<3}", colour), figures, "  ", printable(each.name, 2000)
            )
            console.print(line, soft_wrap=True)
        for i, each in enumerate(ranked, 1):
            if later := [str(tie + 1) for tie in each.ties if tie >= i]:
                others = " or ".join(filter(None, [", ".join(later[:-1]), later[-1]]))
                console.print(f"{i} cannot be told apart from {others}.")
        list_notes(console, notes)
