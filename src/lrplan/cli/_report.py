"""A schedule laid out for a person at a terminal of any width, colour and encoding."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat, zip_longest
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lrplan.analysis._diff import Difference
from lrplan.analysis._labels import printable, rate_label
from lrplan.analysis._overview import Dots, Overview, Row
from lrplan.analysis._terminal import terminal_plot
from lrplan.cli._sources import flag_for
from lrplan.core._numbers import rounded, spell
from lrplan.core._schedule import Schedule
from lrplan.readers._source import Source

if TYPE_CHECKING:
    from lrplan.forecast._picture import Picture
    from lrplan.forecast._ranking import Candidate

_WIDEST, _NARROW = 100, 56
_MOST_PHASES = 20
_COLOURS = ("cyan", "yellow", "green", "magenta", "red", "blue")


def report(source: Source, view: Overview, at: dict[int, float | None]) -> None:
    """Print the whole report."""
    with _console() as console:
        _sections(console, source, view, at)


def report_difference(
    views: Sequence[Overview], difference: Difference, notes: Sequence[str]
) -> None:
    """Print two curves, and where they part."""
    with _console() as console:
        marks = ("", "") if console.color_system else ("", " (o)")
        for name, view, colour, mark in zip("AB", views, _COLOURS, marks, strict=False):
            console.print(
                Text.assemble((name + mark, colour), ": ", printable(str(view.schedule), 400))
            )
        console.print()
        _plot(console, views)
        totals = [view.schedule.total for view in views]
        if totals[0] != totals[1]:
            console.print(f"\nA lasts {totals[0]:,} steps and B {totals[1]:,}.", end="")
        for note in notes:
            console.print("\n" + printable(note), end="")
        console.print(f"\nCompared at {difference.checked}.")
        if difference.first_step is None:
            console.print("They are the same.", style="bold")
            return
        console.print(
            f"They part at step {difference.first_step:,}, "
            f"and by up to {100 * difference.max_error:.3g}% of the peak.\n",
            style="bold",
        )
        steps = {"first": difference.first_step, "widest": difference.max_step}
        rows = (
            (name, f"{step:,}", *(spell(rounded(view.schedule(step), 7)) for view in views))
            for name, step in steps.items()
        )
        console.print(_table(rows, ("gap", "step", "A", "B")))


def report_log(
    view: Overview, dots: Dots, verdict: str, notes: Sequence[str], title: str = ""
) -> None:
    """Print a schedule over a log's rows."""
    with _console() as console:
        console.print(
            printable(title or str(view.schedule), 2000), style="bold", soft_wrap=True, end="\n\n"
        )
        _plot(console, [view], dots)
        console.print("\n" + verdict)
        if notes:
            console.print(_table(("-", note) for note in notes))


def report_forecasts(
    ranked: Sequence[Candidate], picture: Picture, notes: Sequence[str], design: Schedule | None
) -> None:
    """Print any design, the forecasts over the runs, and their ranking."""
    with _console() as console:
        if design:
            console.print(str(design), style="bold", soft_wrap=True, end="\n\n")
            _plot(console, [Overview(design)])
            console.print()
        lines = picture.lines(console.width, ascii_only=console.options.ascii_only)
        shown = len(picture.ranked)
        marks = ["", *map(str, range(2, shown + 1)), "."]
        _paint(console, lines, (*_COLOURS[:shown], "dim"), marks)
        console.print("\n   final loss (90% band)", style="bold")
        colours = chain(_COLOURS, repeat(""))
        for number, (each, colour) in enumerate(zip(ranked, colours, strict=False), 1):
            figures = "{:#.5g} ({:#.5g} to {:#.5g})".format(*each.final)
            line = Text.assemble(
                (f"{number:<3}", colour), figures, "  ", printable(each.name, 2000)
            )
            console.print(line, soft_wrap=True)
        for i, each in enumerate(ranked, 1):
            if later := [str(tie + 1) for tie in each.ties if tie >= i]:
                console.print(f"{i} cannot be told apart from {' or '.join(later)}.")
        if notes:
            console.print("\nNotes", style="bold")
            console.print(_table(("-", note) for note in notes))


@contextmanager
def _console() -> Iterator[Console]:
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = max(min(console.width, _WIDEST), 20)
    if console.no_color:  # NO_COLOR would still leave bold and dim.
        console = Console(
            width=console.width, color_system=None, highlight=False, markup=False, emoji=False
        )
    with console.capture() as capture:
        yield console
    sys.stdout.writelines(line.rstrip() + "\n" for line in capture.get().splitlines())


