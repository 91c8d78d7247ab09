"""Reading a console's text, as Megatron, fairseq and most training loops print it.

Every line with a known name is read first. The rows are then chosen by the patterns of the lines.
"""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lrplan.core import Note
from lrplan.logs._bars import corrected_for_lag, fresh_drawings
from lrplan.logs._lines import BAR, Layout, LineParser, Pattern
from lrplan.logs._names import COUNTERS, ColumnNames, Role
from lrplan.logs._stream import LogText
from lrplan.logs._table import OUT_OF, Floats, LogTable, Mask, ProgressBar, TableBuilder, check_size

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[a-z]")
_LENGTH_SETTING = re.compile(
    r"(?:max_updates?|max_steps|max_iters?|train_iters|total optimization steps|"
    r"(max_epochs?|num_train_epochs|num epochs))"
    r"""["']?[\s.]{0,80}[:=]?\s?(\d[\d,]{0,18})(?:\.0)?(?![\w.])"""
)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONGEST_ROW = 4000
"""A longer line is a printed config."""
_REMEMBERED = 20_000
"""How many layouts and patterns are kept. Free text could make each line a new one."""


def read_text_log(text: LogText, named: ColumnNames) -> LogTable:
    """Read the lines that hold a rate or a loss."""
    scanner = _Scanner(named)
    for lines in text.lines_by_block():
        scanner.add(lines)
    table = _Lines(scanner, named).table()
    table.total = table.total or scanner.total
    table.total_epochs = scanner.total_epochs
    return table


class _Scanner:
    """Reads each line that has a known name. Lines that differ only in digits are parsed once."""

    def __init__(self, named: ColumnNames) -> None:
        self.builder = TableBuilder(named)
        self.patterns: dict[Pattern, int] = {}
        self.pattern_of_line = array("q")
        self.total: int | None = None
        self.total_epochs: int | None = None
        self._parser = LineParser(named, self.builder.role)
        self._layouts: dict[object, Layout | None] = {}

    def add(self, lines: list[str]) -> None:
        text = "\n".join(lines).lower()
        if "\x1b" in text:
            text = _COLOUR_CODE.sub("", text)
        if any(word in text for word in ("max_", "_iters", "total o", "epochs")):
            self._add_settings(text)
        skeletons = text.encode("ascii", "replace").translate(_DIGITS_AS_ZEROS).split(b"\n")
        if len(self._layouts) > _REMEMBERED:
            self._layouts.clear()
        first = self.builder.row_count
        layouts = self._layouts
        kept: list[str] = []
        rows: defaultdict[Layout, list[int]] = defaultdict(list)
        for line, skeleton in zip(text.split("\n"), skeletons, strict=True):
            layout = layouts.get(skeleton) or self._layout(skeleton, line)
            if layout and layout.numbered_names:
                layout = self._layout((skeleton, *(line[at] for at in layout.numbered_names)), line)
            if layout:
                rows[layout].append(first + len(kept))
                kept.append(line)
        numbers = np.empty(len(kept), np.int64)
        for layout, at in rows.items():
            alike = [kept[row - first] for row in at]
            for name, place in layout.values.items():
                self.builder.set_cells(name, at, [line[place] for line in alike])
            numbers[np.array(at) - first] = self._number(layout.pattern)
        self.pattern_of_line.frombytes(numbers.tobytes())
        self.builder.row_count += len(kept)
        check_size(self.builder.row_count, 1)

    def _layout(self, key: object, line: str) -> Layout | None:
        if key not in self._layouts and len(line) <= _LONGEST_ROW:
            self._layouts[key] = self._parser.layout(line)
        return self._layouts.get(key)

    def _number(self, pattern: Pattern) -> int:
        if len(self.patterns) > _REMEMBERED and pattern not in self.patterns:
            pattern = pattern._replace(words=frozenset())
        return self.patterns.setdefault(pattern, len(self.patterns))

    def _add_settings(self, text: str) -> None:
        for found in _LENGTH_SETTING.finditer(text):
            if not re.match(r"[\w-]", text[found.start() - 1 : found.start()]):
                length = int(found[2].replace(",", ""))
                setattr(self, "total_epochs" if found[1] else "total", length)


