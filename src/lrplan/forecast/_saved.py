"""A fitted law as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from lrplan.core import MAX_STEP, Note, ScheduleError, bad_value, brief, json_format, kind_of, real
from lrplan.forecast._calibration import Calibration
from lrplan.forecast._formula import Formula, Member

FORMAT = "lrplan.law"
_VERSION = 3

_NOT_NEGATIVE = (0, 1e60)
_ANY = (-1e60, 1e60)
_RANGES = {
    "peak": (1e-100, 1e12),
    "warmup": (0, MAX_STEP),
    "start": (0, 1),
    "first_step": (0, MAX_STEP),
    "last_step": (1, MAX_STEP),
    "jitter": _NOT_NEGATIVE,
    "misfit": _NOT_NEGATIVE,
    "drift": (0, 100),
    "trend": (-1, 1),
    "shape_error": (0, 100),
    "weight": (0, 1e6),
    "alpha": (0, 5),
    "log_c": (-50, 50),
    "log_beta": (-20, 20),
    "gamma": (-3, 3),
    "p": (0, 3),
    "z": (-2, 2),
    "S0": _ANY,
    "rho": (0, 2),
    "L0": _ANY,
    "A": _ANY,
    "B": _ANY,
}
"""The allowed values. Every fit lies within them, and no forecast within them can overflow."""


def write(law: Any) -> str:
    """Return a law as JSON."""
    lower = [_as_saved(each) for each in law._lower_peaks]
    return json_format.dump(FORMAT, _VERSION, **_as_saved(law), lower_peaks=lower)


def _as_saved(law: Any) -> dict[str, Any]:
    return {
        **{name: getattr(law, name) for name in ("name", "peak", "warmup")},
        "notes": [{"kind": kind_of(note), "text": note} for note in law.notes],
        **{name: getattr(law, f"_{name}") for name in ("start", "jitter", "misfit")},
        **dict(zip(("first_step", "last_step"), law._steps, strict=True)),
        "members": [{"weight": w, **formula._asdict()} for w, formula in law._members],
        **law._calibration._asdict(),
    }


def read(text: str | bytes) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the fields of a law and of its lower peaks. Raise if one is out of range."""
    law = json_format.load(text, FORMAT, _VERSION)
    saved = _items(law, "lower_peaks", dict) if law["version"] > 2 else []
    *lower, own = every = [_fields(each | {"version": law["version"]}) for each in (*saved, law)]
    rising = all(a["peak"] < b["peak"] for a, b in pairwise(every))
    if len(lower) == 1 or not rising or len({len(each["_members"]) for each in every}) > 1:
        raise _damaged(law, "lower_peaks")
    return own, lower


def _calibration(law: Mapping[str, Any]) -> Calibration:
    if law["version"] < 3:
        return Calibration()
    shapes = _items(law, "shapes", list)
    if not all(len(s) == 4 and all(type(x) is float and 0 <= x < 1e9 for x in s) for s in shapes):
        raise _damaged(law, "shapes")
    drift, trend, error = (_number(law, name) for name in ("drift", "trend", "shape_error"))
    return Calibration(drift, trend, error, tuple(map(tuple, shapes)))


def _fields(law: Mapping[str, Any]) -> dict[str, Any]:
    members = tuple(map(_member, _items(law, "members", dict)))
    if sum(weight for weight, _ in members) < 1e-6:
        raise _damaged(law, "members")
    return {
        "name": _entry(law, "name", str),
        "peak": _number(law, "peak"),
        "warmup": int(_number(law, "warmup")),
        "notes": _notes(law),
        "_steps": (int(_number(law, "first_step")), int(_number(law, "last_step"))),
        "_members": members,
        "_calibration": _calibration(law),
    } | {f"_{name}": _number(law, name) for name in ("start", "jitter", "misfit")}


def _notes(law: Mapping[str, Any]) -> tuple[Note, ...]:
    if law["version"] == 1:
        return tuple(map(note_of_version_1, _items(law, "notes", str)))
    notes = _items(law, "notes", dict)
    return tuple(Note(_entry(note, "text", str), _entry(note, "kind", str)) for note in notes)


def note_of_version_1(text: str) -> Note:
    """Recover the one kind that `Law.design` depends on. Version 1 kept only a note's text."""
    return Note(text, "mixed-peaks" if text.startswith("The runs peak at") else "")


def is_in_range(name: str, number: float) -> bool:
    """Return whether a saved law may hold this number in a field."""
    low, high = _RANGES[name]
    return low <= number <= high


def bounded(name: str, value: Any) -> float:
    """Check that an argument lies in the range of the saved field with the same name."""
    if not is_in_range(name, number := real(name, value)):
        raise bad_value(name, value, "is out of range. Use {} to {}.".format(*_RANGES[name]))
    return number


def _member(data: Mapping[str, Any]) -> Member:
    numbers = {name: _number(data, name) for name in Formula._fields if name in _RANGES}
    formula = Formula(**numbers, counts_warmup=_entry(data, "counts_warmup", bool))
    return Member(_number(data, "weight"), formula)


def _entry(data: Mapping[str, Any], name: str, *types: type) -> Any:
    if type(data.get(name)) not in types:
        raise _damaged(data, name)
    return data[name]


def _items(data: Mapping[str, Any], name: str, kind: type) -> list[Any]:
    items: list[Any] = _entry(data, name, list)
    if not all(isinstance(item, kind) for item in items):
        raise _damaged(data, name)
    return items


def _number(data: Mapping[str, Any], name: str) -> float:
    if not is_in_range(name, _entry(data, name, int, float)):
        raise _damaged(data, name)
    return float(data[name])


def _damaged(data: Mapping[str, Any], name: str) -> ScheduleError:
    cause = f"{name}={brief(data[name])}" if name in data else f"it has no {name}"
    return ScheduleError(f"This {FORMAT} is damaged: {cause}. Fit the law again.")