def _sections(
    console: Console, source: Source, view: Overview, at: dict[int, float | None]
) -> None:
    if source.path:
        kind = f"{source.format}: {source.selected}" if source.selected else source.format
        console.print(Text.assemble((printable(str(source.path)), "bold"), printable(f" ({kind})")))
    console.print(
        printable(str(source.schedule), 400), style="" if source.path else "bold", end="\n\n"
    )
    _plot(console, [view])
    console.print("\n" + _headline(view) + "\n")

    rows = [_cells(view, row) for row in view.rows[:_MOST_PHASES]]
    if console.width < _NARROW:
        for name, start, end, first, last in rows:
            console.print(f"{name}: {start} to {end}, rate {first} to {last}")
    else:
        console.print(_table(rows, ("phase", "from", "to", "first rate", "last rate")))
    if len(view.rows) > _MOST_PHASES:
        console.print(f"and {len(view.rows) - _MOST_PHASES:,} more phases, which --json lists")

    values = (
        (f"step {n:,}", "unknown" if value is None else spell(value)) for n, value in at.items()
    )
    keys = (
        (key.key, _value(key.value), f"line {key.line}" if key.line else "") for key in source.keys
    )
    needs = (("-", f"{need}: pass {flag_for(need)}") for need in view.needs)
    notes = (("-", note) for note in (*source.notes, *view.notes))
    for title, lines in (
        ("Values", values),
        ("Notes", notes),
        ("Missing", needs),
        ("Keys read", keys),
    ):
        if listed := list(lines):
            console.print(f"\n{title}", style="bold")
            console.print(_table(listed))


def _plot(console: Console, views: Sequence[Overview], dots: Dots | None = None) -> None:
    """Draw the first curve over the second, which shows as "o" where there is no colour."""
    lines = terminal_plot(views, dots, console.width, 11, ascii_only=console.options.ascii_only)
    _paint(console, lines, _COLOURS, ("", "o"))


def _paint(
    console: Console,
    lines: Iterable[tuple[str, list[str]]],
    colours: Sequence[str],
    marks: Sequence[str],
) -> None:
    """Print a chart. Earlier curves hide later ones, and marks stand in for missing colours."""
    for frame, rows in lines:
        line = Text.assemble((frame, "dim"))
        for cells in zip_longest(*rows, fillvalue=" "):
            i = next((i for i, cell in enumerate(cells) if cell != " "), 0)
            line.append(cells[i] if console.color_system else marks[i] or cells[i], colours[i])
        console.print(line, no_wrap=True, overflow="crop")


def _headline(view: Overview) -> str:
    figures = dict(view.figures)
    if figures["highest"] is not None and rate_label(figures["highest"]) == rate_label(
        view.schedule.peak
    ):
        figures["highest"] = None
    rates = ((name, figures[name]) for name in ("peak", "highest", "final", "floor"))
    steps = [f"{figures['total']:,} steps"] if figures["total"] else []
    return ", ".join(
        steps + [f"{name} {rate_label(rate)}" for name, rate in rates if rate is not None]
    )


def _cells(view: Overview, row: Row) -> tuple[str, ...]:
    def position(field: str) -> str:
        step = getattr(row.phase, field)
        if step is None or field in row.certain or view.axis.unit == "steps":
            return "no end" if step is None else f"{step:,}"
        amount = f"{step / view.axis.steps:.4g}"
        return f"{amount}%" if view.axis.unit == "percent" else f"epoch {amount}"

    def rate(field: str) -> str:
        value = getattr(row.phase, field)
        if value is None or field not in row.certain:
            return "-" if value is None else "~" + rate_label(rounded(value, 2))
        return rate_label(value)

    return row.phase.name, position("start"), position("end"), rate("first"), rate("last")


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value[:20]))}{', ...' * (len(value) > 20)}]"
    return printable(spell(value) if isinstance(value, float) else str(value), 200)


def _table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> Table:
    cells = [[Text(printable(cell)) for cell in row] for row in rows]
    table = Table(
        box=None,
        pad_edge=False,
        show_header=bool(header),
        padding=(0, 1) if header else (0, 1, 0, 0),
    )
    for i in range(len(cells[0])):
        table.add_column(
            header[i] if header else "",
            justify="right" if header and i else "left",
            overflow="fold",
        )
    for row in cells:
        table.add_row(*row)
    return table
