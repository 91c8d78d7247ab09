"""`lrplan identify`: the schedule that a log came from."""

from __future__ import annotations

import argparse
import json
from typing import Any

from lrplan.analysis._figure import save
from lrplan.analysis._labels import printable, rate_label
from lrplan.analysis._overview import Overview
from lrplan.cli import _sources
from lrplan.core._numbers import rounded

_EXAMPLES = """examples:
  lrplan identify trainer_state.json
  lrplan identify metrics.csv --rate-column lr-AdamW --plot fit.svg
"""


def add_to(commands: Any) -> None:
    """Declare the command."""
    purpose = "name the schedule that a training log came from"
    parser = _sources.command(commands, "identify", purpose, _EXAMPLES, plots=True, completes=False)
    parser.add_argument("log", metavar="LOG", help="a log, or a TensorBoard folder")
    parser.add_argument("--select", metavar="RUN", help="which of the log's runs to read")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from lrplan.analysis._identify import identify
    from lrplan.analysis._identify._rows import Rows

    log = _sources.log_at(args.log, args, forced=True)
    assert log
    found, dots = identify(log), Rows.printed(log.steps, log.rates).dots()
    s, last = found.schedule, int(log.steps[-1])
    # The last row may show a step up to 2 later.
    view = s and Overview(s if (s.total or 0) >= last else s.over(last + 2))
    if args.plot and view:
        save([view], args.plot, dots)
    if args.json:
        print(json.dumps(vars(found) | {"schedule": s and str(s)}, indent=2))
    elif view:
        from lrplan.cli._report import report_log

        shift = f" The row numbered n shows {log.unit} n{found.offset:+g}." if found.offset else ""
        error = round(rounded(found.max_error or 0, 1), 12)
        close = f"to within {rate_label(error)} of the peak" if error else "exactly"
        verdict = (
            f"Family {found.family}, in {log.unit}s. "
            f"It gives the {found.rows:,} rows {close}.{shift}"
        )
        report_log(view, dots, verdict, found.notes, str(s))
    else:
        print(*map(printable, found.notes), sep="\n")
    return int(view is None)