class _Lines:
    """The lines that were read, as columns, from which the rows are chosen."""

    def __init__(self, scanner: _Scanner, named: ColumnNames) -> None:
        self._all = scanner.builder.build("text-log")
        self._patterns = list(scanner.patterns)
        self._pattern_of_line = np.asarray(scanner.pattern_of_line)
        self._role = named.role
        nothing = np.full(len(self._pattern_of_line), np.nan)
        self._bar = self._all.columns.pop(BAR, nothing)
        self._bar_total = self._all.counter_totals.pop(BAR, nothing)
        self._rate = self._having("rate")
        self._loss = self._having("loss")
        self._step = self._having("step")
        self._epoch = self._having("epoch")

    def _where(self, test: Callable[[Pattern], bool]) -> Mask:
        passed: Mask = np.array([*map(test, self._patterns)], bool)[self._pattern_of_line]
        return passed

    def _having(self, role: Role) -> Mask:
        names = {name for name in self._all.columns if self._role(name) == role}
        return self._where(lambda pattern: not names.isdisjoint(pattern.names))

    def table(self) -> LogTable:
        """Use the most reliable kind of row that the log has several of.

        Rows with a counter of their own come first. Next are fairseq's summaries, which repeat an
        epoch's last rate. Last are rows that borrow the counters of a line above, such as a bar.
        """
        if self._rates_are_only_quoted():
            self._rate = np.zeros_like(self._rate)
            self._all.names = [name for name in self._all.names if self._role(name) != "rate"]
            self._all.notes.append(Note("The run prints no rate as it goes.", "quoted-rates"))
        useful = self._rate | (self._loss & ~self._having("rate"))
        summary = self._where(lambda p: "train" in p.words and "num_updates" in "".join(p.names))
        own = useful & (self._step | self._epoch) & ~summary
        above = self._counters_above()
        if table := self._rows_in_a_bar(above) or self._bar_of_the_run(own):
            return table
        borrowing = useful & ~self._step & ~summary & self._has_finer_counter(above)
        borrowing &= ~(self._epoch & self._where(lambda p: p.in_bar))  # That bar counts epochs.
        kinds = [own, useful & summary, borrowing]
        counts = [int((kind & self._rate).sum()) for kind in kinds]
        if not any(counts) and self._rate.sum() > 1:  # Nothing numbers the rates.
            return self._table(self._rate, {})
        only_epochs = 2 * (own & self._rate & self._step).sum() < counts[0]
        if only_epochs and counts[2] >= counts[0]:
            return self._borrowing_table(borrowing, above)
        best = next((at for at, count in enumerate(counts) if count > 1), counts.index(max(counts)))
        if kinds[best] is borrowing:
            return self._borrowing_table(borrowing, above)
        return self._table(kinds[best], {})

    def _has_finer_counter(self, above: dict[str, Floats]) -> Mask:
        """Mark the lines that have a step above them, or an epoch if they state none."""
        marked = np.zeros_like(self._rate)
        for name, values in above.items():
            marked |= np.isfinite(values) & (~self._epoch | (self._role(name) == "step"))
        return marked

    def _borrowing_table(self, rows: Mask, above: dict[str, Floats]) -> LogTable:
        """Number rows by the counters above them."""
        rates = self._dominant(rows, self._all.columns | above) & self._rate
        counts = _latest(self._bar)
        if "step" in above and np.array_equal(above["step"][rates], counts[rates]):
            above["step"][rates] = corrected_for_lag(counts, _latest(self._bar_total), rates)
        table = self._table(rows, above)
        message = "The rates' lines have no step, so each is numbered by the counter above it."
        table.notes.append(Note(message, "borrowed-steps"))
        return table

    def _rows_in_a_bar(self, above: dict[str, Floats]) -> LogTable | None:
        """Number the rates that a progress bar shows by its count, if that is finer than epochs."""
        rows = self._where(lambda p: p.in_bar) & self._rate
        if 2 * rows.sum() <= self._rate.sum():
            return None
        counts, totals = self._bar[rows], self._bar_total[rows]
        rates, losses, epochs = (self._sum_of(role)[rows] for role in ("rate", "loss", "epoch"))
        # Keras adds the rate to a finished bar, and some bars count the epochs themselves.
        if (counts == totals).all() or np.count_nonzero(np.diff(counts)) < 2 * len({*epochs}) - 2:
            return None
        rows[rows] = fresh_drawings(counts, rates, losses)
        counters = {name: values for name, values in above.items() if "epoch" in name}
        table = self._table(rows, counters | {"step": self._bar, "step" + OUT_OF: self._bar_total})
        table.counts_batches = True
        table.notes.append("The steps are the counts of the progress bar.")
        return table

    def _sum_of(self, role: str) -> Floats:
        """Add up each line's values that have a role, so as to see where any of them changes."""
        total = np.zeros(len(self._bar))
        for name, values in self._all.columns.items():
            if self._role(name) == role:
                total += np.nan_to_num(values)
        return total

    def _counts(self, lines: Mask) -> NDArray[np.intp]:
        """Count some lines by their pattern."""
        return np.bincount(self._pattern_of_line[lines], minlength=len(self._patterns) or 1)

    def _rates_are_only_quoted(self) -> bool:
        """Detect a run that logs no rate, and has printed its settings or its source code."""
        most = self._counts(self._rate).max()
        return bool(most < 3 and self._counts(self._step & ~self._rate).max() >= 20 * (most or 1))

    def _counters_above(self) -> dict[str, Floats]:
        """Return each counter's latest value at each line, from a bar or a line with no rate."""
        counters = {"step": self._bar, "step" + OUT_OF: self._bar_total}
        totals = {name + OUT_OF: values for name, values in self._all.counter_totals.items()}
        for name, values in (self._all.columns | totals).items():
            if self._role(name.removesuffix(OUT_OF)) in COUNTERS:
                values = np.where(self._rate, np.nan, values)
                counters[name] = np.where(np.isnan(values), counters.get(name, values), values)
        latest = {name: _latest(values) for name, values in counters.items()}
        # One that never moves is a setting, such as "accumulation steps = 8".
        moving = {name for name in latest if _varies(latest[name][self._rate])}
        return {name: latest[name] for name in latest if name.removesuffix(OUT_OF) in moving}

    def _bar_of_the_run(self, own: Mask) -> LogTable | None:
        """Pair rows that count only epochs with the bar that counts their steps, if there is one.

        Bars for loading and evaluating come and go, so it is the one that spans the most rows.
        """
        rates = own & self._rate & ~self._step & ~self._where(lambda p: p.in_bar)
        if 2 * rates.sum() <= self._rate.sum():
            return None
        passed = np.cumsum(rates)
        lines = np.flatnonzero(np.isfinite(self._bar_total))
        totals, starts = np.unique(self._bar_total[lines], return_index=True)
        ends = len(lines) - 1 - np.unique(self._bar_total[lines][::-1], return_index=True)[1]
        fractional = (self._sum_of("epoch")[rates] % 1 > 0).any()
        if not len(totals):
            return None
        spans = lines[ends] - lines[starts], passed[lines[ends]] - passed[lines[starts]]
        total = totals[np.lexsort(spans)[-1]]
        counts = np.where(self._bar_total == total, self._bar, np.nan)
        shown = counts[np.isfinite(counts)]
        if not fractional and ((np.diff(shown) < 0).any() or 2 * spans[1].max() < rates.sum()):
            return None  # Each epoch has a bar of its own.
        rows = self._dominant(own & ~self._step, self._all.columns)
        table = self._table(rows, {})
        after = np.append(_latest(counts[::-1])[::-1][1:], np.nan)
        table.bar = ProgressBar(_latest(counts)[rows], after[rows], float(shown[-1]))
        table.total = int(total)
        return table

    def _table(self, rows: Mask, borrowed: dict[str, Floats]) -> LogTable:
        totals = {name + OUT_OF: values for name, values in self._all.counter_totals.items()}
        columns = self._all.columns | totals
        for name, values in borrowed.items():
            own = columns.get(name, values)
            columns[name] = np.where(np.isnan(own), values, own)
        rows = self._dominant(rows, columns)
        columns = {name: values[rows] for name, values in columns.items()}
        columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
        table = replace(self._all, columns=columns, counter_totals={})
        table.counts_batches = bool(self._where(lambda p: p.counts_batches)[rows].any())
        if "num_updates" in columns:
            table.format = "fairseq-log"
        elif "learning rate" in columns and "iteration" in table.counter_totals:
            table.format = "megatron-log"
        return table

    def _dominant(self, rows: Mask, columns: dict[str, Floats]) -> Mask:
        """Leave out the rates on lines of a rare pattern, such as settings and summaries.

        One stays if it resembles the dominant lines, and is counted in turn with them.
        """
        counts = self._counts(rows & self._rate)
        common = counts >= max(min(3, counts.max() / 2), counts.max() / 10, 1)
        if 2 * counts[common].sum() <= counts.sum():
            return rows
        dominant = self._patterns[int(counts.argmax())]
        usual = rows & self._rate & common[self._pattern_of_line]
        rare = rows & self._rate & self._where(dominant.resembles) & ~usual
        for name in dominant.names if rare.any() else ():
            if self._role(name) == "step" and not dominant.counts_batches:
                steps = np.where(usual, columns[name], np.nan)
                rare &= ~(columns[name] <= _latest(steps))
                rare &= ~(columns[name] >= _latest(steps[::-1])[::-1])
        kept: Mask = usual | rare | (rows & ~self._rate)
        return kept


def _varies(values: Floats) -> bool:
    """Return whether any two values differ. `np.unique` would sort them, and import `numpy.ma`."""
    return not np.array_equal(values[1:], values[:-1], equal_nan=True)


def _latest(values: Floats) -> Floats:
    """Replace each NaN by the last number before it."""
    latest: Floats = values[np.maximum.accumulate(np.arange(len(values)) * np.isfinite(values))]
    return latest
