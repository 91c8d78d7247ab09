"""What the commands print for a person."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lrplan.analysis import DisplayUnit, PhaseSummary, Reading, ScheduleSummary
from lrplan.core import Phase, format_number, kind_of, rate_label, round_digits
from lrplan.render._output import printable
from lrplan.render._plots import FORECASTS_DRAWN, design_chart, position_label, schedule_chart
from lrplan.render._terminal import COLOURS, open_console, print_chart

if TYPE_CHECKING:
    from lrplan.analysis import Conversion, Identification, LogComparison, ScheduleComparison
    from lrplan.forecast import Ranking
    from lrplan.render._chart import Chart
    from lrplan.sources import Source
    from lrplan.tracing import JobPreview

_PHASES_LISTED = 20


def report_schedule(
    source: Source,
    summary: ScheduleSummary,
    readings: Sequence[Reading],
    missing: Mapping[str, str],
) -> None:
    """Print the report of `show`. `missing` maps each unknown fact to its flag."""
    with open_console() as console:
        if source.path:
            kind = f"{source.format}: {source.selected}" if source.selected else source.format
            path = printable(str(source.path))
            console.print(Text.assemble((path, "bold"), printable(f" ({kind})")))
        text = printable(str(source.schedule), 400)
        console.print(text, style="" if source.path else "bold", end="\n\n")
        print_chart(console, schedule_chart(summary))
        console.print(f"\n{_headline(summary)}\n")
        _print_phases(console, summary)
        if summary.batch_sizes:
            console.print(f"\n{_batch_sentence(summary)}")
        _print_section(console, "Values", map(_reading_row, readings))
        print_notes(console, (*source.notes, *summary.notes))
        hints = (("-", f"{fact}: pass {flag}") for fact, flag in missing.items())
        _print_section(console, "Missing", hints)
        keys = (
            (key.key, _config_value(key.value), f"line {key.line}" if key.line else "")
            for key in source.keys
        )
        _print_section(console, "Keys read", keys)
        if source.checked_against:
            versions = " and ".join(source.checked_against)
            console.print(f"\nThis reader was checked against {versions}.")


def report_preview(
    preview: JobPreview, summary: ScheduleSummary, readings: Sequence[Reading]
) -> None:
    """Print a preview: the schedule, what was observed and assumed, and any mistakes."""
    print()
    notes = tuple(note for note in preview.source.notes if not kind_of(note))
    report_schedule(replace(preview.source, notes=notes), summary, readings, {})
    with open_console() as console:
        for title, lines in (("Observed", preview.observed), ("Assumed", preview.assumed)):
            _print_section(console, title, (("-", line) for line in dict.fromkeys(lines)))
        mistakes = (f"{f.source}: {f.severity} {f.id}: {f.message}" for f in preview.findings)
        _print_section(console, "Mistakes", (("-", line) for line in mistakes))
        if not preview.findings:
            console.print("\nNo mistakes." if preview.whole else "\nThe run was not seen whole.")


def _headline(summary: ScheduleSummary) -> str:
    """Write a line such as "1,000 steps, peak 3e-4, final 3e-5, floor 3e-5"."""
    rates = {
        name: rate_label(rate)
        for name in ("peak", "highest", "final", "floor")
        if (rate := summary.numbers[name]) is not None
    }
    if rates.get("highest") == rates["peak"]:
        del rates["highest"]
    length = []
    if total := summary.numbers["total"]:
        length.append(f"{total:,} steps{_in_own_unit(summary, int(total))}")
    return ", ".join(length + [f"{name} {rate}" for name, rate in rates.items()])


def _in_own_unit(summary: ScheduleSummary, step: int) -> str:
    """Write " (500B tokens)" to follow a step, or nothing for a plan in steps."""
    if summary.own_unit == "steps":
        return ""
    amount = position_label(summary.amount_at(step))
    unit = summary.own_unit.removesuffix("s") if amount == "1" else summary.own_unit
    return f" ({amount} {unit})"


def _batch_sentence(summary: ScheduleSummary) -> str:
    first, *_, last = summary.batch_sizes
    return (
        f"The batch size starts at {first.size:,.10g} {first.unit}, and is {last.size:,.10g} "
        f"from step {last.step:,}{_in_own_unit(summary, last.step)} on."
    )


def _reading_row(reading: Reading) -> tuple[str, str]:
    value = "unknown" if reading.value is None else format_number(reading.value)
    if isinstance(reading.position, int):
        return f"step {reading.position:,}", value
    if reading.step is None:
        return reading.position, value
    return f"{reading.position} (step {reading.step:,})", value


def _print_phases(console: Console, summary: ScheduleSummary) -> None:
    listed = summary.phases[:_PHASES_LISTED]
    if console.width < (56 if summary.own_unit == "steps" else 76):  # Too narrow for the table.
        for each in listed:
            console.print(_phase_line(each, summary))
    else:
        console.print(_phase_table(listed, summary))
    if left_out := len(summary.phases) - len(listed):
        console.print(f"and {left_out:,} more phases, which --json lists")


def _phase_line(phase: PhaseSummary, summary: ScheduleSummary) -> str:
    name, start, end, first, last = _phase_row(phase, summary.unit)
    span = f"{start} to {end}"
    if summary.own_unit != "steps":
        span += f" ({summary.own_unit} {_own_span(phase.phase, summary)})"
    return f"{name}: {span}, rate {first} to {last}"


def _phase_table(phases: Sequence[PhaseSummary], summary: ScheduleSummary) -> Table:
    header = ["phase", "from", "to", "first rate", "last rate"]
    rows = [list(_phase_row(each, summary.unit)) for each in phases]
    if summary.own_unit != "steps":
        header[1:3] = "from step", "to step", summary.own_unit
        for row, (phase, _) in zip(rows, phases, strict=True):
            row.insert(3, _own_span(phase, summary))
    return plain_table(rows, header)


def _own_span(phase: Phase, summary: ScheduleSummary) -> str:
    """Write where a phase lies in the plan's own unit, as in "2B to 800B"."""
    start = position_label(summary.amount_at(phase.start))
    if phase.end is None:
        return f"from {start}"
    return f"{start} to {position_label(summary.amount_at(phase.end))}"


