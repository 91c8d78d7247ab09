"""`lrplan trace`: the schedule of a job that is not changed, ahead of its run or as it runs."""

from __future__ import annotations

import argparse
import sys
import tempfile
from dataclasses import asdict, fields, replace
from pathlib import Path

from lrplan import render, tracing
from lrplan._progress import ProgressLine
from lrplan.analysis import (
    Identification,
    Reading,
    ScheduleSummary,
    identify_with_rows,
    require_steps,
)
from lrplan.cli import _flags, _identify, _show, _sources
from lrplan.core import ScheduleError, constant
from lrplan.render import printable

_WAIT = 60
_NO_UPDATE = "No update was seen. lrplan sees only the optimizers of torch. "
_PREVIEW_KEYS = ("whole", "observed_steps", "optimizers", "observed", "assumed")
_EXAMPLES = _flags.examples(
    "trace --preview -- python examples/plain_torch.py",
    'trace --plan "cosine(0.1, total=100)" -- python examples/plain_torch.py',
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan trace [options] -- COMMAND..."
    parser.epilog = _EXAMPLES
    parser.add_argument("job", metavar="COMMAND", nargs=argparse.REMAINDER, help="the job")
    parser.add_argument(
        "--preview",
        action="store_true",
        help="run the job's loop in a sandbox, without its arithmetic, and check its rates",
    )
    parser.add_argument("--out", metavar="FILE", type=Path, help="keep the rates, as CSV")
    parser.add_argument("--plan", metavar="SOURCE", help="report the first departure from it")
    _show.add_at_flag(parser)
    _add_preview_flags(parser)
    _flags.add_shared(parser)


def _add_preview_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wait",
        metavar="SECONDS",
        type=float,
        help=f"how long a previewed loop may run after its first updates: {_WAIT} by default, "
        "or 0 with --online or --unprotected",
    )
    parser.add_argument(
        "--writable",
        metavar="FOLDER",
        type=Path,
        action="append",
        help="let a previewed job really write in this folder",
    )
    parser.add_argument(
        "--online", action="store_true", default=None, help="let a previewed job use the network"
    )
    parser.add_argument(
        "--unprotected", action="store_true", default=None, help="preview without a sandbox"
    )


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    command = args.job[args.job[:1] == ["--"] :]
    if not command:
        raise ScheduleError("Give the job, as in: lrplan trace --preview -- python train.py")
    if args.preview and (args.out or args.plan):
        raise ScheduleError("--out and --plan are for a job that runs. Leave out --preview.")
    for name in ("at", "wait", "writable", "online", "unprotected"):
        if getattr(args, name) not in (None, []) and not args.preview:
            raise ScheduleError(f"--{name} is for --preview.")
    return _preview(command, args) if args.preview else _record(command, args)


def _preview_options(args: argparse.Namespace) -> tracing.PreviewOptions:
    wait = args.wait
    if wait is None:
        wait = 0 if args.online or args.unprotected else _WAIT
    if not wait >= 0:
        raise ScheduleError(f"--wait {wait:g} is not a number of seconds from 0 up.")
    facts = _sources.facts(args)
    steps = None if facts.length is None else require_steps(constant(1).over(facts)).total
    access = tracing.Access(tuple(map(_writable_folder, args.writable or ())), bool(args.online))
    return tracing.PreviewOptions(
        None if args.unprotected else access, wait, steps, quiet=args.json
    )


def _writable_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ScheduleError(f"--writable {path} cannot be a folder: {error.strerror}.") from None
    return path.resolve()


def _preview(command: list[str], args: argparse.Namespace) -> int:
    positions = _show.positions_asked_for(args)
    progress = ProgressLine(logged=True)
    with tracing.previewed(command, _preview_options(args), progress.show) as job:
        preview = tracing.read_preview(job)
    summary = ScheduleSummary(preview.source.schedule, preview.source.stop)
    readings = [_reading(preview, position, args) for position in positions]
    if args.plot:
        render.save_chart(render.schedule_chart(summary), args.plot)
    if args.json:
        assumed = (f"Assumed: {each}" for each in preview.assumed)
        notes = filter(None, (preview.limit, *preview.observed, *assumed))
        source = replace(preview.source, notes=tuple(notes))
        more = {name: getattr(preview, name) for name in _PREVIEW_KEYS}
        found = [*map(asdict, preview.findings)]
        render.print_json(
            render.schedule_fields(source, summary, readings) | more | {"findings": found}
        )
    else:
        render.report_preview(preview, summary, readings)
    if preview.limit:
        _warn(preview.limit)
    return preview.exit_status


def _reading(preview: tracing.JobPreview, position: int | str, args: argparse.Namespace) -> Reading:
    """Read the previewed rate at a position. The flags supply the facts that its unit needs."""
    schedule = preview.source.schedule
    if isinstance(position, str):
        schedule = schedule.over(replace(_sources.facts(args), length=None))
    reading = ScheduleSummary(schedule, preview.source.stop).reading_at(position)
    if reading.step is not None and not preview.covers(reading.step):
        return reading._replace(value=None)
    return reading


def _record(command: list[str], args: argparse.Namespace) -> int:
    plan = args.plan and _sources.read(args.plan, _sources.changed(args, rate_column=None))
    if plan:
        require_steps(plan.schedule)
    with tempfile.TemporaryDirectory(prefix="lrplan-", ignore_cleanup_errors=True) as folder:
        recording = tracing.Recording(args.out or Path(folder, "rates.csv"), args.rate_column)
        watcher = tracing.PlanWatcher(plan, recording, _warn) if plan else None
        meanwhile = watcher.look if watcher else lambda: None
        status, fault, unseen = tracing.record(command, recording.path, args.json, meanwhile)
        notes = [f"The recording stopped early, on {fault}. The job went on."] if fault else []
        try:
            if not recording.new_bytes:
                raise ScheduleError("" if fault else _NO_UPDATE + tracing.WHY_UNSEEN)
            if unseen:
                raise ScheduleError(
                    f"{tracing.why_updates_are_missing(unseen)} No schedule is named."
                )
            _report(recording, watcher, notes, args)
        except ScheduleError as error:  # The status stays the job's.
            _report_nothing([*notes, *filter(None, [_flags.worded(error)])], args)
    return status


def _report(
    recording: tracing.Recording,
    watcher: tracing.PlanWatcher | None,
    notes: list[str],
    args: argparse.Namespace,
) -> None:
    found, rows = identify_with_rows(recording.read(), numbered=True)
    difference = watcher.compare() if watcher else None
    if difference and difference.first_step is not None:
        left = f"The run left the plan at step {difference.first_step:,}."
        notes.append(f"{left} {difference.explanation}")
    elif difference:
        notes.append("The run followed the plan.")
    found = replace(found, notes=(*notes, *found.notes))
    _identify.report(found, rows, args, {"plan": difference and vars(difference)})


def _report_nothing(notes: list[str], args: argparse.Namespace) -> None:
    _warn(" ".join(notes))
    if args.json:
        unknown = dict.fromkeys([*(each.name for each in fields(Identification)), "plan"])
        render.print_json(unknown | {"rows": 0, "offset": 0, "unit": "step", "notes": notes})


def _warn(message: str) -> None:
    print(f"lrplan: {printable(message)}", file=sys.stderr, flush=True)
