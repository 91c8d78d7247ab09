"""What the commands print for `--json`, where that is more than a result's own fields."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lrplan.analysis import PhaseSummary, Reading, ScheduleSummary
    from lrplan.configs import IncompleteError
    from lrplan.forecast import Candidate, Ranking
    from lrplan.sources import Source


def print_json(fields: Mapping[str, Any]) -> None:
    """Print fields as JSON. A value that JSON lacks, such as a schedule, is written as text."""
    print(json.dumps(fields, indent=2, default=str))


def schedule_fields(
    source: Source, summary: ScheduleSummary, readings: Sequence[Reading]
) -> dict[str, Any]:
    """Return the fields of `show`."""
    total = summary.provisional.curve.total if summary.numbers["total"] else None
    history = ["metric_history"] if source.schedule.plateau else []
    return {
        "schedule": source.schedule,
        "relative": source.schedule.relative,
        **summary.numbers,
        "unit": summary.own_unit,
        "total_amount": total and summary.amount_at(total),
        "batch_sizes": [each._asdict() for each in summary.batch_sizes],
        "at": {each.position: each.value for each in readings},
        "at_steps": {each.position: each.step for each in readings},
        "axis": summary.unit.name,
        "phases": [_phase_fields(phase, summary) for phase in summary.phases],
        "notes": [*source.notes, *summary.notes],
        "needs": [*summary.needs_for(readings), *history],
        "format": source.format,
        "checked_against": source.checked_against,
        "keys": [
            {"key": key.key, "value": key.value, "line": key.line, "file": key.file}
            for key in source.keys
        ],
    }


def _phase_fields(phase_summary: PhaseSummary, summary: ScheduleSummary) -> dict[str, Any]:
    phase, certain = phase_summary
    known = certain | {"name"}
    fields = {name: value if name in known else None for name, value in phase._asdict().items()}
    fields["from"] = phase.start / summary.unit.steps
    fields["to"] = phase.end and phase.end / summary.unit.steps
    if summary.own_unit != "steps":
        fields["start_amount"] = summary.amount_at(phase.start)
        fields["end_amount"] = phase.end and summary.amount_at(phase.end)
    return fields


def incomplete_schedule_fields(
    error: IncompleteError, positions: Sequence[int | str], message: str
) -> dict[str, Any]:
    """Return the fields of `show` for a config that lacks a value that its curve needs."""
    numbers = ("total", "peak", "highest", "warmup", "final", "floor")
    return {
        **dict.fromkeys(("schedule", "relative", *numbers, "unit", "total_amount", "axis")),
        "notes": [message],
        "needs": error.needs,
        "format": error.format,
        "checked_against": [],
        "batch_sizes": [],
        "at": dict.fromkeys(positions),
        "at_steps": {each: each if isinstance(each, int) else None for each in positions},
        "phases": [],
        "keys": [],
    }


def ranking_fields(ranking: Ranking) -> dict[str, Any]:
    """Return the fields of `forecast` and `design`."""
    design = _candidate_fields(ranking.design) if ranking.design else {}
    return {
        **{key: value for key, value in design.items() if key not in ("source", "tied_with")},
        "forecasts": [_candidate_fields(each) for each in ranking.candidates],
        "law": ranking.fitted.law.name,
        "notes": ranking.notes,
    }


def _candidate_fields(candidate: Candidate) -> dict[str, Any]:
    final, low, high = candidate.final
    return {
        "schedule": candidate.schedule,
        "source": candidate.name,
        "total": candidate.schedule.total,
        "final": final,
        "low": low,
        "high": high,
        "tied_with": candidate.ties,
    }