def _phase_row(summary: PhaseSummary, unit: DisplayUnit) -> tuple[str, ...]:
    phase, certain = summary

    def position(field: str) -> str:
        if (step := getattr(phase, field)) is None:
            return "no end"
        if field in certain or unit.name == "steps":
            return f"{step:,}"
        amount = f"{step / unit.steps:.4g}"
        return f"{amount}%" if unit.name == "percent" else f"epoch {amount}"

    def rate(field: str) -> str:
        if (value := getattr(phase, field)) is None:
            return "-"
        return rate_label(value) if field in certain else "~" + rate_label(value, 2)

    return phase.name, position("start"), position("end"), rate("first"), rate("last")


def _config_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_config_value, value[:20]))}{', ...' * (len(value) > 20)}]"
    return printable(format_number(value) if isinstance(value, float) else str(value), 200)


def report_difference(comparison: ScheduleComparison, chart: Chart) -> None:
    """Print two schedules, and where they part."""
    a, b, difference, notes = comparison
    with open_console() as console:
        print_legend(console, "AB", chart)
        print_chart(console, chart)
        if a.total != b.total:
            console.print(f"\nA lasts {a.total:,} steps and B {b.total:,}.", end="")
        console.print(f"\nCompared at {difference.checked}.")
        if difference.first_step is None:
            console.print("They are the same.", style="bold")
        else:
            console.print(
                f"They part at step {difference.first_step:,}, "
                f"and by up to {100 * difference.max_error:.3g}% of the peak.\n",
                style="bold",
            )
            rows = (
                (name, f"{step:,}", rate_label(a(step), 7), rate_label(b(step), 7))
                for name, step in (
                    ("first", difference.first_step),
                    ("widest", difference.max_step),
                )
            )
            console.print(plain_table(rows, ("gap", "step", "A", "B")))
        print_notes(console, notes)


def print_legend(console: Console, names: Sequence[str], chart: Chart) -> None:
    """Print the name and the text of each schedule in a chart."""
    for name, series, colour in zip(names, chart.series, cycle(COLOURS), strict=False):
        symbol = f" ({series.symbol})" if series.symbol and not console.color_system else ""
        symbol = "" if series.symbol == name else symbol
        console.print(Text.assemble((name + symbol, colour), ": ", printable(series.label, 400)))
    console.print()


