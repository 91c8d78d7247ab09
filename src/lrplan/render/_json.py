"""What the commands print for `--json`, where that is more than a result's own fields."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lrplan.analysis import DisplayUnit, PhaseSummary, ScheduleSummary
    from lrplan.configs import IncompleteError
    from lrplan.forecast import Candidate, Ranking
    from lrplan.sources import Source


def print_json(fields: Mapping[str, Any]) -> None:
    """Print fields as JSON. A value that JSON lacks, such as a schedule, is written as text."""
    print(json.dumps(fields, indent=2, default=str))


def schedule_fields(
    source: Source, summary: ScheduleSummary, values: Mapping[int, float | None]
) -> dict[str, Any]:
    """Give the keys of `show`."""
    return {
        "schedule": source.schedule,
        "relative": source.schedule.relative,
        **summary.numbers,
        "at": values,
        "axis": summary.unit.name,
        "phases": [_phase_fields(phase, summary.unit) for phase in summary.phases],
        "notes": [*source.notes, *summary.notes],
        "needs": [*summary.needs, *(["metric_history"] if source.schedule.plateau else [])],
        "format": source.format,
        "keys": [
            {"key": key.key, "value": key.value, "line": key.line, "file": key.file}
            for key in source.keys
        ],
    }


def _phase_fields(summary: PhaseSummary, unit: DisplayUnit) -> dict[str, Any]:
    phase, known = summary.phase, summary.certain | {"name"}
    fields = {name: value if name in known else None for name, value in phase._asdict().items()}
    return fields | {"from": phase.start / unit.steps, "to": phase.end and phase.end / unit.steps}


def incomplete_schedule_fields(
    error: IncompleteError, steps: Iterable[int], message: str
) -> dict[str, Any]:
    """Give the keys of `show` for a config that lacks a value without which there is no curve."""
    numbers = ("total", "peak", "highest", "warmup", "final", "floor")
    return {
        **dict.fromkeys(("schedule", "relative", *numbers, "axis")),
        "notes": [message],
        "needs": error.needs,
        "format": error.format,
        "at": dict.fromkeys(steps),
        "phases": [],
        "keys": [],
    }


def ranking_fields(ranking: Ranking) -> dict[str, Any]:
    """Give the keys of `forecast` and `design`."""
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