def report_log_comparison(comparison: LogComparison, chart: Chart) -> None:
    """Print a plan over a log's rates, and whether the log follows it."""
    verdict = comparison.difference.explanation
    if (step := comparison.difference.first_step) is not None:
        verdict = f"The log leaves the plan at step {step:,}. {verdict}"
    _report_log(str(comparison.plan), chart, verdict, comparison.notes)


def report_identification(found: Identification, chart: Chart | None) -> None:
    """Print the schedule that fits a log. There is no chart if none does."""
    if chart is None:
        print(*(note for note in found.notes if kind_of(note) == "no-fit"))
        report_notes(note for note in found.notes if kind_of(note) != "no-fit")
        return
    error = round(round_digits(found.max_error or 0, 1), 12)
    closeness = f"to within {rate_label(error)} of the peak" if error else "exactly"
    verdict = (
        f"Family {found.family}, in {found.unit}s. It gives the {found.rows:,} rows {closeness}."
    )
    if found.offset:
        verdict += f" The row numbered n shows {found.unit} n{found.offset:+g}."
    _report_log(str(found.schedule), chart, verdict, found.notes)


def _report_log(heading: str, chart: Chart, verdict: str, notes: Iterable[str]) -> None:
    with open_console() as console:
        console.print(printable(heading, 2000), style="bold", soft_wrap=True, end="\n\n")
        print_chart(console, chart)
        console.print("\n" + printable(verdict, 2000))
        print_notes(console, notes)


def report_conversion(conversion: Conversion) -> None:
    """Print the code to standard output, which can be saved as it is, and the rest to stderr."""
    sys.stdout.write(conversion.code or "")
    if conversion.exact:
        verdict = f"Exact, checked at {conversion.checked}."
    elif conversion.code:
        verdict = "Not exact."
    else:
        other = ", or use --to python" if conversion.first_step is not None else ""
        verdict = f"Not exact. Pass --approximate for the nearest{other}."
    print(verdict, file=sys.stderr)
    report_notes(conversion.notes, sys.stderr)


def report_ranking(ranking: Ranking, chart: Chart) -> None:
    """Print the design if there is one, the forecast losses, and their ranking."""
    with open_console() as console:
        if rates := design_chart(ranking):
            console.print(rates.series[0].label, style="bold", soft_wrap=True, end="\n\n")
            print_chart(console, rates)
            console.print()
        print_chart(console, chart, rows=15)
        console.print("\n   final loss (90% band)", style="bold")
        for rank, candidate in enumerate(ranking.candidates, 1):
            number = f"{rank:<3}", COLOURS[rank - 1] if rank <= FORECASTS_DRAWN else ""
            losses = "{:#.5g} ({:#.5g} to {:#.5g})  ".format(*candidate.final)
            name = printable(candidate.name, 2000)
            console.print(Text.assemble(number, losses, name), soft_wrap=True)
        for rank, candidate in enumerate(ranking.candidates, 1):
            if later := [str(index + 1) for index in candidate.ties if index >= rank]:
                others = " or ".join(filter(None, [", ".join(later[:-1]), later[-1]]))
                console.print(f"{rank} cannot be told apart from {others}.")
        print_notes(console, ranking.notes)


def report_notes(notes: Iterable[str], stream: TextIO | None = None) -> None:
    """Print only a section of notes, below other output."""
    with open_console(stream) as console:
        print_notes(console, notes)


def print_notes(console: Console, notes: Iterable[str]) -> None:
    _print_section(console, "Notes", (("-", note) for note in dict.fromkeys(notes)))


def _print_section(console: Console, title: str, rows: Iterable[Sequence[str]]) -> None:
    """Print rows under a title, if there are any."""
    if listed := list(rows):
        console.print(f"\n{title}", style="bold")
        console.print(plain_table(listed))


def plain_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> Table:
    """Align cells of plain text. With a header, all columns but the first are aligned right."""
    cells = [[Text(printable(cell)) for cell in row] for row in rows]
    padding = (0, 1) if header else (0, 1, 0, 0)
    table = Table(box=None, pad_edge=False, show_header=bool(header), padding=padding)
    for i in range(len(cells[0])):
        table.add_column(
            header[i] if header else "",
            justify="right" if header and i else "left",
            overflow="fold",
        )
    for row in cells:
        table.add_row(*row)
    return table
